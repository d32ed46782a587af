/* Keystream that the device makes ahead of a stream of small updates. It belongs to one context,
 * key and IV, and finds its place by the counter, so the host may do blocks in between. */
#ifndef CLAES_READAHEAD_H
#define CLAES_READAHEAD_H

#include "engine_core/base/status.h"
#include "engine_core/device/lease.h"
#include "engine_core/modes/mode.h"

struct claes_readahead;

/* Begins at the request's counter. Its key, and `lease`, must stay as they are until the stop.
 * `*ahead` is NULL where no slot is to be had. Errors have been reported to the device. */
CLAES_CHECKED enum claes_status claes_readahead_start(struct claes_lease *lease,
                                                      const struct claes_request *request,
                                                      struct claes_readahead **ahead,
                                                      struct claes_error *err);

/* Does the front of `request`, `*served` bytes of it. That is all of it, unless the device fails or
 * is gone, or is behind and the caller will not `wait`. The counter must never go back or carry. */
CLAES_CHECKED enum claes_status claes_readahead_serve(struct claes_readahead *ahead,
                                                      const struct claes_request *request,
                                                      bool wait, size_t *served,
                                                      struct claes_error *err);

/* Copies the checked keystream that is ready from counter `low` on, a few KiB at most, and returns
 * how many bytes. Unlike a slot, the copy can be read without acquiring the generation. It lasts
 * until the next call of this function, or the stop, which wipes it. */
size_t claes_readahead_reserve(struct claes_readahead *ahead, uint64_t low,
                               const uint8_t **reserve);

/* Waits for the transfers and gives the slots back, still to be wiped. Takes NULL. */
void claes_readahead_stop(struct claes_readahead *ahead);

#endif
