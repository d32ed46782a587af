add_library(claes_provider STATIC
  algorithms.c builtin.c context.c ctr.c default_provider.c ecb.c gcm.c gcm_message.c
  key_objects.c parameters.c provider.c reasons.c records.c usage.c xts.c)
target_link_libraries(claes_provider PUBLIC claes_core)

# nodelete: exit handlers, fork handlers and claes.h's functions outlive the provider.
# now: no symbol is resolved later, inside a sandbox or a forked child.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/module.map)
add_library(claes_module MODULE module.c)
target_link_libraries(claes_module PRIVATE claes_provider)
target_link_options(claes_module PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:--as-needed
                    "LINKER:--version-script=${exports}")
set_target_properties(claes_module PROPERTIES PREFIX "" OUTPUT_NAME claes LINK_DEPENDS ${exports}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
