#include "engine_core/schedule/to_sink.h"

#include "engine_core/base/util.h"
#include "engine_core/schedule/scheduler.h"

#include <openssl/crypto.h>
#include <string.h>

enum { MESSAGE = CLAES_MESSAGE_BYTES, MOST_LANES = 64 };

/* Staging costs a core about as much as AES instructions do, so only a routine slower than this
 * gains from the device. */
static const double slow_rate = 1e9;

struct run {
    struct claes_batches *batches;
    uint8_t *rooms;
    unsigned lanes;
    bool several;    /* Batches. Then even a small one may go to the device. */
    bool first_only; /* A stream may be too short for threads. */
    pthread_mutex_t lock;
    uint64_t turn; /* The ticket that may be written next. */
    bool writing;
    /* By ticket: each lane has one batch in hand, so no two of those meet here. */
    struct seat {
        struct claes_batch *batch;
        pthread_cond_t written;
    } seats[MOST_LANES];
    unsigned others; /* Lanes that are running, beside the caller's. */
    pthread_cond_t ended;
};

/* Leaves the batch as it was, unless it succeeds. */
static enum claes_status run_in_slot(struct claes_slots *slots, struct claes_slot *slot,
                                     struct claes_batch *batch, struct claes_error *err)
{
    struct claes_piece piece = claes_piece_of(&batch->request, 0, batch->request.bytes);
    struct claes_edges edges;
    enum claes_progress progress;
    double began = claes_now();
    claes_slot_start_staged(slot, &piece, &edges);
    while ((progress = claes_slot_poll(slots, slot, &piece, slot->staging, &edges, err)) ==
           CLAES_BUSY)
        claes_queue_pause(slot->queue, began);
    explicit_bzero(&piece, sizeof piece);
    if (progress != CLAES_DONE)
        return err->status;
    if (!claes_batch_confirm(batch))
        return claes_fail(err, CLAES_E_DEVICE, "%s returned a wrong tag",
                          claes_cl_info(slots->context)->name);
    memcpy(batch->request.out, slot->staging, batch->bytes);
    return CLAES_OK;
}

/* False if the batch is still to be done. */
static bool run_on_device(struct claes_batches *batches, struct claes_batch *batch,
                          struct claes_lease *lease)
{
    struct claes_scheduler *scheduler = batches->scheduler;
    bool forced = scheduler->settings->route == CLAES_ROUTE_DEVICE;
    struct claes_error err = {.status = CLAES_OK};
    struct claes_slot *slot = NULL;
    if (claes_scheduler_take_device(scheduler, batch->request.algorithm, lease)) {
        struct claes_generation *generation = lease->generation;
        lease->used_slots = true;
        enum claes_status status = claes_slots_take(
            &generation->slots, lease, forced ? CLAES_SLOT_NEEDED : CLAES_SLOT_WANTED,
            claes_slot_parts(batch->request.mode, true), &slot, &err);
        if (slot != NULL) {
            status = run_in_slot(&generation->slots, slot, batch, &err);
            claes_slots_give(&generation->slots, slot);
        }
        err.status = status;
        if (status != CLAES_OK)
            claes_generation_report(generation, &err);
        claes_generation_release(generation);
    }
    if (slot != NULL && err.status == CLAES_OK)
        return true;
    if (scheduler->settings->fail_on_device_error && (forced || err.status == CLAES_E_DEVICE)) {
        if (err.status == CLAES_OK)
            err.status = claes_device_refusal(scheduler->device, &err);
        claes_batches_fail(batches, batch->request.first_message, &err);
    }
    return false;
}

static void cipher(struct run *run, struct claes_batch *batch, struct claes_lease *lease)
{
    struct claes_scheduler *scheduler = run->batches->scheduler;
    struct claes_request *request = &batch->request;
    enum claes_route route = scheduler->settings->route;
    bool slow = route == CLAES_ROUTE_AUTO && request->routine->nominal_rate < slow_rate;
    bool large = run->several || batch->bytes >= scheduler->threshold;
    if (batch->bytes == 0)
        return;
    if (large && (slow || route == CLAES_ROUTE_DEVICE) &&
        run_on_device(run->batches, batch, lease)) {
        scheduler->device_bytes += batch->bytes;
        return;
    }
    if (run->batches->stop_at <= request->first_message)
        return;
    double began = claes_now();
    claes_request_finish(request, 0);
    scheduler->host_bytes += batch->bytes;
    if (large && slow && claes_scheduler_start_pays(scheduler, (claes_now() - began) / run->lanes))
        claes_device_start(scheduler->device, request->algorithm, false);
}

/* Writes what lies before the first failure. Returns 0 or an errno value. */
static int write_batch(struct claes_batches *batches, struct claes_batch *batch)
{
    const struct claes_sink *sink = &batches->series->sink;
    uint64_t first = batch->request.first_message, stop_at = batches->stop_at;
    if (stop_at <= first || batch->messages == 0)
        return 0;
    size_t messages =
        stop_at - first < batch->messages ? (size_t)(stop_at - first) : batch->messages;
    size_t bytes = claes_min(batch->bytes, messages * MESSAGE);
    if (batches->series->to != NULL) {
        struct iovec parts[2 * CLAES_SERIES_ROOM / MESSAGE];
        return sink->write(
            sink->object, 0, first * (MESSAGE + CLAES_TAG_BYTES), parts,
            claes_batch_parts(batch->request.out, bytes, batch->tags, messages, parts));
    }
    int error = 0;
    struct claes_span part;
    for (size_t i = batch->span; error == 0 && i < batches->span_count &&
                                 claes_span_cut(&batches->spans[i], first * MESSAGE, bytes, &part);
         i++)
        error =
            sink->write(sink->object, part.buffer, part.place,
                        &(struct iovec){batch->request.out + part.offset, (size_t)part.bytes}, 1);
    return error;
}

static void write_or_fail(struct claes_batches *batches, struct claes_batch *batch)
{
    int error = write_batch(batches, batch);
    if (error != 0)
        claes_batches_fault(batches, batch->request.first_message, CLAES_SERIES_UNWRITTEN, error);
    batches->series->pulse->bytes += batch->bytes;
    claes_batches_beat(batches);
}

/* Under `run->lock`. */
static void wait_for(struct run *run, pthread_cond_t *condition)
{
    struct timespec until = claes_time_in(CLAES_PULSE_SECONDS);
    if (pthread_cond_timedwait(condition, &run->lock, &until) == 0)
        return;
    pthread_mutex_unlock(&run->lock);
    claes_batches_beat(run->batches);
    pthread_mutex_lock(&run->lock);
}

/* The lane whose turn it is also writes the batches that are ready behind its own, so the sink
 * never waits for a thread to wake. */
static void write_in_order(struct run *run, struct claes_batch *batch)
{
    uint64_t ticket = batch->ticket;
    pthread_mutex_lock(&run->lock);
    run->seats[ticket % MOST_LANES].batch = batch;
    if (!run->writing) {
        run->writing = true;
        for (struct seat *seat; (seat = &run->seats[run->turn % MOST_LANES])->batch != NULL;) {
            pthread_mutex_unlock(&run->lock);
            write_or_fail(run->batches, seat->batch);
            pthread_mutex_lock(&run->lock);
            seat->batch = NULL;
            run->turn++;
            pthread_cond_signal(&seat->written);
        }
        run->writing = false;
    }
    while (run->turn <= ticket)
        wait_for(run, &run->seats[ticket % MOST_LANES].written);
    pthread_mutex_unlock(&run->lock);
}

static void run_lane(void *argument, unsigned lane)
{
    struct run *run = argument;
    struct claes_batches *batches = run->batches;
    const struct claes_series *series = batches->series;
    uint8_t *room = run->rooms + lane * batches->size * MESSAGE;
    struct claes_lease lease = {0};
    struct claes_batch batch;
    bool used = false;
    pthread_mutex_lock(&run->lock);
    run->others += lane != 0;
    pthread_mutex_unlock(&run->lock);
    while (!(used && run->first_only) && claes_batches_take(batches, &batch, room)) {
        used = true;
        cipher(run, &batch, &lease);
        claes_batches_judge(batches, &batch);
        if (series->from != NULL && series->to != NULL) {
            claes_batches_turn_to_sealing(batches, &batch);
            cipher(run, &batch, &lease);
            claes_batches_judge(batches, &batch);
        }
        if (series->sink.any_order)
            write_or_fail(batches, &batch);
        else
            write_in_order(run, &batch);
    }
    claes_lease_end(&lease);
    explicit_bzero(&batch, sizeof batch);
    explicit_bzero(room, used ? batches->size * MESSAGE : 0);

    /* Another lane may be stalled on a pipe, and only the caller can hear that it should stop. */
    pthread_mutex_lock(&run->lock);
    if (lane != 0 && --run->others == 0)
        pthread_cond_signal(&run->ended);
    while (lane == 0 && run->others > 0)
        wait_for(run, &run->ended);
    pthread_mutex_unlock(&run->lock);
}

void claes_batches_to_sink(struct claes_batches *batches)
{
    const struct claes_sink *sink = &batches->series->sink;
    struct claes_pool *pool = batches->scheduler->pool;
    uint64_t messages = claes_batches_messages(batches);
    if (messages == 0)
        return;
    batches->size = claes_min(batches->size, CLAES_SERIES_ROOM / MESSAGE);
    uint64_t count = (messages - 1) / batches->size + 1;
    if (count == 1)
        batches->size = (size_t)messages;
    size_t lanes = count == 1 ? 1
                              : claes_min(claes_pool_share(pool),
                                          count < MOST_LANES ? (size_t)count : MOST_LANES);
    bool lent = sink->room != NULL;
    if (lent)
        lanes = claes_min(lanes, sink->room_bytes / CLAES_SERIES_ROOM);

    struct run run = {.batches = batches,
                      .rooms = lent ? sink->room : OPENSSL_malloc(lanes * batches->size * MESSAGE),
                      .lanes = (unsigned)lanes,
                      .several = count > 1 && messages != UINT64_MAX,
                      .first_only = messages == UINT64_MAX,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .ended = PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < MOST_LANES; i++)
        run.seats[i].written = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if (run.rooms == NULL) {
        claes_batches_fail(batches, 0,
                           &(struct claes_error){CLAES_E_MEMORY, "out of memory for the batches"});
        return;
    }
    if (run.first_only) {
        run_lane(&run, 0);
        run.first_only = false;
        run.several = true;
    }
    if (batches->next < batches->end)
        claes_pool_run(pool, run.lanes, true, run_lane, &run);
    if (batches->stop_at == UINT64_MAX)
        claes_batches_beat(batches);
    if (!lent)
        OPENSSL_free(run.rooms);
}
