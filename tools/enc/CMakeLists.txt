target_sources(claes_command PRIVATE base64.c catalog.c enc.c keys.c one_update.c options.c pipeline.c
                                     split.c)
