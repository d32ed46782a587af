/* The report's table, and the socket that gives it to the program's processes. */
#ifndef CLAES_TOOLS_TABLE_FILE_H
#define CLAES_TOOLS_TABLE_FILE_H

#include <stdbool.h>

struct claes_table_file {
    char folder[sizeof "/dev/shm/claes-report-XXXXXX"];
    char path[80];
    int descriptor;
    int listener; /* Readable when a process waits for claes_table_give. */
};

/* Names the socket in the environment. Leaves the cause of a failure in errno. */
bool claes_table_create(struct claes_table_file *file);

/* Answers one waiting process. Never blocks. */
void claes_table_give(const struct claes_table_file *file);

/* Removes the socket, after a failed creation too. The table stays open. */
void claes_table_withdraw(const struct claes_table_file *file);

#endif
