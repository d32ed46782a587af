/* Whether an input file has changed while it was read. Sizes and times cannot tell a file that has
 * only grown from one that was saved again, so every change counts. */
#ifndef CLAES_SEAL_STAMP_H
#define CLAES_SEAL_STAMP_H

#include "seal/error.h"

#include <sys/stat.h>

struct claes_stamp {
    int fd;
    struct stat status;
};

/* Before the first read. `fd` may be of any kind, but only a regular file is found to change. */
CLAES_CHECKED enum claes_seal_status claes_stamp_take(struct claes_stamp *stamp, int fd,
                                                      struct claes_seal_error *error);
CLAES_CHECKED enum claes_seal_status claes_stamp_check(const struct claes_stamp *stamp,
                                                       struct claes_seal_error *error);

/* Whether some descriptor has the file open for writing, as far as the kernel will say. */
bool claes_stamp_has_writer(const struct claes_stamp *stamp);

#endif
