# This test uses neither OpenSSL nor test/support, so that cross/ can build it for another CPU.
add_executable(host_test answers.c arena.c gcm.c main.c sweep.c xor.c xts.c)
target_link_libraries(host_test PRIVATE claes_host)

if(COMMAND claes_test)
  foreach(subject aes-vaes512 aes-vaes256 aes-aesni aes-armv8 aes-ttable aes-reference
                  gcm-vaes512 gcm-vaes256 gcm-aesni gcm-armv8 gcm-ttable gcm-reference
                  xts-vaes512 xts-vaes256 xts-aesni xts-armv8 xts-ttable xts-reference
                  magma-ttable magma-reference xor-avx512 xor-avx2 xor-ssse3 xor-portable choice)
    claes_test(NAME host-${subject} COMMAND host_test ${subject})
  endforeach()
endif()
