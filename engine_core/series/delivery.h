/* How batches in host memory reach the sink, and how lanes wait for one another. Every wait beats
 * the pulse, as the lane that is waited for may be stalled on a pipe. */
#ifndef CLAES_DELIVERY_H
#define CLAES_DELIVERY_H

#include "engine_core/schedule/pool.h"
#include "engine_core/series/batches.h"

/* Writes what a judged batch has before the series's first failure. For an ordered sink it waits
 * for the batch's turn, so a lane delivers its own in order. The text is used up. */
void claes_batch_deliver(struct claes_batches *batches, struct claes_batch *batch);

/* As claes_pool_run. */
void claes_batches_run_lanes(struct claes_batches *batches, unsigned lanes, claes_lane_fn *run,
                             void *argument);

#endif
