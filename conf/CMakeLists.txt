include(${PROJECT_SOURCE_DIR}/cmake/sample_configs.cmake)

foreach(name IN LISTS claes_sample_configs)
  claes_sample_config("${CMAKE_CURRENT_SOURCE_DIR}/${name}" "${PROJECT_BINARY_DIR}/claes.so" text)
  file(WRITE "${PROJECT_BINARY_DIR}/${name}" "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name})
endforeach()
