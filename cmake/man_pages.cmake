# claes(1) and provider-claes(7), which lowdown makes from the manual. They are left out without it.
find_program(LOWDOWN_PROGRAM lowdown)
if(NOT LOWDOWN_PROGRAM)
  message(STATUS "lowdown is missing, so there will be no man pages")
  return()
endif()

# The other arguments name pages of docs/. Lists read better than tables in a terminal.
function(claes_man_page name section summary)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/docs/\\0.md" OUTPUT_VARIABLE pages)
  set(output "${PROJECT_BINARY_DIR}/man/${name}.${section}")
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/make_man_page.cmake")
  add_custom_command(OUTPUT "${output}" DEPENDS ${pages} "${script}" VERBATIM
                     COMMAND "${CMAKE_COMMAND}" "-Dlowdown=${LOWDOWN_PROGRAM}" -Dname=${name}
                             -Dsection=${section} "-Dsummary=${summary}" "-Dpages=${pages}"
                             "-Doutput=${output}" -P "${script}")
  add_custom_target(man_${name} ALL DEPENDS "${output}")
  install(FILES "${output}" DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()

claes_man_page(claes 1 "use, check and measure the OpenSSL provider for GPUs and CPU cores"
               command report seal folders enc benchmarks)
claes_man_page(provider-claes 7 "OpenSSL provider for AES and Magma on GPUs and CPU cores"
               configuration)
