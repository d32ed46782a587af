add_subdirectory(host)

file(GLOB kernel_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*)
set(embed_script ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake)
set(kernel_header ${PROJECT_BINARY_DIR}/generated/kernel_sources.h)
add_custom_command(OUTPUT ${kernel_header}
  COMMAND ${CMAKE_COMMAND} -DKERNELS=${PROJECT_SOURCE_DIR}/kernels -DOUTPUT=${kernel_header}
          -P ${embed_script}
  DEPENDS ${kernel_files} ${embed_script}
  COMMENT "Embedding the kernels" VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS
     *.c series/*.c schedule/*.c device/*.c device/opencl/*.c modes/*.c process/*.c base/*.c)
add_library(claes_core STATIC ${sources} ${kernel_header})
target_include_directories(claes_core PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_include_directories(claes_core SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_link_libraries(claes_core PUBLIC claes_host OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS} m)
