/* The target of `claes enc`, and a count of what it has been given. One thread at a time. */
#ifndef CLAES_ENC_OUTPUT_H
#define CLAES_ENC_OUTPUT_H

#include "tools/io/target.h"

struct enc_output {
    struct claes_target *target;
    uint64_t bytes_written;
};

/* On failure it has told the user why. */
CLAES_CHECKED static inline bool enc_output_write(struct enc_output *output, const uint8_t *data,
                                                  size_t bytes)
{
    struct claes_seal_error error;

    output->bytes_written += bytes;
    return io_succeeded(claes_target_write(output->target, data, bytes, &error), &error);
}

#endif
