# Runs at install time: chooses the module's folder, and writes the files that hold installed paths.
cmake_policy(VERSION 3.20)
include("${CMAKE_CURRENT_LIST_DIR}/sample_configs.cmake")

# CMake has removed the prefix's last slash, which leaves nothing of "/".
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
foreach(kind LIBDIR INCLUDEDIR DATADIR DOCDIR)
  get_filename_component(${kind} "${CMAKE_INSTALL_${kind}}" ABSOLUTE BASE_DIR "${prefix}")
endforeach()

cmake_path(IS_PREFIX prefix "${CLAES_OPENSSL_MODULE_DIR}" NORMALIZE prefix_holds_openssl)
if(CLAES_MODULE_DIR)
  get_filename_component(module_dir "${CLAES_MODULE_DIR}" ABSOLUTE BASE_DIR "${prefix}")
elseif(CLAES_OPENSSL_MODULE_DIR AND (prefix_holds_openssl OR prefix STREQUAL "/usr/local"))
  set(module_dir "${CLAES_OPENSSL_MODULE_DIR}")
else()
  set(module_dir "${LIBDIR}/ossl-modules")
endif()
string(SUBSTRING "${module_dir}" 1 -1 claes_module_dir_from_root)
set(module "${module_dir}/claes.so")

# Does for generated text what install(FILES) does for a file, whatever the umask is.
function(claes_install_text path text)
  get_filename_component(folder "${path}" DIRECTORY)
  file(INSTALL DESTINATION "${folder}" TYPE DIRECTORY FILES "")
  message(STATUS "Installing: $ENV{DESTDIR}${path}")
  file(WRITE "$ENV{DESTDIR}${path}" "${text}")
  file(CHMOD "$ENV{DESTDIR}${path}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} "${path}" PARENT_SCOPE)
endfunction()

function(claes_fill_template name result)
  file(READ "${PROJECT_SOURCE_DIR}/cmake/${name}.in" template)
  string(CONFIGURE "${template}" text @ONLY)
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

foreach(name IN LISTS claes_sample_configs)
  claes_sample_config("${PROJECT_SOURCE_DIR}/conf/${name}" "${module}" text)
  claes_install_text("${DATADIR}/claes/${name}" "${text}")
endforeach()

# The README and docs/ share one installed folder, so the links that leave either are rewritten.
file(RELATIVE_PATH samples "${DOCDIR}" "${DATADIR}/claes")
file(GLOB pages "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page IN LISTS pages ITEMS "${PROJECT_SOURCE_DIR}/README.md")
  file(READ "${page}" text)
  string(REGEX REPLACE "]\\((\\.\\./)?conf/" "](${samples}/" text "${text}")
  string(REGEX REPLACE "]\\((\\.\\./)?LICENSE" "](copyright" text "${text}")
  string(REPLACE "](../README.md" "](README.md" text "${text}")
  string(REPLACE "](docs/" "](" text "${text}")
  cmake_path(GET page FILENAME name)
  claes_install_text("${DOCDIR}/${name}" "${text}")
endforeach()

claes_fill_template(claesConfig.cmake text)
claes_install_text("${LIBDIR}/cmake/claes/claesConfig.cmake" "${text}")

foreach(name prefix INCLUDEDIR module)
  string(REPLACE "#" "\\#" pc_${name} "${${name}}")
endforeach()
claes_fill_template(claes.pc text)
claes_install_text("${LIBDIR}/pkgconfig/claes.pc" "${text}")
