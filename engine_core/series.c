#include "engine_core/series.h"

#include "engine_core/base/cancel.h"
#include "engine_core/modes/counter.h"
#include "engine_core/series/device_lanes.h"
#include "engine_core/series/host_lanes.h"

#include <string.h>

_Static_assert(CLAES_AUTO_BATCH / CLAES_CHUNK_BYTES >= CLAES_LARGEST_BATCH, "a batch fits a slot");

struct expanded {
    struct claes_key key;
    struct claes_hash_key hash_key;
};

static struct claes_request request_under(struct claes_engine *engine,
                                          const struct claes_chunk_key *key,
                                          const struct claes_mode *mode, struct expanded *room)
{
    if (key == NULL)
        return (struct claes_request){.mode = NULL};
    const struct claes_algorithm *algorithm = claes_chunks_algorithm(key->key_bytes);
    const struct claes_routine *routine = claes_engine_routine(engine, algorithm);
    routine->expand(&room->key, key->key, algorithm->key_bytes, false);
    routine->gcm->expand(&room->hash_key, &room->key);
    return (struct claes_request){
        .algorithm = algorithm,
        .routine = routine,
        .mode = mode,
        .key = &room->key,
        .hash_key = &room->hash_key,
        .counter = claes_counter_from(key->nonce, CLAES_NONCE_BYTES, CLAES_MAX_BLOCK)};
}

enum claes_status claes_engine_run_series(struct claes_engine *engine, struct claes_series *series,
                                          struct claes_error *err)
{
    static const struct claes_span all = {.bytes = UINT64_MAX, .rows = 1};
    struct expanded keys[2];
    struct claes_batches batches = {
        .series = series,
        .scheduler = claes_engine_scheduler(engine),
        .opening = request_under(engine, series->from, &claes_chunks_decrypt, &keys[0]),
        .sealing = request_under(engine, series->to, &claes_chunks_encrypt, &keys[1]),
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
    explicit_bzero(&batches, sizeof batches);
    explicit_bzero(keys, sizeof keys);
    return err->status;
}
