/* The output. A file named by -out changes only in io_output_commit. Devices, FIFOs and open
 * descriptors (standard output, /dev/fd/N) are written directly.
 *
 * Calls that fail have told the user why. */
#ifndef CLAES_IO_OUTPUT_H
#define CLAES_IO_OUTPUT_H

#include "tools/io/input.h"

#include <limits.h>
#include <sys/uio.h>

struct io_output {
    int fd;
    const char *name;
    char path[PATH_MAX]; /* What `fd` will replace, with links followed. Empty if it is direct. */
    int old;             /* The file that is at `path` now, or -1. */
    bool replaces_input;
    bool mapped;            /* Large writes go through mappings. */
    size_t writers;         /* The threads that have placed bytes, until it is mapped. */
    uint64_t bytes_written; /* Or claimed to be. */
    atomic_bool failed;
};

/* NULL and "-" are standard output. Close it after a failure too. */
CLAES_CHECKED bool io_output_open(struct io_output *output, const char *path,
                                  const struct io_input *input);
CLAES_CHECKED bool io_output_write(struct io_output *output, const uint8_t *data, size_t bytes);
CLAES_CHECKED bool io_output_write_parts(struct io_output *output, const struct iovec *parts,
                                         size_t count);

/* Says how many cores will write. A replacement on tmpfs is mapped if they are enough to make up
 * for the CPU time that this costs. */
void io_output_share(struct io_output *output, size_t cores);

/* Takes the output's next `bytes`. One thread at a time. Either it writes `data` and sets
 * `unwritten_at` to -1, or it leaves that to io_output_fill, which many threads may run at once.
 */
CLAES_CHECKED bool io_output_claim(struct io_output *output, const uint8_t *data, size_t bytes,
                                   off_t *unwritten_at);
CLAES_CHECKED bool io_output_fill(struct io_output *output, const uint8_t *data, size_t bytes,
                                  off_t unwritten_at);

/* A replacement on tmpfs may instead be written in any order, by many threads at once. It counts
 * those threads itself, for io_output_share. */
bool io_output_can_place(const struct io_output *output);
CLAES_CHECKED bool io_output_place(struct io_output *output, const struct iovec *parts,
                                   size_t count, uint64_t at);

CLAES_CHECKED bool io_output_commit(const struct io_output *output);
void io_output_close(struct io_output *output);

#endif
