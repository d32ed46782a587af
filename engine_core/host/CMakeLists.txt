add_library(claes_host STATIC aes_bitsliced.c aes_reference.c aes_ttable.c cpu.c ghash_portable.c
            magma.c select.c without_clmul.c xor.c)

# Vectors are explicit here. The automatic ones route scalars, secrets included, through the stack.
target_compile_options(claes_host PRIVATE -fno-tree-vectorize -fno-tree-slp-vectorize)

# Instruction-set flags stay on the files that are entered only after cpu.c has found the set.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  target_compile_definitions(claes_host PRIVATE CLAES_X86)
  target_sources(claes_host PRIVATE x86/aes_key.c x86/bitsliced_ssse3.c x86/width128.c
                 x86/width256.c x86/width512.c)
  set_source_files_properties(x86/bitsliced_ssse3.c PROPERTIES COMPILE_OPTIONS -mssse3)
  set_source_files_properties(x86/aes_key.c x86/width128.c PROPERTIES
                              COMPILE_OPTIONS "-maes;-mpclmul;-mssse3")
  set_source_files_properties(x86/width256.c PROPERTIES
                              COMPILE_OPTIONS "-maes;-mvaes;-mvpclmulqdq;-mavx2")
  set_source_files_properties(x86/width512.c PROPERTIES
                              COMPILE_OPTIONS "-maes;-mvaes;-mvpclmulqdq;-mavx512bw;-mavx512vl")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  target_compile_definitions(claes_host PRIVATE CLAES_ARM)
  target_sources(claes_host PRIVATE aes_armv8.c gcm_armv8.c)
  set_source_files_properties(aes_armv8.c gcm_armv8.c PROPERTIES
                              COMPILE_OPTIONS "-march=armv8-a+crypto")
endif()
