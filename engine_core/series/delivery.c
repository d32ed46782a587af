#include "engine_core/series/delivery.h"

#include "engine_core/base/util.h"
#include "engine_core/schedule/scheduler.h"

#include <string.h>

enum { CHUNK = CLAES_CHUNK_BYTES };

/* A batch that waits for an ordered sink. */
struct claes_turn {
    struct claes_batch *batch;
    pthread_cond_t written;
    struct claes_turn *next;
};

/* Moves a part's rows together, over the text between them that nobody wants. */
static struct iovec pack(uint8_t *text, const struct claes_span *part)
{
    uint8_t *start = text + part->offset;
    for (uint64_t row = 1; row < part->rows; row++)
        memmove(start + row * part->bytes, start + row * part->stride, (size_t)part->bytes);
    return (struct iovec){start, (size_t)(part->rows * part->bytes)};
}

/* Returns 0 or an errno value. */
static int write_chunks(const struct claes_series *series, struct claes_batch *batch, size_t chunks)
{
    const struct claes_sink *sink = &series->sink;
    size_t bytes = claes_min(batch->bytes, chunks * CHUNK);
    if (series->to != NULL) {
        struct iovec parts[2 * CLAES_LARGEST_BATCH];
        return sink->write(
            sink->object, 0, batch->request.first_chunk * CLAES_SEALED_CHUNK_BYTES, parts,
            claes_batch_parts(batch->request.out, bytes, batch->tags, chunks, parts));
    }
    int error = 0;
    struct claes_cutter cutter =
        claes_cutter_of(batch->claim.spans, batch->claim.first * CHUNK, bytes);
    for (struct claes_span part; error == 0 && claes_cutter_next(&cutter, &part);) {
        struct iovec packed = pack(batch->request.out, &part);
        error = sink->write(sink->object, part.buffer, part.place, &packed, 1);
    }
    return error;
}

static void write_batch(struct claes_batches *batches, struct claes_batch *batch)
{
    uint64_t first = batch->claim.first, stop_at = batches->stop_at;
    if (stop_at <= first || batch->chunks == 0)
        return;
    size_t chunks = stop_at - first < batch->chunks ? (size_t)(stop_at - first) : batch->chunks;
    int error = write_chunks(batches->series, batch, chunks);
    if (error != 0)
        claes_batches_fault(batches, first, CLAES_SERIES_UNWRITTEN, error);
    batches->series->pulse->bytes += batch->bytes;
    claes_batches_beat(batches);
}

/* Under `delivering`. */
static void wait_for(struct claes_batches *batches, pthread_cond_t *condition)
{
    struct timespec until = claes_time_in(CLAES_PULSE_SECONDS);
    if (pthread_cond_timedwait(condition, &batches->delivering, &until) == 0)
        return;
    pthread_mutex_unlock(&batches->delivering);
    claes_batches_beat(batches);
    pthread_mutex_lock(&batches->delivering);
}

/* Takes the batch whose turn it is off the list, if it is there. */
static struct claes_turn *take_next(struct claes_batches *batches)
{
    struct claes_turn **link = &batches->waiting;
    while (*link != NULL && (*link)->batch->claim.ticket != batches->turn)
        link = &(*link)->next;
    struct claes_turn *next = *link;
    if (next != NULL)
        *link = next->next;
    return next;
}

/* The lane whose turn it is also writes the batches that are ready behind its own, so the sink
 * never waits for a thread to wake. */
static void write_in_order(struct claes_batches *batches, struct claes_batch *batch)
{
    pthread_mutex_lock(&batches->delivering);
    struct claes_turn own = {batch, PTHREAD_COND_INITIALIZER, batches->waiting};
    batches->waiting = &own;
    if (!batches->writing) {
        batches->writing = true;
        for (struct claes_turn *next; (next = take_next(batches)) != NULL;) {
            pthread_mutex_unlock(&batches->delivering);
            write_batch(batches, next->batch);
            pthread_mutex_lock(&batches->delivering);
            batches->turn++;
            pthread_cond_signal(&next->written);
        }
        batches->writing = false;
    }
    while (batches->turn <= batch->claim.ticket)
        wait_for(batches, &own.written);
    pthread_mutex_unlock(&batches->delivering);
    pthread_cond_destroy(&own.written);
} // NOLINT(clang-analyzer-core.StackAddressEscape): a batch that is written is off the list.

void claes_batch_deliver(struct claes_batches *batches, struct claes_batch *batch)
{
    if (batches->series->sink.any_order)
        write_batch(batches, batch);
    else
        write_in_order(batches, batch);
}

struct crew {
    struct claes_batches *batches;
    claes_lane_fn *run;
    void *argument;
};

static void run_lane(void *argument, unsigned lane)
{
    const struct crew *crew = argument;
    struct claes_batches *batches = crew->batches;
    pthread_mutex_lock(&batches->delivering);
    batches->other_lanes += lane != 0;
    pthread_mutex_unlock(&batches->delivering);

    crew->run(crew->argument, lane);

    pthread_mutex_lock(&batches->delivering);
    if (lane != 0 && --batches->other_lanes == 0)
        pthread_cond_signal(&batches->lane_ended);
    while (lane == 0 && batches->other_lanes > 0)
        wait_for(batches, &batches->lane_ended);
    pthread_mutex_unlock(&batches->delivering);
}

void claes_batches_run_lanes(struct claes_batches *batches, unsigned lanes, claes_lane_fn *run,
                             void *argument)
{
    claes_pool_run(batches->scheduler->pool, lanes, run_lane,
                   &(struct crew){batches, run, argument});
}
