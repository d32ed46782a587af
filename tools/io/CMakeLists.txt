target_sources(claes_command PRIVATE arguments.c input.c password.c password_flaws.c progress.c
                                     secret_files.c target.c)
target_link_libraries(claes_command PRIVATE claes_seal)
