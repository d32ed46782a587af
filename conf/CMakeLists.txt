include(${PROJECT_SOURCE_DIR}/cmake/sample_configs.cmake)

claes_write_sample_configs("${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}"
                           "${PROJECT_BINARY_DIR}/claes.so")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openssl.cnf gpu-ttable.cnf)
