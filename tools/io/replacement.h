/* A new file that takes the place of a path only once it is complete. Until then it has no name,
 * so nothing is left behind however the process ends. Where the file system cannot do that, it has
 * a hidden name, which the usual fatal signals remove. A process has one at a time.
 *
 * Calls that fail have told the user why. */
#ifndef CLAES_IO_REPLACEMENT_H
#define CLAES_IO_REPLACEMENT_H

#include "engine_core/base/status.h"

#include <stdbool.h>

/* Returns the new file's descriptor, or -1. `path` must not end in a symbolic link. `old` is the
 * file that is there now, open for writing, or -1. `cure` ends the message on failure. */
int io_replacement_open(const char *path, int old, const char *cure);

/* Puts the file `fd` at `path`, with the owner, permissions, attributes and hard links of `old`.
 * On success signals stay blocked: a process that a signal ends has changed nothing. */
CLAES_CHECKED bool io_replacement_commit(int fd, const char *path, int old);

/* Closes `fd`. Unless it was committed, the file is gone. */
void io_replacement_close(int fd);

#endif
