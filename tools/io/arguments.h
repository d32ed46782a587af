/* Command lines that may hold secrets, which other users can read in /proc. */
#ifndef CLAES_IO_ARGUMENTS_H
#define CLAES_IO_ARGUMENTS_H

#include "engine_core/base/status.h"

#include <stdbool.h>

/* Wipes whatever may be a secret from `argv`, whether or not the command will use it, and then runs
 * the command on a private copy. Returns its exit status. */
int io_run_with_secrets(int (*command)(int argc, char **argv), int argc, char **argv);

/* Stores a flag's value in `slot`, which starts as NULL. A second, different value is refused,
 * and the user is told why. */
CLAES_CHECKED bool io_store_once(const char *flag, const char **slot, const char *value);

/* That refusal. Returns false. */
bool io_refuse_repeat(const char *flag);

#endif
