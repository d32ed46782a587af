# The .deb that `cpack` makes in the build folder.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The claes project" CACHE STRING "The package's Maintainer field")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
                                                GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "claes runs AES and Magma in ECB and CTR mode for any program that uses
OpenSSL 3 or later, on an OpenCL GPU and on the CPU's cores. The package holds
the provider module, the claes command, the library libclaes for sealed files,
headers and sample configurations. It does not change the system's openssl.cnf.")

# dpkg-shlibdeps finds libc and libcrypto. It cannot see the OpenCL loader, which claes opens at
# run time. The GPU's driver is the user's choice, and claes works without one.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ocl-icd-libopencl1 | libopencl1")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS openssl)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "opencl-icd, libssl-dev")

# For libclaes: what packages that link it must depend on, and the linker's cache.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${CMAKE_CURRENT_LIST_DIR}/triggers")

set(CPACK_CLAES_SOURCE_DIR "${PROJECT_SOURCE_DIR}")
set(CPACK_CLAES_MULTIARCH "${CMAKE_LIBRARY_ARCHITECTURE}")
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/package_files.cmake")

include(CPack)
