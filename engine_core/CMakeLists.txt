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
  engine.c measure.c settings.c stream.c
  schedule/calibrate.c schedule/job.c schedule/planner.c schedule/pool.c schedule/ratings.c
  schedule/readahead.c schedule/scheduler.c
  device/device.c device/device_test.c device/lease.c device/memory.c device/probe.c device/slots.c
  device/opencl/api.c device/opencl/device_list.c device/opencl/driver.c device/opencl/kernel.c
  device/opencl/open.c device/opencl/pin.c device/opencl/program.c device/opencl/queue.c
  modes/algorithm.c modes/cipher.c modes/counter.c modes/ctr.c modes/ecb.c modes/host_test.c
  modes/mode.c
  process/cpus.c process/gate.c process/signals.c process/tasks.c process/threads.c
  base/cache.c base/clock.c base/log.c base/status.c base/util.c
  ${kernel_header})
target_include_directories(claes_core PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_include_directories(claes_core SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_link_libraries(claes_core PUBLIC claes_host OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS} m)
