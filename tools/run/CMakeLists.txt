target_sources(claes_command PRIVATE config.c overlay.c run.c sample.c store.c)
