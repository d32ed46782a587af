/* `claes run --report`: what each process of a program asked of the ciphers. */
#ifndef CLAES_TOOLS_REPORT_H
#define CLAES_TOOLS_REPORT_H

#include "tools/run/child.h"

/* Runs the program as a child, prints the report on standard error when that ends, and then ends as
 * it did: by its signal, or by returning its exit status. */
int claes_run_with_report(claes_exec_fn *exec, char **argv);

#endif
