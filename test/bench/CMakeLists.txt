add_executable(test_bench_harness harness.c)
target_link_libraries(test_bench_harness PRIVATE claes_bench claes_test_support)
claes_test(NAME bench.harness COMMAND test_bench_harness)

foreach(suite Host Busy Device)
  string(TOLOWER bench.${suite} name)
  claes_test(NAME ${name} COMMAND ${PYTHON_PROGRAM} -B ${CMAKE_CURRENT_SOURCE_DIR}/command.py ${suite})
endforeach()
