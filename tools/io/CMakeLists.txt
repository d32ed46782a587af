target_sources(claes_command PRIVATE input.c mapped_write.c output.c password.c progress.c
                                     replacement.c)
