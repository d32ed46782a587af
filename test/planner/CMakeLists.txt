add_executable(planner_test planner.c)
target_link_libraries(planner_test PRIVATE claes_test_support claes_core)
claes_test(NAME planner COMMAND planner_test)
