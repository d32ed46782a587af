foreach(part checking load pairs verdicts)
  add_executable(test_bench_${part} ${part}.c)
  target_link_libraries(test_bench_${part} PRIVATE claes_bench claes_test_support)
  claes_test(NAME bench.${part} COMMAND test_bench_${part})
endforeach()

add_executable(bench_odd_names odd_names.c)
target_link_libraries(bench_odd_names PRIVATE claes_bench)

add_library(bench_wrong_module MODULE wrong_module.c)
target_link_libraries(bench_wrong_module PRIVATE OpenSSL::Crypto)

foreach(suite Usage Sweep Targets Busy Escaping Device)
  string(TOLOWER bench.${suite} name)
  claes_test(NAME ${name} COMMAND ${PYTHON_PROGRAM} -B ${CMAKE_CURRENT_SOURCE_DIR}/command.py ${suite}
             ENVIRONMENT BENCH_ODD_NAMES=$<TARGET_FILE:bench_odd_names>
                         BENCH_WRONG_MODULE=$<TARGET_FILE:bench_wrong_module>)
endforeach()
