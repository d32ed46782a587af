target_sources(claes_command PRIVATE child.c config.c overlay.c report.c run.c sample.c store.c table_file.c)
