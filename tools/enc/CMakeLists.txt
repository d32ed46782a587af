target_sources(claes_command PRIVATE enc.c input.c keys.c mapped_write.c options.c output.c
                                     password.c pipeline.c progress.c replacement.c)
