#include "engine_core/schedule/to_device.h"

#include "engine_core/base/util.h"
#include "engine_core/schedule/scheduler.h"

#include <string.h>

/* A lane reads into one slot while the device has the other. */
enum { DEPTH = 2, MOST_LANES = 14 };

struct run {
    struct claes_batches *batches;
    struct claes_generation *generation;
    struct claes_destination *destination;
};

struct flight {
    struct claes_slot *slot;
    struct claes_batch batch;
    struct claes_piece piece;
    bool checking, copying;
};

static void fail(struct run *run, const struct claes_error *why)
{
    if (why->status != CLAES_E_NO_DEVICE)
        claes_generation_report(run->generation, why);
    claes_batches_fail(run->batches, 0, why);
}

static void start_check(struct flight *flight)
{
    struct claes_slot *slot = flight->slot;
    flight->piece = claes_piece_of(&flight->batch.request, 0, flight->batch.request.bytes);
    flight->checking = true;
    if (flight->piece.bytes > 0)
        claes_queue_start(slot->queue, &(struct claes_transfer){.upload = slot->staging,
                                                                .piece = &flight->piece,
                                                                .sums = slot->sums,
                                                                .bytes = flight->piece.bytes});
}

static enum claes_status await_verdict(const struct run *run, struct flight *flight,
                                       struct claes_error *err)
{
    struct claes_slot *slot = flight->slot;
    const char *name = claes_cl_info(run->generation->context)->name;
    if (flight->piece.bytes == 0)
        return CLAES_OK;
    if (claes_queue_wait(slot->queue, err) != CLAES_DONE) {
        explicit_bzero(slot->sums, CLAES_ALL_SUMS_BYTES);
        return err->status;
    }
    if (!claes_queue_join(slot->queue, &flight->piece))
        return claes_fail(err, CLAES_E_DEVICE, "%s gave no verdict on a batch", name);
    if (!claes_batch_confirm(&flight->batch))
        return claes_fail(err, CLAES_E_DEVICE, "%s returned a wrong tag", name);
    return CLAES_OK;
}

static void finish_check(struct run *run, struct flight *flight)
{
    struct claes_batches *batches = run->batches;
    struct claes_batch *batch = &flight->batch;
    struct claes_error err;
    flight->checking = false;
    if (await_verdict(run, flight, &err) != CLAES_OK) {
        fail(run, &err);
        return;
    }
    claes_batches_judge(batches, batch);
    batches->scheduler->device_bytes += batch->bytes;
    batches->series->pulse->bytes += batch->bytes;
    claes_batches_beat(batches);
    flight->copying = batches->stop_at == UINT64_MAX;
    if (flight->copying)
        claes_queue_start_scatter(flight->slot->queue, run->destination, batch->span,
                                  batch->request.first_message * CLAES_MESSAGE_BYTES, batch->bytes);
}

/* Takes a flight one round further. False once it has nothing in hand. */
static bool advance(struct run *run, struct flight *flight)
{
    struct claes_slot *slot = flight->slot;
    struct claes_error err;
    if (flight->checking)
        finish_check(run, flight);
    /* A hung upload may still read the staging memory, but then the series has stopped. */
    bool more = claes_batches_take(run->batches, &flight->batch, slot->staging);
    if (flight->batch.request.bytes > slot->staged_bytes)
        slot->staged_bytes = flight->batch.request.bytes;
    if (flight->copying && claes_queue_wait(slot->queue, &err) != CLAES_DONE) {
        fail(run, &err);
        more = false;
    }
    flight->copying = false;
    if (more)
        start_check(flight);
    return more;
}

/* Only a slot that is `needed` is waited for, and only the lack of that one is a failure. */
static struct claes_slot *take_slot(struct run *run, const void *owner, bool needed)
{
    struct claes_slot *slot;
    struct claes_error err;
    enum claes_status status = claes_slots_take(&run->generation->slots, owner,
                                                needed ? CLAES_SLOT_NEEDED : CLAES_SLOT_WANTED,
                                                CLAES_SLOT_STAGING | CLAES_SLOT_SUMS, &slot, &err);
    if (status == CLAES_OK && slot == NULL && needed)
        status = claes_device_refusal(run->generation->device, &err);
    if (status != CLAES_OK && (needed || status != CLAES_E_SHORTAGE))
        fail(run, &err);
    return slot;
}

static void run_lane(void *argument, unsigned lane)
{
    struct run *run = argument;
    struct claes_slots *slots = &run->generation->slots;
    struct flight flights[DEPTH] = {{.slot = NULL}};
    struct claes_error err;
    size_t depth = 0;
    while (depth < DEPTH) {
        flights[depth].slot = take_slot(run, flights, lane == 0 && depth == 0);
        if (flights[depth].slot == NULL || !advance(run, &flights[depth++]))
            break;
    }
    for (bool busy = true; busy;) {
        busy = false;
        for (size_t i = 0; i < depth; i++)
            busy |= flights[i].checking && advance(run, &flights[i]);
    }
    for (size_t i = 0; i < depth; i++)
        claes_slots_give(slots, flights[i].slot);
    if (claes_slots_wipe(slots, flights, &err) != CLAES_OK)
        fail(run, &err);
    explicit_bzero(flights, sizeof flights);
}

void claes_batches_to_device(struct claes_batches *batches)
{
    struct claes_series *series = batches->series;
    struct claes_scheduler *scheduler = batches->scheduler;
    struct claes_error err;
    uint64_t messages = claes_batches_messages(batches);
    if (messages == 0)
        return;
    claes_device_start(scheduler->device, batches->opening.algorithm, true);
    struct run run = {.batches = batches,
                      .generation =
                          claes_device_acquire(scheduler->device, batches->opening.algorithm)};
    if (run.generation == NULL) {
        err.status = claes_device_refusal(scheduler->device, &err);
        claes_batches_fail(batches, 0, &err);
        return;
    }

    size_t lanes = claes_min(claes_pool_share(scheduler->pool),
                             claes_min(MOST_LANES, run.generation->slots.count / DEPTH));
    uint64_t worthwhile = (messages - 1) / batches->size / DEPTH + 1;
    if (claes_destination_open(run.generation->context, series->buffers, series->buffer_count,
                               batches->spans, batches->span_count, &run.destination,
                               &err) == CLAES_OK)
        claes_pool_run(scheduler->pool, (unsigned)(worthwhile < lanes ? worthwhile : lanes), true,
                       run_lane, &run);
    else
        fail(&run, &err);
    if (run.destination != NULL && claes_destination_close(run.destination, &err) != CLAES_OK)
        fail(&run, &err);
    series->hung = claes_cl_hung(run.generation->context);
    claes_generation_release(run.generation);
}
