/* Gathers the facts of a large request, has route.h decide, and acts; and counts the bytes. */
#ifndef CLAES_SCHEDULER_H
#define CLAES_SCHEDULER_H

#include "engine_core/device/kept.h"
#include "engine_core/device/lease.h"
#include "engine_core/schedule/ratings.h"

struct claes_scheduler {
    const struct claes_settings *settings;
    const struct claes_routine *routines[CLAES_ALGORITHMS];
    size_t threshold; /* Smaller updates stay on the calling thread. */
    struct claes_device *device;
    struct claes_pool *pool;
    struct claes_ratings ratings;
    _Atomic uint64_t offloadable_nanoseconds; /* The host's time that a device might have saved. */
    struct claes_keeper keeper;
    _Atomic uint64_t device_bytes, host_bytes, direct_bytes;
};

/* `scheduler` must be zeroed. */
void claes_scheduler_init(struct claes_scheduler *scheduler, const struct claes_settings *settings,
                          struct claes_device *device, struct claes_pool *pool);

static inline struct claes_rating *claes_rating_of(struct claes_scheduler *scheduler,
                                                   const struct claes_algorithm *algorithm,
                                                   const struct claes_mode *mode)
{
    return &scheduler->ratings.of[algorithm->id][mode->place];
}

/* Notes host time spent on work that a device might take. True once that has cost about as much as
 * a start. */
bool claes_scheduler_start_pays(struct claes_scheduler *scheduler, double seconds);

/* As claes_lease_acquire. A forced call starts the device and waits for it, but leaves a restart to
 * the background if the host may stand in. */
bool claes_scheduler_take_device(struct claes_scheduler *scheduler,
                                 const struct claes_algorithm *algorithm,
                                 struct claes_lease *lease);

/* Does a large request. `*device_bytes` gets the device's part of it. */
CLAES_CHECKED enum claes_status claes_scheduler_run(struct claes_scheduler *scheduler,
                                                    struct claes_request *request,
                                                    struct claes_lease *lease, size_t *device_bytes,
                                                    struct claes_error *err);

/* Whether a stream that has passed the threshold in small updates, `new_bytes` of them since it
 * last asked, should have keystream made ahead now. If so, the lease's generation is acquired
 * for claes_readahead_start. */
bool claes_scheduler_reads_ahead(struct claes_scheduler *scheduler,
                                 const struct claes_request *request, uint64_t new_bytes,
                                 struct claes_lease *lease);

#endif
