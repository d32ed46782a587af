target_sources(claes_command PRIVATE base64.c catalog.c enc.c input.c keys.c mapped_write.c
                                     message.c options.c output.c password.c pipeline.c progress.c
                                     replacement.c split.c)
