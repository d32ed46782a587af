add_executable(report_subject subject.c)
target_link_libraries(report_subject PRIVATE claes_test_support)

foreach(topic Counts Device OtherUser Pins Transparency)
  string(TOLOWER ${topic} name)
  claes_test(NAME report.${name} LABELS report
             COMMAND ${PYTHON_PROGRAM} ${CMAKE_CURRENT_SOURCE_DIR}/test_report.py ${topic})
endforeach()
