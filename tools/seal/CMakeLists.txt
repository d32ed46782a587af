target_sources(claes_command PRIVATE folder.c keygen.c options.c seal.c)
target_link_libraries(claes_command PRIVATE claes_seal)
