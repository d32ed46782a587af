claes_test(NAME package.links
           COMMAND ${PYTHON_PROGRAM} -B ${CMAKE_CURRENT_SOURCE_DIR}/links.py ${PROJECT_SOURCE_DIR})

# A package is made from an optimized build for the system's OpenSSL.
if(CMAKE_BUILD_TYPE MATCHES "^Rel" AND NOT CLAES_SANITIZE AND NOT OPENSSL_ROOT_DIR)
  claes_test(NAME package.deb LABELS slow
             COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/deb.sh ${CMAKE_CPACK_COMMAND}
                     ${PYTHON_PROGRAM})
endif()
