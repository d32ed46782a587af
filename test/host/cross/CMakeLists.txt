# The host routines and their test alone, for a cross compiler that has no OpenSSL or OpenCL.
cmake_minimum_required(VERSION 3.20)
project(claes_host_cross LANGUAGES C)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wconversion -Werror)
include_directories(${root})

add_subdirectory(${root}/engine_core/host host)
add_subdirectory(${root}/test/host test)
