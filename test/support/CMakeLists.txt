add_executable(probe probe.c)
target_include_directories(probe SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_link_libraries(probe PRIVATE ${CMAKE_DL_LIBS})

add_library(claes_test_support STATIC check.c load.c oracle.c random.c stream.c)
target_link_libraries(claes_test_support PUBLIC OpenSSL::Crypto Threads::Threads)
target_compile_definitions(claes_test_support PRIVATE
                           CLAES_TEST_MODULE="${PROJECT_BINARY_DIR}/claes.so"
                           CLAES_TEST_PROBE="$<TARGET_FILE:probe>")
add_dependencies(claes_test_support probe)
add_dependencies(claes_test_support claes_module)
