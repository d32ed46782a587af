# claes_test(NAME name COMMAND program args... [LABELS ...] [ENVIRONMENT VAR=value ...] [TIMEOUT s])
#
# Registers a test that sees no system configuration and keeps its caches in the build tree. Exit
# status 77 is a visible skip. CLAES_TEST_BUILD names the folder that holds claes.so and claes.
function(claes_test)
  cmake_parse_arguments(PARSE_ARGV 0 TEST "" "NAME;TIMEOUT" "COMMAND;LABELS;ENVIRONMENT")
  if(NOT TEST_TIMEOUT)
    set(TEST_TIMEOUT 300)
  endif()
  set(environment OPENSSL_CONF=/dev/null XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test/cache
                  CLAES_TEST_BUILD=${PROJECT_BINARY_DIR} ${TEST_ENVIRONMENT})
  add_test(NAME ${TEST_NAME} COMMAND ${TEST_COMMAND})
  set_tests_properties(${TEST_NAME} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT ${TEST_TIMEOUT}
                       LABELS "${TEST_LABELS}" ENVIRONMENT "${environment}")
endfunction()

# The openssl command that belongs to the libcrypto in use.
find_program(OPENSSL_PROGRAM openssl HINTS ${OPENSSL_ROOT_DIR}/bin REQUIRED)

foreach(topic host conformance safety apps enc bench command)
  add_subdirectory(${topic})
endforeach()
