# The file handling of tools/io and libclaes alone, for a 32-bit compiler that has no libcrypto.
cmake_minimum_required(VERSION 3.20)
project(claes_large_files LANGUAGES C)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)
include(${root}/cmake/flags.cmake)

list(TRANSFORM HOST_INCLUDE_DIRS PREPEND -idirafter)
set(sources tools/io/input.c seal/access.c seal/descriptor.c seal/error.c seal/replacement.c
            seal/stamp.c seal/target.c)
list(TRANSFORM sources PREPEND ${root}/)
add_executable(large_files ../large_files.c ${sources})
target_include_directories(large_files PRIVATE ${root})
target_compile_options(large_files PRIVATE ${HOST_INCLUDE_DIRS})
target_link_options(large_files PRIVATE -static-pie)
