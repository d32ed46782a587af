# The openssl command that belongs to the libcrypto in use.
find_program(OPENSSL_PROGRAM openssl HINTS ${OPENSSL_ROOT_DIR}/bin)
find_program(PYTHON_PROGRAM python3)

# The product builds without these two. The tests that need one then cannot run, which CTest counts
# as a failure.
foreach(program OPENSSL_PROGRAM PYTHON_PROGRAM)
  if(NOT ${program})
    message(STATUS "${program} was not found: scripts/test installs what the tests need")
  endif()
endforeach()

# What a program built without the sanitizers has to preload before it can load claes.so.
set(CLAES_SANITIZER_RUNTIME "")
if(CLAES_SANITIZE MATCHES "address|thread")
  string(SUBSTRING ${CMAKE_MATCH_0} 0 1 initial)
  set(runtime lib${initial}san.so)
  if(CMAKE_C_COMPILER_ID MATCHES Clang)
    set(runtime libclang_rt.${initial}san-${CMAKE_SYSTEM_PROCESSOR}.so)
  endif()
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=${runtime}
                  OUTPUT_VARIABLE CLAES_SANITIZER_RUNTIME OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
include(safety/sanitizers.cmake)

# claes_test(NAME name COMMAND program args... [LABELS ...] [ENVIRONMENT VAR=value ...] [TIMEOUT s])
#
# Registers a test that sees no system configuration and keeps its caches in the build tree. Exit
# status 77 is a visible skip. CLAES_TEST_BUILD names the folder that holds claes.so and claes;
# support/support.sh reads the other variables.
function(claes_test)
  cmake_parse_arguments(PARSE_ARGV 0 TEST "" "NAME;TIMEOUT" "COMMAND;LABELS;ENVIRONMENT")
  if(NOT TEST_TIMEOUT)
    set(TEST_TIMEOUT 300)
  endif()
  # PoCL otherwise compiles each kernel again for each shape of launch.
  set(environment POCL_WORK_GROUP_SPECIALIZATION=0
                  OPENSSL_CONF=/dev/null XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test/cache
                  CLAES_TEST_BUILD=${PROJECT_BINARY_DIR} CLAES_TEST_OPENSSL=${OPENSSL_PROGRAM}
                  CLAES_TEST_PRELOAD=${CLAES_SANITIZER_RUNTIME} ${CLAES_SANITIZER_ENVIRONMENT}
                  ${TEST_ENVIRONMENT})
  add_test(NAME ${TEST_NAME} COMMAND ${TEST_COMMAND})
  set_tests_properties(${TEST_NAME} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT ${TEST_TIMEOUT}
                       LABELS "${TEST_LABELS}" ENVIRONMENT "${environment}")
endfunction()

# The target tests_TOPIC builds one folder's programs.
foreach(topic support host planner conformance safety pins driver apps enc seal_command
              seal fuzz bench command package python report)
  add_subdirectory(${topic})
  get_property(programs DIRECTORY ${topic} PROPERTY BUILDSYSTEM_TARGETS)
  add_custom_target(tests_${topic})
  if(programs)
    add_dependencies(tests_${topic} ${programs})
  endif()
endforeach()
