# host_test uses neither OpenSSL nor test/support, so that cross/ can build it for another CPU.
add_executable(host_test answers.c arena.c gcm.c main.c stack.c sweep.c xor.c xts.c)
target_link_libraries(host_test PRIVATE claes_host)

if(COMMAND claes_test)
  foreach(subject aes-vaes512 aes-vaes256 aes-aesni aes-armv8 aes-ttable aes-reference
                  gcm-vaes512 gcm-vaes256 gcm-aesni gcm-armv8 gcm-ttable gcm-reference
                  xts-vaes512 xts-vaes256 xts-aesni xts-armv8 xts-ttable xts-reference
                  aes-bitsliced gcm-bitsliced xts-bitsliced
                  magma-ttable magma-reference xor-avx512 xor-avx2 xor-ssse3 xor-portable choice)
    claes_test(NAME host-${subject} COMMAND host_test ${subject})
  endforeach()

  claes_test(NAME host-aes-bitsliced-portable COMMAND host_test aes-bitsliced portable)
  claes_test(NAME host-gcm-without-clmul COMMAND host_test gcm-auto without-clmul)
  claes_test(NAME host-xts-without-clmul COMMAND host_test xts-auto without-clmul)

  find_path(VALGRIND_INCLUDE_DIR valgrind/memcheck.h)
  if(VALGRIND_INCLUDE_DIR AND NOT CLAES_SANITIZE)
    add_executable(host_secrets secrets.c)
    target_include_directories(host_secrets SYSTEM PRIVATE ${VALGRIND_INCLUDE_DIR})
    target_link_libraries(host_secrets PRIVATE claes_core)
    set(secrets $<TARGET_FILE:host_secrets>)
  endif()
  set(sanitize ENVIRONMENT CLAES_TEST_SANITIZE=${CLAES_SANITIZE})
  foreach(routine vaes512 vaes256 aesni)
    claes_test(NAME host-stack-${routine} COMMAND host_test stack-${routine} ${sanitize})
  endforeach()
  set(here ${CMAKE_CURRENT_SOURCE_DIR})
  claes_test(NAME host-secrets COMMAND ${here}/secrets.sh ${secrets} ${sanitize})
  claes_test(NAME host-emulated-without-aes ${sanitize}
             COMMAND ${here}/emulated.sh Nehalem "bitsliced for AES" encrypt_group)
  claes_test(NAME host-emulated-without-clmul ${sanitize}
             COMMAND ${here}/emulated.sh Nehalem,+aes
                     "aesni for ECB and CTR, aesni.portable for GCM, XTS and sealed files"
                     claes_aesni_expand)
endif()
