# A project of its own, built against an installed claes.
cmake_minimum_required(VERSION 3.20)
project(consumer C)

find_package(claes 0.1 REQUIRED)
message(STATUS "claes_MODULE is ${claes_MODULE}")
add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE claes::claes)
