include(${PROJECT_SOURCE_DIR}/cmake/sample_configs.cmake)

set(CLAES_SYSTEM_CONFIG "" CACHE STRING
    "The openssl.cnf that the samples include; empty to follow OpenSSL")
set(claes_system_config "${CLAES_SYSTEM_CONFIG}")
if(NOT claes_system_config AND CMAKE_CROSSCOMPILING)
  set(claes_system_config /etc/ssl/openssl.cnf)
elseif(NOT claes_system_config)
  try_run(system_file_status system_file_built "${CMAKE_CURRENT_BINARY_DIR}"
          "${CMAKE_CURRENT_SOURCE_DIR}/system_file.c"
          LINK_LIBRARIES OpenSSL::Crypto RUN_OUTPUT_VARIABLE claes_system_config)
  if(NOT system_file_built OR NOT system_file_status EQUAL 0)
    message(FATAL_ERROR "Cannot run a program with ${OPENSSL_CRYPTO_LIBRARY}: ${claes_system_config}")
  endif()
endif()
install(CODE "set(claes_system_config [==[${claes_system_config}]==])")

foreach(name IN LISTS claes_sample_configs)
  claes_sample_config("${CMAKE_CURRENT_SOURCE_DIR}/${name}" "${PROJECT_BINARY_DIR}/claes.so" text)
  file(WRITE "${PROJECT_BINARY_DIR}/${name}" "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name})
endforeach()
