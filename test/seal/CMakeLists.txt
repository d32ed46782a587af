add_library(seal_rig STATIC rig.c)
target_link_libraries(seal_rig PUBLIC claes_library claes_test_support)

# Strided spans are not in seal.h, so this has the library's objects.
add_library(seal_span_model STATIC span_model.c rig.c)
target_link_libraries(seal_span_model PUBLIC claes_seal claes_test_support)
add_executable(seal_strides strides.c)
target_link_libraries(seal_strides PRIVATE seal_span_model)

foreach(topic round_trips refusals descriptors targets pieces secrets fips opencl folders drafts)
  add_executable(seal_${topic} ${topic}.c)
  target_link_libraries(seal_${topic} PRIVATE seal_rig)
endforeach()
foreach(program seal_opencl seal_folders)
  target_include_directories(${program} SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  target_link_libraries(${program} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

foreach(route host device)
  foreach(topic round_trips refusals descriptors targets pieces opencl strides folders)
    claes_test(NAME seal.${topic}.${route} COMMAND seal_${topic} ${route})
  endforeach()
endforeach()

claes_test(NAME seal.drafts COMMAND seal_drafts)

# Under a configuration that leaves the program no algorithm at all.
claes_test(NAME seal.secrets COMMAND seal_secrets ${CMAKE_CURRENT_SOURCE_DIR}/stored
           ENVIRONMENT OPENSSL_CONF=${CMAKE_CURRENT_SOURCE_DIR}/barren.cnf)
claes_test(NAME seal.fips COMMAND seal_fips
           ENVIRONMENT OPENSSL_CONF=${CMAKE_CURRENT_SOURCE_DIR}/fips.cnf)
claes_test(NAME seal.installed
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${CMAKE_COMMAND}
                   ${CMAKE_C_COMPILER} ${OPENSSL_INCLUDE_DIR} "${CLAES_SANITIZE}")

# Programs that were built with the header of release 0.1.0 run on today's library.
foreach(topic round_trips refusals descriptors opencl)
  set(program seal_release_0_1_${topic})
  add_executable(${program} ${topic}.c rig.c)
  target_include_directories(${program} BEFORE PRIVATE release_0_1)
  target_include_directories(${program} SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  target_link_libraries(${program} PRIVATE claes_library claes_test_support ${CMAKE_DL_LIBS})
  claes_test(NAME seal.release_0_1.${topic} COMMAND ${program} host)
endforeach()
