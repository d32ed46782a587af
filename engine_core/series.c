#include "engine_core/series.h"

#include "engine_core/base/cancel.h"
#include "engine_core/base/util.h"
#include "engine_core/modes/counter.h"
#include "engine_core/schedule/to_device.h"
#include "engine_core/schedule/to_sink.h"

#include <string.h>

_Static_assert(CLAES_AUTO_CHUNK / CLAES_MESSAGE_BYTES >= CLAES_LARGEST_BATCH,
               "a batch fits a slot");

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
    const struct claes_algorithm *algorithm = claes_messages_algorithm(key->key_bytes);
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
    static const struct claes_span all = {.bytes = UINT64_MAX};
    struct expanded keys[2];
    struct claes_batches batches = {
        .series = series,
        .scheduler = claes_engine_scheduler(engine),
        .opening = request_under(engine, series->from, &claes_messages_decrypt, &keys[0]),
        .sealing = request_under(engine, series->to, &claes_messages_encrypt, &keys[1]),
        .spans = series->spans != NULL ? series->spans : &all,
        .span_count = series->spans != NULL ? series->span_count : 1,
        .size = claes_min(claes_engine_settings(engine)->chunk_size / CLAES_MESSAGE_BYTES,
                          CLAES_LARGEST_BATCH),
        .taking = PTHREAD_MUTEX_INITIALIZER,
        .end = UINT64_MAX,
        .failing = PTHREAD_MUTEX_INITIALIZER,
        .stop_at = UINT64_MAX};
    series->text_bytes = CLAES_UNKNOWN_BYTES;
    series->fault = CLAES_SERIES_SOUND;
    series->hung = false;
    if (series->source.bytes != CLAES_UNKNOWN_BYTES)
        batches.end = series->source.bytes /
                          (CLAES_MESSAGE_BYTES + (series->from == NULL ? 0U : CLAES_TAG_BYTES)) +
                      1;

    /* Other threads work on this one's stack. */
    int cancel_state = claes_cancel_hold();
    if (batches.end != UINT64_MAX && batches.end > series->most_messages)
        claes_batches_fault(&batches, series->most_messages, CLAES_SERIES_TOO_LONG, 0);
    else if (series->buffers != NULL)
        claes_batches_to_device(&batches);
    else
        claes_batches_to_sink(&batches);
    claes_cancel_resume(cancel_state);

    *err = batches.error;
    explicit_bzero(&batches, sizeof batches);
    explicit_bzero(keys, sizeof keys);
    return err->status;
}
