/* Lanes whose batches pass through host memory in plaintext. They serve two ends in host memory,
 * and are the one way in which the host stands in for the device. */
#ifndef CLAES_HOST_LANES_H
#define CLAES_HOST_LANES_H

#include "engine_core/series/batches.h"

/* Does the batches that are left. With `only_while`, it stops once that is false. */
void claes_host_lanes_run(struct claes_batches *batches, const atomic_bool *only_while);

/* Does a claim from the start on this thread, whatever the device has made of it. */
void claes_host_redo(struct claes_batches *batches, struct claes_claim claim);

/* How many lanes `chunks` should get, at `chunks_each` or more to a lane. */
unsigned claes_lanes_for(const struct claes_batches *batches, uint64_t chunks, size_t chunks_each,
                         size_t most);

/* The chunks that fit a slot. */
size_t claes_slot_chunks(const struct claes_batches *batches);

#endif
