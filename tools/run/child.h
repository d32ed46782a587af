/* Runs a program as a child, while this process stands in for it towards its own parent. */
#ifndef CLAES_TOOLS_CHILD_H
#define CLAES_TOOLS_CHILD_H

#include "tools/run/table_file.h"

#include <stdbool.h>

/* As env(1) has it, to be told from the program's own. */
enum { CLAES_EXIT_NOT_STARTED = 125 };

/* Replaces the process with the program, or else says why not and returns an exit status. */
typedef int claes_exec_fn(char **argv);

struct claes_child_end {
    bool started; /* If not, the cause has been printed. */
    int status;   /* As waitpid gives it. */
};

/* Passes signals on until the child ends. The child has this process's signal mask, dispositions
 * and descriptors. Meanwhile `table` goes to whoever asks. Afterwards all signals are blocked, and
 * standard input and output closed. */
struct claes_child_end claes_run_child(claes_exec_fn *exec, char **argv,
                                       const struct claes_table_file *table);

/* Dies of the child's signal, without a core dump, or returns its exit status. */
int claes_end_like_child(struct claes_child_end end);

#endif
