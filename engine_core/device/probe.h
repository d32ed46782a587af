/* Timings of the kernel and the bus alone, on buffers of their own. Called inside the gate. */
#ifndef CLAES_PROBE_H
#define CLAES_PROBE_H

#include "engine_core/device/opencl/context.h"
#include "engine_core/modes/mode.h"

/* Times `runs` launches from one device buffer to another, after a warm-up. The input comes from
 * the piece's and, unless that is NULL, the output goes to the piece's. The times include making
 * the piece's result. */
CLAES_CHECKED enum claes_status claes_probe_kernel(struct claes_cl_context *context,
                                                   struct claes_piece *piece, unsigned runs,
                                                   double seconds[], struct claes_error *err);

/* Bytes a second between pinned memory and the device. */
struct claes_bus {
    double write;
    double read;
    double duplex; /* Per direction, with both directions busy. */
};

/* Moves at least `bytes` each way, in transfers of `batch`. With `distinct`, no host byte is used
 * twice, as in a real call; else a few batches are, from the CPU's cache. */
CLAES_CHECKED enum claes_status claes_probe_bus(struct claes_cl_context *context, size_t bytes,
                                                size_t batch, bool distinct, struct claes_bus *bus,
                                                struct claes_error *err);

#endif
