/* Writing to a file in memory from several threads at once. write() holds the file's lock while it
 * allocates and fills pages, so it runs at one core's speed; page faults on a mapping do not. On a
 * disk's file system the faults cost more than they gain. */
#ifndef CLAES_IO_MAPPED_WRITE_H
#define CLAES_IO_MAPPED_WRITE_H

#include "engine_core/base/status.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

bool io_is_in_memory(int fd);

/* Whether `fd` is a file in memory. If so, it sets the process's handler for SIGBUS. */
CLAES_CHECKED bool io_mapped_write_prepare(int fd);

/* Like a pwritev of all the bytes. With `mapped`, they must lie within the file's size. Sets errno.
 */
CLAES_CHECKED bool io_write_at(int fd, const struct iovec *parts, size_t count, off_t at,
                               bool mapped);

#endif
