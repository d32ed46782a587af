# What `cmake --install` installs. `--prefix` and CPack choose the prefix only then, so whatever
# depends on it is left to install_paths.cmake.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(CLAES_MODULE_DIR "" CACHE STRING
    "Where to install claes.so, absolute or below the prefix; empty to follow OpenSSL")

if(NOT DEFINED CLAES_OPENSSL_MODULE_DIR AND NOT CMAKE_CROSSCOMPILING)
  try_run(probe_status probe_built "${PROJECT_BINARY_DIR}" "${CMAKE_CURRENT_LIST_DIR}/modules_dir.c"
          LINK_LIBRARIES OpenSSL::Crypto RUN_OUTPUT_VARIABLE probe_output)
  if(NOT probe_built OR NOT probe_status EQUAL 0)
    message(FATAL_ERROR "Cannot run a program with ${OPENSSL_CRYPTO_LIBRARY}: ${probe_output}")
  endif()
  set(CLAES_OPENSSL_MODULE_DIR "${probe_output}" CACHE INTERNAL "Where OpenSSL looks for providers")
endif()

# `claes doctor` points to the installed sample.
file(RELATIVE_PATH samples_from_bindir "${CMAKE_INSTALL_FULL_BINDIR}"
     "${CMAKE_INSTALL_FULL_DATADIR}/claes")
target_compile_definitions(claes_command PRIVATE CLAES_SAMPLES_FROM_BINDIR="${samples_from_bindir}")

# A libcrypto outside the system's folders must still be found after installation.
set_target_properties(claes_command claes_module claes_library
                      PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

foreach(name PROJECT_SOURCE_DIR PROJECT_VERSION PROJECT_VERSION_MAJOR PROJECT_DESCRIPTION
             CLAES_MODULE_DIR CLAES_OPENSSL_MODULE_DIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR
             CMAKE_INSTALL_DATADIR CMAKE_INSTALL_DOCDIR)
  install(CODE "set(${name} [==[${${name}}]==])")
endforeach()
install(SCRIPT "${CMAKE_CURRENT_LIST_DIR}/install_paths.cmake")

# The leading slash keeps CMake from putting the prefix before a path that is absolute by then.
install(TARGETS claes_module LIBRARY DESTINATION "/\${claes_module_dir_from_root}")
install(TARGETS claes_command RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
install(TARGETS claes_library LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES provider/claes.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES seal/seal.h seal/folder.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/claes)
include("${CMAKE_CURRENT_LIST_DIR}/man_pages.cmake")
install(FILES CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN *.md EXCLUDE)

write_basic_package_version_file(claesConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/claesConfigVersion.cmake"
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/claes)

include("${CMAKE_CURRENT_LIST_DIR}/package.cmake")
