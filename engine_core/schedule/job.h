/* One large update, cut into chunks that lanes take until none is left. */
#ifndef CLAES_JOB_H
#define CLAES_JOB_H

#include "engine_core/state.h"

struct claes_job {
    struct claes_engine *engine;
    const void *owner;      /* Of what is left in the slots. */
    struct claes_work work; /* In place or not overlapping. */
    struct claes_plan plan;
    bool direct; /* Both ranges are pinned, so the device reads and writes them itself. */
    bool forced; /* Device lanes leave nothing to the host while the device works. */

    /* The outcome. */
    atomic_size_t done_bytes, device_bytes;
    atomic_bool device_failed;
    atomic_bool ruined; /* Input was lost to a failed transfer, in place. */

    double began;
    _Alignas(64) atomic_size_t claimed;
};

/* When it returns, all output is right unless `ruined`: the host does what the device fails at. */
void claes_job_run(struct claes_job *job);

#endif
