# Runs in `cpack`, on the staged installation: makes the changes that Debian's policy asks for.
cmake_policy(VERSION 3.20)
set(usr "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}")
set(doc "${usr}/share/doc/claes")

# Debian requires a mail address. The only ones that the project has are in its history.
if(CPACK_PACKAGE_CONTACT STREQUAL "The claes project")
  execute_process(COMMAND git "--git-dir=${CPACK_CLAES_SOURCE_DIR}/.git" log -1 "--format=%aN <%aE>"
                  OUTPUT_VARIABLE author OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(author)
    set(CPACK_PACKAGE_CONTACT "${author}")
  else()
    message(WARNING "The Maintainer field has no address. Set one with "
                    "cpack -D CPACK_PACKAGE_CONTACT='NAME <ADDRESS>'")
  endif()
endif()

file(WRITE "${doc}/copyright"
"Copyright: the authors of claes

claes is under the Apache License, Version 2.0. On Debian systems its text is
in /usr/share/common-licenses/Apache-2.0.
")

string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE "${doc}/changelog"
"claes (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * Package built from the source of claes ${CPACK_PACKAGE_VERSION}.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")
file(CHMOD "${doc}/changelog" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)

file(GLOB man_pages "${usr}/share/man/man?/*")
execute_process(COMMAND gzip -9n "${doc}/changelog" ${man_pages} COMMAND_ERROR_IS_FATAL ANY)

# claes.pc names the module's folder, which belongs to one architecture.
if(CPACK_CLAES_MULTIARCH AND EXISTS "${usr}/lib/pkgconfig")
  file(COPY "${usr}/lib/pkgconfig" DESTINATION "${usr}/lib/${CPACK_CLAES_MULTIARCH}")
  file(REMOVE_RECURSE "${usr}/lib/pkgconfig")
endif()
