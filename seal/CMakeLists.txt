add_library(claes_seal STATIC error.c header.c key_file.c message.c password_header.c reader.c
                              sealed.c sealer.c whole.c writer.c)
target_link_libraries(claes_seal PUBLIC claes_core)
