/* A new file that takes a name only once it is complete and on the disk. Until then it has none, so
 * nothing is left behind however the process ends. Where the file system cannot do that, it has a
 * hidden one. Calls that return an int give 0 or an errno value. */
#ifndef CLAES_SEAL_REPLACEMENT_H
#define CLAES_SEAL_REPLACEMENT_H

#include "engine_core/base/status.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct claes_replacement {
    int fd, folder;
    char name[NAME_MAX + 1], hidden_name[32]; /* In the folder. */
    bool is_hidden;                           /* The file has that name now. */
};

/* claes_replacement_close must follow, after a failure too. */
CLAES_CHECKED int claes_replacement_open(struct claes_replacement *file, const char *folder,
                                         const char *name, mode_t mode);

/* These two are for a file that has been synced. With `only_new`, a name in use gives EEXIST. */
CLAES_CHECKED int claes_replacement_rename(struct claes_replacement *file, bool only_new);

/* Copies the file over `old`, once the room is reserved. `*kept` says that the copy itself has
 * failed, and that the file stays under its hidden name. */
CLAES_CHECKED int claes_replacement_copy(struct claes_replacement *file, int old, bool *kept);

/* Puts the folder's names on the disk. */
CLAES_CHECKED int claes_replacement_sync_name(const struct claes_replacement *file);

void claes_replacement_close(struct claes_replacement *file);

#endif
