cmake_minimum_required(VERSION 3.20)
project(claes VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "OpenSSL provider for AES and Magma on GPUs and CPU cores")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(CLAES_WERROR "Treat warnings as errors" OFF)
option(BUILD_TESTING "Build the tests" ON)
set(CLAES_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

include(cmake/flags.cmake)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(OpenSSL 3.0 REQUIRED COMPONENTS Crypto)
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)

add_compile_definitions(CL_TARGET_OPENCL_VERSION=120 CLAES_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

add_subdirectory(engine_core)
add_subdirectory(seal)
add_subdirectory(python)
if(SKBUILD)
  return() # A wheel has nothing else.
endif()
add_subdirectory(provider)
add_subdirectory(tools)
add_subdirectory(conf)
include(cmake/install.cmake)
if(BUILD_TESTING)
  enable_testing()
  # The tests ignore the results of some calls on purpose, which fortified headers warn of.
  add_compile_options(-U_FORTIFY_SOURCE)
  add_subdirectory(test)
endif()
