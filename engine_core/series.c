#include "engine_core/series.h"

#include "engine_core/base/cancel.h"
#include "engine_core/base/util.h"
#include "engine_core/schedule/scheduler.h"
#include "engine_core/series/device_lanes.h"
#include "engine_core/series/host_lanes.h"

_Static_assert(CLAES_AUTO_BATCH / CLAES_CHUNK_BYTES >= CLAES_LARGEST_BATCH, "a batch fits a slot");

void claes_engine_run_lanes(struct claes_engine *engine, size_t most,
                            void (*run)(void *argument, unsigned lane), void *argument)
{
    struct claes_pool *pool = claes_engine_scheduler(engine)->pool;
    claes_pool_run(pool, most > 1 ? (unsigned)claes_min(most, claes_pool_share(pool)) : 1, run,
                   argument);
}

enum claes_status claes_engine_run_series(struct claes_engine *engine, struct claes_series *series,
                                          struct claes_error *err)
{
    static const struct claes_span all = {.bytes = UINT64_MAX, .rows = 1};
    struct claes_batches batches = {
        .series = series,
        .scheduler = claes_engine_scheduler(engine),
        .spans = series->spans.first != NULL ? series->spans : (struct claes_spans){&all, &all + 1},
        .wanted = series->to == NULL && series->spans.first != NULL
                      ? series->spans
                      : (struct claes_spans){&all, &all + 1},
        .taking = PTHREAD_MUTEX_INITIALIZER,
        .end = UINT64_MAX,
        .delivering = PTHREAD_MUTEX_INITIALIZER,
        .lane_ended = PTHREAD_COND_INITIALIZER,
        .failing = PTHREAD_MUTEX_INITIALIZER,
        .stop_at = UINT64_MAX};
    series->text_bytes = CLAES_UNKNOWN_BYTES;
    series->fault = CLAES_SERIES_SOUND;
    series->hung = false;
    if (series->source.bytes != CLAES_UNKNOWN_BYTES) {
        batches.end = series->source.bytes /
                          (series->from != NULL ? CLAES_SEALED_CHUNK_BYTES : CLAES_CHUNK_BYTES) +
                      !series->continues;
        if (series->chunks_before + batches.end > series->most_chunks)
            claes_batches_fault(&batches, 0, CLAES_SERIES_TOO_LONG, 0);
    }

    /* Other threads work on this one's stack. */
    int cancel_state = claes_cancel_hold();
    if (series->device != NULL)
        claes_device_lanes_run(&batches);
    claes_host_lanes_run(&batches, NULL);
    if (batches.stop_at == UINT64_MAX)
        claes_batches_beat(&batches);
    claes_cancel_resume(cancel_state);

    *err = batches.error;
    return err->status;
}
