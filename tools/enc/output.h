/* The output. A file named by -out changes only in enc_output_commit. Devices, FIFOs and open
 * descriptors (standard output, /dev/fd/N) are written directly.
 *
 * Calls that fail have told the user why. */
#ifndef CLAES_ENC_OUTPUT_H
#define CLAES_ENC_OUTPUT_H

#include "tools/enc/input.h"

#include <limits.h>

struct enc_output {
    int fd;
    const char *name;
    char path[PATH_MAX]; /* What `fd` will replace, with links followed. Empty if it is direct. */
    int old;             /* The file that is at `path` now, or -1. */
    bool replaces_input;
    bool mapped;            /* Large writes go through mappings. */
    uint64_t bytes_written; /* Or claimed to be. */
    atomic_bool failed;
};

/* NULL and "-" are standard output. Close it after a failure too. */
CLAES_CHECKED bool enc_output_open(struct enc_output *output, const char *path,
                                   const struct enc_input *input);
CLAES_CHECKED bool enc_output_write(struct enc_output *output, const uint8_t *data, size_t bytes);

/* Says how many cores will write. A replacement on tmpfs is mapped if they are enough to make up
 * for the CPU time that this costs. */
void enc_output_share(struct enc_output *output, size_t cores);

/* Takes the output's next `bytes`. One thread at a time. Either it writes `data` and sets
 * `unwritten_at` to -1, or it leaves that to enc_output_fill, which many threads may run at once.
 */
CLAES_CHECKED bool enc_output_claim(struct enc_output *output, const uint8_t *data, size_t bytes,
                                    off_t *unwritten_at);
CLAES_CHECKED bool enc_output_fill(struct enc_output *output, const uint8_t *data, size_t bytes,
                                   off_t unwritten_at);

CLAES_CHECKED bool enc_output_commit(const struct enc_output *output);
void enc_output_close(struct enc_output *output);

#endif
