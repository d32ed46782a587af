/* One large request, cut into pieces that lanes take until none is left. */
#ifndef CLAES_JOB_H
#define CLAES_JOB_H

#include "engine_core/device/device.h"
#include "engine_core/device/lease.h"
#include "engine_core/schedule/planner.h"
#include "engine_core/schedule/pool.h"

struct claes_job {
    struct claes_request *request; /* In place or not overlapping. */
    struct claes_plan plan;
    struct claes_lease *lease; /* Holds a generation, if the plan has device lanes. */
    bool direct;       /* Both ranges are pinned, so the device reads and writes them itself. */
    bool kept;         /* A pin is on the program's own memory, so every page written is checked. */
    size_t head, tail; /* Bytes at either end that the device cannot reach. */
    bool forced;       /* Device lanes leave nothing to the host while the device works. */

    /* The outcome. */
    double began, seconds;
    atomic_size_t device_bytes;
    atomic_bool device_failed;
    struct claes_error error; /* The first failure or, without one, shortage. */

    /* The rest belongs to job.c, and starts as zeros. */
    atomic_flag lock; /* For `error`, and for folding. */
    atomic_bool input_lost;
    uint8_t *shared_pages[2 * CLAES_MOST_DEPTH]; /* That hung downloads cover in part. */
    size_t shared_page_count;
    atomic_size_t done_bytes;
    atomic_size_t head_claimed, tail_claimed;
    _Alignas(64) atomic_size_t claimed;
};

/* The host does what the device fails at. So this fails only if a failed transfer has overwritten
 * input, or if the finished pieces do not add up to the request. */
CLAES_CHECKED enum claes_status claes_job_run(struct claes_job *job, struct claes_pool *pool,
                                              struct claes_error *err);

#endif
