#include "engine_core/series/host_lanes.h"

#include "engine_core/base/util.h"
#include "engine_core/device/flights.h"
#include "engine_core/schedule/scheduler.h"
#include "engine_core/series/delivery.h"

#include <openssl/crypto.h>
#include <string.h>

enum { CHUNK = CLAES_CHUNK_BYTES, MOST_LANES = 64 };

/* Staging costs a core about as much as AES instructions do, so only a routine slower than this
 * gains from the device. */
static const double slow_rate = 1e9;

static const struct claes_error no_room = {CLAES_E_MEMORY, "out of memory for the batches"};

struct run {
    struct claes_batches *batches;
    const atomic_bool *only_while;
    uint8_t *rooms;
    size_t size; /* Of a batch and a room, in chunks. */
    unsigned lanes;
    bool several;    /* Batches. Then even a small one may go to the device. */
    bool first_only; /* A stream may be too short for threads. */
};

size_t claes_slot_chunks(const struct claes_batches *batches)
{
    return claes_min(batches->scheduler->settings->chunk_size / CHUNK, CLAES_LARGEST_BATCH);
}

unsigned claes_lanes_for(const struct claes_batches *batches, uint64_t chunks, size_t chunks_each,
                         size_t most)
{
    uint64_t worthwhile = (chunks - 1) / chunks_each + 1;
    if (batches->series->most_lanes != 0)
        most = claes_min(most, batches->series->most_lanes);
    if (worthwhile < most)
        most = (size_t)worthwhile;
    return most <= 1 ? 1 : (unsigned)claes_min(most, claes_pool_share(batches->scheduler->pool));
}

/* Leaves the batch as it was, unless it succeeds. */
static bool stage(struct claes_lease *lease, struct claes_batch *batch, bool forced,
                  struct claes_error *err)
{
    struct claes_flight flight;
    if (!claes_flight_take(&flight, lease, forced ? CLAES_SLOT_NEEDED : CLAES_SLOT_WANTED,
                           claes_slot_parts(batch->request.mode, true), err))
        return false;
    flight.piece = claes_piece_of(&batch->request, 0, batch->request.bytes);
    claes_flight_start_staged(&flight);
    bool done = claes_flight_wait(&flight) == CLAES_DONE &&
                claes_flight_vouch(&flight, claes_batch_confirm(batch), "tag");
    if (done)
        memcpy(batch->request.out, flight.slot->staging, batch->bytes);
    else
        *err = flight.error;
    claes_flight_give(&flight);
    return done;
}

/* False if the batch is still to be done. */
static bool try_device(struct claes_batches *batches, struct claes_batch *batch,
                       struct claes_lease *lease)
{
    struct claes_scheduler *scheduler = batches->scheduler;
    bool forced = scheduler->settings->route == CLAES_ROUTE_DEVICE, done = false;
    struct claes_error err = {.status = CLAES_OK};
    if (claes_scheduler_take_device(scheduler, batch->request.algorithm, lease)) {
        done = stage(lease, batch, forced, &err);
        claes_generation_release(lease->generation);
    }
    if (!done && scheduler->settings->fail_on_device_error &&
        (forced || err.status == CLAES_E_DEVICE)) {
        if (err.status == CLAES_OK)
            err.status = claes_device_refusal(scheduler->device, &err);
        claes_batches_fail(batches, batch->claim.first, &err);
    }
    return done;
}

static void cipher(const struct run *run, struct claes_batch *batch, struct claes_lease *lease)
{
    struct claes_batches *batches = run->batches;
    struct claes_scheduler *scheduler = batches->scheduler;
    struct claes_request *request = &batch->request;
    enum claes_route route = scheduler->settings->route;
    bool offloadable = batch->bytes > 0 && batches->series->device == NULL &&
                       (run->several || batch->bytes >= scheduler->threshold);
    bool slow =
        offloadable && route == CLAES_ROUTE_AUTO && request->routine->nominal_rate < slow_rate;
    if ((slow || (offloadable && route == CLAES_ROUTE_DEVICE)) &&
        try_device(batches, batch, lease)) {
        scheduler->device_bytes += batch->bytes;
    } else if (batch->bytes > 0 && batches->stop_at > batch->claim.first) {
        double began = claes_now();
        claes_request_finish(request, 0);
        scheduler->host_bytes += batch->bytes;
        if (slow && claes_scheduler_start_pays(scheduler, (claes_now() - began) / run->lanes))
            claes_device_start(scheduler->device, request->algorithm, false);
    }
    claes_batch_judge(batches, batch);
}

static void finish(const struct run *run, struct claes_batch *batch, struct claes_lease *lease)
{
    const struct claes_series *series = run->batches->series;
    cipher(run, batch, lease);
    if (series->from != NULL && series->to != NULL) {
        claes_batch_turn_to_sealing(run->batches, batch);
        cipher(run, batch, lease);
    }
    claes_batch_deliver(run->batches, batch);
}

void claes_host_redo(struct claes_batches *batches, struct claes_claim claim)
{
    struct claes_batch batch = {.claim = claim};
    bool wanted = batches->stop_at > claim.first;
    uint8_t *room = wanted ? OPENSSL_malloc(claim.count * CHUNK) : NULL;
    if (room != NULL) {
        claes_batch_read(batches, &batch, claim, room);
        finish(&(struct run){.batches = batches}, &batch, NULL);
    } else {
        claes_batches_fail(batches, claim.first, &no_room);
        claes_batch_deliver(batches, &batch);
    }
    explicit_bzero(&batch, sizeof batch);
    OPENSSL_clear_free(room, claim.count * CHUNK);
}

static void run_lane(void *argument, unsigned lane)
{
    const struct run *run = argument;
    uint8_t *room = run->rooms + lane * run->size * CHUNK;
    struct claes_lease lease = {0};
    struct claes_batch batch;
    bool used = false;
    while (!(used && run->first_only) && (run->only_while == NULL || *run->only_while) &&
           claes_batches_take(run->batches, &batch, run->size, room)) {
        used = true;
        finish(run, &batch, &lease);
    }
    claes_lease_end(&lease);
    explicit_bzero(&batch, sizeof batch);
    explicit_bzero(room, used ? run->size * CHUNK : 0);
}

void claes_host_lanes_run(struct claes_batches *batches, const atomic_bool *only_while)
{
    const struct claes_lender *lender = &batches->series->lender;
    uint64_t chunks = claes_batches_left(batches);
    if (chunks == 0)
        return;
    size_t size = claes_min(claes_slot_chunks(batches), CLAES_SERIES_ROOM / CHUNK);
    struct run run = {.batches = batches,
                      .only_while = only_while,
                      .size = chunks < size ? (size_t)chunks : size,
                      .lanes = claes_lanes_for(batches, chunks, size, MOST_LANES),
                      .several = chunks > size && chunks != UINT64_MAX,
                      .first_only = chunks == UINT64_MAX};
    size_t room_bytes = run.lanes * (size_t)CLAES_SERIES_ROOM;
    run.rooms = lender->lend != NULL ? lender->lend(lender->object, &room_bytes)
                                     : OPENSSL_malloc(run.lanes * run.size * CHUNK);
    if (run.rooms == NULL) {
        claes_batches_fail(batches, 0, &no_room);
        return;
    }
    run.lanes = (unsigned)claes_min(run.lanes, room_bytes / CLAES_SERIES_ROOM);
    if (run.first_only) {
        run_lane(&run, 0);
        run.first_only = false;
        run.several = true;
    }
    if (batches->next < batches->end)
        claes_batches_run_lanes(batches, run.lanes, run_lane, &run);
    if (lender->lend == NULL)
        OPENSSL_free(run.rooms);
}
