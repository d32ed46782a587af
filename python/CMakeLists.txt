# The Python package's shared object, which ctypes loads. Only a wheel installs it.
add_library(claes_python MODULE
  native/cuda.c native/fill.c native/folder.c native/input.c native/interrupt.c native/link.c
  native/put.c native/relay.c native/request.c native/safetensors.c native/shelf.c native/version.c
  native/window.c)
target_link_libraries(claes_python PRIVATE -Wl,--whole-archive claes_seal -Wl,--no-whole-archive)
# Its calls must not go to another libclaes that the process has loaded.
target_link_options(claes_python PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic LINKER:--as-needed)
set_target_properties(claes_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(SKBUILD)
  install(TARGETS claes_python LIBRARY DESTINATION claes)
endif()
