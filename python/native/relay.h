/* An output whose bytes go to Python code, one write at a time and in order. */
#ifndef CLAES_PYTHON_RELAY_H
#define CLAES_PYTHON_RELAY_H

#include "seal/seal.h"

struct claes_relay {
    /* Writes the parts and then sets `taken`. A result would not do: where ctypes discards an
     * exception, it leaves the result undefined. */
    void (*take)(void);
    const struct iovec *parts;
    size_t count;
    bool taken;
    struct claes_seal_progress progress; /* Optional. */
};

__attribute__((visibility("default"))) struct claes_seal_output
claes_relay_output(struct claes_relay *relay);

#endif
