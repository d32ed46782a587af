/* A hidden folder in which a target's new contents gather, so that the target changes only at the
 * end. It lies in the target, or beside one that does not exist yet. It has a fixed name and a
 * lock, so one program at a time has it, and the next clears what a killed one has left. */
#ifndef CLAES_FOLDER_STAGING_H
#define CLAES_FOLDER_STAGING_H

#include "seal/error.h"

#include <limits.h>
#include <stdatomic.h>
#include <sys/types.h>

struct claes_staging {
    char target[PATH_MAX], home[PATH_MAX], path[PATH_MAX]; /* Absolute. `path` lies in `home`. */
    bool inside;                                           /* The target exists, and is the home. */
    mode_t mode;                                           /* For a new target or manifest. */
    int fd;                                                /* Or -1, before it is opened. */
    bool owned, published;
    bool marks_parts; /* The target has a killed sealing's parts, and only this shows them as such.
                       */
    atomic_uint small_files;
};

/* Changes nothing. claes_staging_close must follow, after a failure too. */
CLAES_CHECKED enum claes_seal_status claes_staging_plan(struct claes_staging *staging,
                                                        const char *target,
                                                        struct claes_seal_error *error);

/* Whether the target is new, or holds no files. With `but_parts`, those of a sealing that was
 * killed do not count. */
bool claes_staging_target_is_empty(const struct claes_staging *staging, bool but_parts);

/* Makes and locks it, unless it is open already. Without `own`, another process has done that. */
CLAES_CHECKED enum claes_seal_status claes_staging_open(struct claes_staging *staging, bool own,
                                                        struct claes_seal_error *error);

/* Syncs a file or folder that is bound for it, or leaves that to claes_staging_sync, which does
 * many small ones at once. Both return 0 or an errno value. */
CLAES_CHECKED int claes_staging_sync_file(struct claes_staging *staging, int fd, uint64_t bytes);
CLAES_CHECKED int claes_staging_sync(struct claes_staging *staging);

/* Syncs it, and moves its contents to the target. Only `last`, which may be NULL, replaces a file
 * there, once the rest is on the disk. */
CLAES_CHECKED enum claes_seal_status claes_staging_publish(struct claes_staging *staging,
                                                           const char *last,
                                                           struct claes_seal_error *error);

/* After a failure to publish into an existing target: undoes the move of one name at the top. */
void claes_staging_take_back(const struct claes_staging *staging, const char *name);

/* Removes the target's parts that are of the sealing `id`, or else those that are not. */
void claes_staging_sweep(const struct claes_staging *staging, uint64_t id, bool of_it);

/* Removes it, if it is owned and still there. */
void claes_staging_close(struct claes_staging *staging);

#endif
