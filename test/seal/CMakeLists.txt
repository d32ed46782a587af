add_library(seal_rig STATIC rig.c)
target_link_libraries(seal_rig PUBLIC claes_library claes_test_support)

foreach(topic round_trips refusals descriptors targets secrets fips opencl)
  add_executable(seal_${topic} ${topic}.c)
  target_link_libraries(seal_${topic} PRIVATE seal_rig)
endforeach()
target_include_directories(seal_opencl SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_link_libraries(seal_opencl PRIVATE ${CMAKE_DL_LIBS})

foreach(route host device)
  foreach(topic round_trips refusals descriptors targets opencl)
    claes_test(NAME seal.${topic}.${route} COMMAND seal_${topic} ${route})
  endforeach()
endforeach()

# Under a configuration that leaves the program no algorithm at all.
claes_test(NAME seal.secrets COMMAND seal_secrets ${CMAKE_CURRENT_SOURCE_DIR}/stored
           ENVIRONMENT OPENSSL_CONF=${CMAKE_CURRENT_SOURCE_DIR}/barren.cnf)
claes_test(NAME seal.fips COMMAND seal_fips
           ENVIRONMENT OPENSSL_CONF=${CMAKE_CURRENT_SOURCE_DIR}/fips.cnf)
claes_test(NAME seal.installed
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${CMAKE_COMMAND}
                   ${CMAKE_C_COMPILER} ${OPENSSL_INCLUDE_DIR} "${CLAES_SANITIZE}")

# scripts/fuzz builds and runs it. Here it only meets the compiler's warnings.
add_library(seal_fuzz_header OBJECT fuzz_header.c)
