# The examples are cut out of the manual, so the tests run exactly what it shows.
set(page ${PROJECT_SOURCE_DIR}/docs/applications.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} manual)

function(extract_example language file)
  if(NOT manual MATCHES "```${language}\n([^`]*)```")
    message(FATAL_ERROR "${page} has no ${language} example")
  endif()
  set(example "${CMAKE_MATCH_1}")
  file(CONFIGURE OUTPUT ${file} CONTENT "@example@" @ONLY)
endfunction()

extract_example(c example.c)
extract_example(python example.py)
extract_example(python3 update_into.py)
extract_example(js example.js)

add_executable(example ${CMAKE_CURRENT_BINARY_DIR}/example.c)
target_include_directories(example PRIVATE ${PROJECT_SOURCE_DIR}/provider)
target_link_libraries(example PRIVATE OpenSSL::Crypto)

add_executable(apps_quic quic.c)
target_link_libraries(apps_quic PRIVATE claes_test_support OpenSSL::SSL)
claes_test(NAME apps.quic COMMAND apps_quic LABELS apps)

foreach(application c cms nginx node openssh python without_opencl)
  claes_test(NAME apps.${application} LABELS apps
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${application}.sh)
endforeach()
