file(GLOB sources CONFIGURE_DEPENDS *.c folder/*.c)
add_library(claes_seal STATIC ${sources})
target_link_libraries(claes_seal PUBLIC claes_core)

# nodelete: threads, exit handlers and fork handlers outlive a sealer. The version script keeps out
# the linker's own symbols; of the others, only those of seal.h are visible.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/library.map)
add_library(claes_library SHARED $<TARGET_OBJECTS:claes_seal>)
target_link_libraries(claes_library PRIVATE claes_core)
target_link_options(claes_library PRIVATE LINKER:-z,nodelete LINKER:--as-needed
                    "LINKER:--version-script=${exports}")
set_target_properties(claes_library PROPERTIES OUTPUT_NAME claes LINK_DEPENDS ${exports}
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
