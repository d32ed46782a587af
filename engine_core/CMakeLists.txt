add_subdirectory(host)

file(GLOB kernel_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*)
set(embed_script ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake)
set(kernel_header ${PROJECT_BINARY_DIR}/generated/kernel_sources.h)
add_custom_command(OUTPUT ${kernel_header}
  COMMAND ${CMAKE_COMMAND} -DKERNELS=${PROJECT_SOURCE_DIR}/kernels -DOUTPUT=${kernel_header}
          -P ${embed_script}
  DEPENDS ${kernel_files} ${embed_script}
  COMMENT "Embedding the kernels" VERBATIM)

add_library(claes_core STATIC
  cache.c calibrate.c cipher.c cpus.c engine.c gate.c job.c log.c memory.c planner.c pool.c probe.c
  readahead.c route.c self_test.c settings.c slots.c status.c steward.c stream.c util.c work.c
  opencl/api.c opencl/context.c opencl/device_list.c opencl/handlers.c opencl/kernel.c
  opencl/program.c opencl/queue.c
  ${kernel_header})
target_include_directories(claes_core PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_include_directories(claes_core SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_link_libraries(claes_core PUBLIC claes_host OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS} m)
