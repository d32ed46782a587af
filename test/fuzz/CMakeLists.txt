# fuzz_target(NAME LONGEST_INPUT [SOURCES ...] [LIBRARIES ...]) is NAME.c, which starts from the
# files in seeds/NAME. scripts/fuzz links and runs them all; other builds only compile them.
add_custom_target(fuzzers)
set(list ${PROJECT_BINARY_DIR}/fuzzers.txt)
file(WRITE ${list} "")

function(fuzz_target name longest_input)
  cmake_parse_arguments(PARSE_ARGV 2 FUZZ "" "" "SOURCES;LIBRARIES")
  if(CLAES_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name} ${name}.c ${FUZZ_SOURCES})
    target_link_libraries(fuzz_${name} PRIVATE ${FUZZ_LIBRARIES})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
    file(APPEND ${list} "${name} ${longest_input}\n")
  else()
    add_library(fuzz_${name} OBJECT ${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE OpenSSL::Crypto)
  endif()
endfunction()

fuzz_target(manifest 700 LIBRARIES claes_seal)
fuzz_target(password_header 40 LIBRARIES claes_seal)
fuzz_target(safetensors 1024 SOURCES ${PROJECT_SOURCE_DIR}/python/native/safetensors.c
            LIBRARIES claes_test_support)
fuzz_target(spans 160 LIBRARIES seal_span_model)

# No input steers the host's routines, and instrumenting them would take most of the time.
if(CLAES_SANITIZE MATCHES fuzzer)
  target_compile_options(claes_host PRIVATE -fno-sanitize=all)
endif()
