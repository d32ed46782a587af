/* Timings of the kernel and the bus alone, on buffers of their own. Called inside the gate. */
#ifndef CLAES_PROBE_H
#define CLAES_PROBE_H

#include "engine_core/state.h"

/* Work of `bytes` under a throwaway key, which is put in `key`. The caller sets the pointers. */
struct claes_work claes_probe_work(const struct claes_engine *engine,
                                   const struct claes_cipher *cipher, bool encrypt,
                                   struct claes_key *key, size_t bytes);

/* Bytes with no pattern that a table or a cache could gain from. */
void claes_probe_fill(uint8_t *data, size_t bytes);

/* Times `runs` launches from one device buffer to another, after a warm-up. The input comes from
 * `work->in` and, unless it is NULL, the output goes to `work->out`. */
CLAES_CHECKED enum claes_status claes_probe_kernel(struct claes_device *device,
                                                   const struct claes_work *work, unsigned runs,
                                                   double seconds[], struct claes_error *err);

/* Moves at least `bytes` each way, in pieces of `piece`. With `distinct`, no host byte is used
 * twice, as in a real call; else a few pieces are, from the CPU's cache. */
CLAES_CHECKED enum claes_status claes_probe_bus(struct claes_device *device, size_t bytes,
                                                size_t piece, bool distinct, struct claes_bus *bus,
                                                struct claes_error *err);

#endif
