#include "engine_core/series/device_lanes.h"

#include "engine_core/base/util.h"
#include "engine_core/device/flights.h"
#include "engine_core/schedule/scheduler.h"
#include "engine_core/series/delivery.h"
#include "engine_core/series/host_lanes.h"
#include "engine_core/series/pane.h"
#include "engine_core/series/samples.h"

#include <limits.h>
#include <string.h>

enum { CHUNK = CLAES_CHUNK_BYTES };

/* Unsealing is bound by the reads, and a lane reads into one slot while the device has the other.
 * Sealing is bound by the bus, which a few lanes fill if each has a pane's worth in flight. */
enum { UNSEALING_DEPTH = 2, SEALING_DEPTH = 4, FEW_LANES = 4 };

/* Many lanes read batches faster than the driver thread launches them. So from this many chunks on,
 * they take the largest. */
enum { LONG_SERIES = 128 * CLAES_LARGEST_BATCH };

/* To read this many chunks in vain costs less than another launch. */
enum { LONGEST_GAP = 16 };

/* Many lanes that wait for one disk get in the way of the kernel's read-ahead, which then costs
 * several times the CPU time for no more bytes. So each slow read rests a lane, and each quick one
 * brings one back. */
enum { LEAST_READERS = 4 };
static const double slow_read_rate = 1e9, rest_seconds = 5e-3;

static const struct claes_error hang = {CLAES_E_DEVICE, "the device has hung"};

struct run {
    struct claes_batches *batches;
    const struct claes_algorithm *algorithm;
    struct claes_client_memory *memory;
    struct claes_generation *generation;
    size_t size, depth;
    atomic_uint readers;      /* Lanes from this number on rest, */
    atomic_bool caller_reads; /* but only once the one that will end their rest is at work. */
    atomic_bool ending;       /* A lane has found no more to do, so no other need begin. */
};

/* What goes with a flight. */
struct hand {
    struct claes_batch batch;
    bool loaded;                  /* The batch is read, and waits for the slot's queue. */
    struct claes_samples samples; /* For sealing. */
    size_t seat;                  /* Its place in the window. */
    /* While the batch before it is copied to the spans' buffers. */
    bool copying;
    struct claes_claim copied;
    size_t copied_bytes;
};

struct lane {
    struct claes_lane lane;
    struct claes_lease lease;
    struct run *run;
    unsigned number;
    struct claes_batches *batches;
    struct claes_pane pane; /* With a window. */
    struct hand hands[SEALING_DEPTH];
    bool exhausted;
    /* For sealing: claims in a row, whose text is in the pane. */
    struct claes_claim claims[SEALING_DEPTH];
    size_t claim_count, claims_started, in_flight;
    size_t pane_place;
};

static void note_failure(struct claes_batches *batches, const struct claes_error *why)
{
    struct claes_device_end *end = batches->series->device;
    pthread_mutex_lock(&batches->failing);
    if (end->failure.status == CLAES_OK)
        end->failure = *why;
    pthread_mutex_unlock(&batches->failing);
    if (!end->host_stands_in)
        claes_batches_fail(batches, 0, why);
}

static void note_refusal(struct claes_batches *batches)
{
    struct claes_error err;
    err.status = claes_device_refusal(batches->scheduler->device, &err);
    note_failure(batches, &err);
}

static bool has_window(const struct lane *lane)
{
    return lane->batches->series->device->window != NULL;
}

static struct hand *hand_of(struct lane *lane, const struct claes_flight *flight)
{
    return &lane->hands[flight - lane->lane.flights];
}

static bool takes_more(struct lane *lane)
{
    if (!lane->exhausted && !claes_generation_sound(lane->run->generation)) {
        note_refusal(lane->batches);
        lane->exhausted = true;
    }
    return !lane->exhausted;
}

static bool wants_slot(struct claes_lane *base)
{
    struct lane *lane = base->owner;
    return takes_more(lane) && (lane->in_flight == 0 || lane->claims_started < lane->claim_count);
}

static struct claes_copies copies_of(const struct lane *lane, const struct claes_batch *batch)
{
    size_t first_span = (size_t)(batch->claim.spans.first - lane->batches->series->spans.first);
    return (struct claes_copies){lane->run->memory, batch->claim.first * CHUNK, batch->bytes,
                                 first_span};
}

static void report(const struct run *run, const struct claes_error *why)
{
    if (why->status != CLAES_E_NO_DEVICE)
        claes_generation_report(run->generation, why);
    note_failure(run->batches, why);
}

/* False if the batch is for the host to do. */
static bool device_takes(struct lane *lane, const struct claes_flight *flight,
                         const struct claes_batch *batch)
{
    const struct claes_window *window = lane->batches->series->device->window;
    struct claes_error err;
    if (batch->bytes == 0 || lane->batches->stop_at != UINT64_MAX)
        return false;
    if (!claes_generation_sound(lane->run->generation))
        note_refusal(lane->batches);
    else if (window != NULL && window->spoilt)
        note_failure(lane->batches, &hang);
    else if (window != NULL &&
             claes_queue_add_window(flight->slot->queue, &window->memory, &err) != CLAES_OK)
        report(lane->run, &err);
    else
        return true;
    lane->exhausted = true;
    return false;
}

static void count_done(struct claes_batches *batches, size_t bytes)
{
    batches->scheduler->device_bytes += bytes;
    batches->series->pulse->bytes += bytes;
    claes_batches_beat(batches);
}

static void pace_readers(struct run *run, bool slow)
{
    unsigned readers = run->readers;
    if (slow ? readers > LEAST_READERS : readers < CLAES_PANES)
        atomic_compare_exchange_strong(&run->readers, &readers, slow ? readers - 1 : readers + 1);
}

static void end_rests(struct run *run)
{
    if (atomic_exchange(&run->readers, UINT_MAX / 2) < CLAES_PANES)
        claes_wake(&run->readers, CLAES_PANES);
}

static void load(struct lane *lane, struct claes_flight *flight)
{
    struct hand *hand = hand_of(lane, flight);
    struct run *run = lane->run;
    struct claes_claim claim;
    if (lane->number == 0)
        run->caller_reads = true;
    for (unsigned readers; !lane->exhausted && lane->batches->stop_at == UINT64_MAX &&
                           run->caller_reads && lane->number >= (readers = run->readers);)
        claes_sleep_on(&run->readers, readers, rest_seconds);
    hand->loaded = takes_more(lane) &&
                   claes_batches_claim(lane->batches, lane->run->size, LONGEST_GAP, &claim, 1) > 0;
    lane->exhausted = !hand->loaded;
    if (!hand->loaded) {
        end_rests(run);
        return;
    }
    double began = claes_now();
    claes_slot_soil(flight->slot, claim.count * CHUNK);
    claes_batch_read(lane->batches, &hand->batch, claim, flight->slot->staging);
    if (lane->batches->series->source.on_disk)
        pace_readers(run, (claes_now() - began) * slow_read_rate > (double)(run->size * CHUNK));
}

static bool start_unsealing(struct claes_lane *base, struct claes_flight *flight)
{
    struct lane *lane = base->owner;
    struct hand *hand = hand_of(lane, flight);
    struct claes_batch *batch = &hand->batch;
    if (!hand->loaded)
        load(lane, flight);
    if (!hand->loaded)
        return false;
    hand->loaded = false;
    if (!device_takes(lane, flight, batch)) {
        claes_host_redo(lane->batches, batch->claim);
        return true;
    }
    flight->piece = claes_piece_of(&batch->request, 0, batch->request.bytes);
    hand->seat = has_window(lane) ? claes_pane_seat(&lane->pane, batch) : 0;
    claes_flight_start(flight, (struct claes_transfer){.upload = flight->slot->staging,
                                                       .windowed = has_window(lane),
                                                       .window_place = hand->seat});
    return true;
}

static void land_copy(struct lane *lane, struct claes_flight *flight)
{
    struct hand *hand = hand_of(lane, flight);
    hand->copying = false;
    if (flight->progress == CLAES_DONE) {
        count_done(lane->batches, hand->copied_bytes);
    } else {
        note_failure(lane->batches, &flight->error);
        claes_host_redo(lane->batches, hand->copied);
    }
}

static void land_unsealing(struct claes_lane *base, struct claes_flight *flight)
{
    struct lane *lane = base->owner;
    struct hand *hand = hand_of(lane, flight);
    struct claes_batch *batch = &hand->batch;
    if (hand->copying) {
        land_copy(lane, flight);
        return;
    }
    bool done = flight->progress == CLAES_DONE &&
                claes_flight_vouch(flight, claes_batch_confirm(batch), "tag");
    if (done)
        claes_batch_judge(lane->batches, batch);
    bool authentic = done && lane->batches->stop_at == UINT64_MAX;
    if (has_window(lane) && flight->progress != CLAES_HUNG) /* Or else the seat is never free. */
        claes_pane_arrive(&lane->pane, hand->seat, authentic);
    if (!done) {
        note_failure(lane->batches, &flight->error);
        claes_host_redo(lane->batches, batch->claim);
    }
    if (authentic && has_window(lane))
        count_done(lane->batches, batch->bytes);
    if (!authentic || has_window(lane))
        return;
    hand->copying = true;
    hand->copied = batch->claim;
    hand->copied_bytes = batch->bytes;
    claes_flight_start_copies(flight, copies_of(lane, batch));
    load(lane, flight); /* The staging memory is free meanwhile. */
}

/* The pane is filled again only once the device has taken all that was in it. */
static bool has_claim(struct lane *lane)
{
    if (lane->claims_started < lane->claim_count)
        return true;
    if (lane->in_flight > 0 || !takes_more(lane))
        return false;
    lane->claims_started = 0;
    size_t size = lane->run->size;
    lane->claim_count =
        claes_batches_claim(lane->batches, size, 0, lane->claims,
                            claes_min(SEALING_DEPTH, CLAES_PANE_BYTES / CHUNK / size));
    lane->exhausted = lane->claim_count == 0;
    if (!lane->exhausted && has_window(lane))
        lane->pane_place = claes_pane_fill(&lane->pane, lane->claims, lane->claim_count);
    return !lane->exhausted;
}

static bool start_sealing(struct claes_lane *base, struct claes_flight *flight)
{
    struct lane *lane = base->owner;
    struct claes_batch *batch = &hand_of(lane, flight)->batch;
    if (!has_claim(lane))
        return false;
    struct claes_claim claim = lane->claims[lane->claims_started];
    claes_batch_describe(lane->batches, batch, claim, flight->slot->staging);
    if (!device_takes(lane, flight, batch)) {
        if (lane->in_flight > 0) /* Those are delivered first. */
            return false;
        lane->claims_started++;
        claes_host_redo(lane->batches, claim);
        return true;
    }
    /* A slot is sampled at both ends. A pane is sampled only at its end, which its copies reach
     * last; a second sample would cost a switch of contexts, or 15% of the rate. */
    hand_of(lane, flight)->samples = (struct claes_samples){
        .due = {!has_window(lane),
                !has_window(lane) || lane->claims_started + 1 == lane->claim_count}};
    lane->claims_started++;
    lane->in_flight++;
    struct claes_transfer transfer = {.download = flight->slot->staging,
                                      .windowed = has_window(lane)};
    if (transfer.windowed)
        transfer.window_place =
            lane->pane_place + (size_t)(claim.first - lane->claims->first) * CHUNK;
    else
        transfer.gather = copies_of(lane, batch);
    flight->piece = claes_piece_of(&batch->request, 0, batch->request.bytes);
    claes_slot_soil(flight->slot, batch->request.bytes);
    claes_flight_start(flight, transfer);
    return true;
}

static bool sample_meanwhile(struct claes_lane *base)
{
    struct lane *lane = base->owner;
    bool fetched = false;
    for (size_t i = 0; i < base->flight_count; i++) {
        if (base->flights[i].progress == CLAES_BUSY)
            fetched |=
                claes_samples_fetch(&lane->hands[i].samples, lane->batches, &lane->hands[i].batch);
    }
    return fetched;
}

static void land_sealing(struct claes_lane *base, struct claes_flight *flight)
{
    struct lane *lane = base->owner;
    struct claes_batches *batches = lane->batches;
    struct hand *hand = hand_of(lane, flight);
    struct claes_batch *batch = &hand->batch;
    lane->in_flight--;
    if (flight->progress == CLAES_DONE &&
        claes_flight_vouch(flight, claes_samples_match(&hand->samples, batches, batch), "batch")) {
        batches->scheduler->device_bytes += batch->bytes;
        claes_batch_judge(batches, batch);
        claes_batch_deliver(batches, batch);
    } else {
        note_failure(batches, &flight->error);
        /* The pane's earlier batches may be as wrong, and are written already. */
        if (has_window(lane) && hand->samples.other_text &&
            batch->claim.first != lane->claims->first)
            claes_batches_fail(batches, 0, &flight->error);
        claes_host_redo(batches, batch->claim);
    }
}

/* Only the caller's lane waits for a slot, and only its lack of one is a failure. */
static void run_lane(void *argument, unsigned number)
{
    struct run *run = argument;
    struct claes_batches *batches = run->batches;
    bool sealing = batches->series->to != NULL;
    struct lane lane = {.lane = {.owner = &lane,
                                 .lease = &lane.lease,
                                 .parts = CLAES_SLOT_STAGING | CLAES_SLOT_SUMS,
                                 .most_flights = run->depth,
                                 .needs_one = number == 0,
                                 .in_order = sealing,
                                 .wants_slot = wants_slot,
                                 .start = sealing ? start_sealing : start_unsealing,
                                 .land = sealing ? land_sealing : land_unsealing,
                                 .meanwhile = sealing ? sample_meanwhile : NULL},
                        .run = run,
                        .number = number,
                        .batches = batches};
    if (has_window(&lane) && !claes_pane_take(&lane.pane, batches, run->size, &run->ending))
        return;
    claes_lease_share(&lane.lease, run->generation);
    claes_lane_run(&lane.lane);
    if (number == 0)
        end_rests(run);
    if (number == 0 || lane.exhausted)
        run->ending = true;
    bool refused = number == 0 && lane.lane.flight_count == 0;
    if (lane.lane.refusal.status != CLAES_OK &&
        (refused || lane.lane.refusal.status != CLAES_E_SHORTAGE))
        note_failure(batches, &lane.lane.refusal);
    else if (refused)
        note_refusal(batches);
    /* The slots are wiped while the pane empties, and are free before another lane gets it. */
    if (has_window(&lane))
        claes_pane_drain(&lane.pane);
    bool was_sound = claes_generation_sound(run->generation);
    claes_lease_end(&lane.lease);
    if (was_sound && !claes_generation_sound(run->generation)) /* The wipe may have failed. */
        note_refusal(batches);
    if (has_window(&lane)) {
        if (claes_cl_hung(run->generation->context))
            batches->series->device->window->spoilt = true;
        claes_pane_give(&lane.pane);
    }
    explicit_bzero(&lane, sizeof lane);
}

/* A lane's start and end cost as much as two batches. So two short series do best side by side,
 * with half of the panes each, while a third waits with its lanes ready. */
static unsigned lanes_for_window(const struct run *run, size_t most)
{
    enum { LEAST_BATCHES = 9 };
    uint64_t batches = (claes_batches_left(run->batches) - 1) / run->size + 1;
    size_t lanes = claes_clamp((size_t)(batches / LEAST_BATCHES), CLAES_PANES / 2, CLAES_PANES);
    most = claes_min(most, claes_pool_threads(run->batches->scheduler->pool));
    return (unsigned)claes_min(claes_min(lanes, most), (size_t)(batches + 1) / UNSEALING_DEPTH);
}

static void run_lanes(struct run *run)
{
    struct claes_batches *batches = run->batches;
    const struct claes_series *series = batches->series;
    const struct claes_device_end *end = series->device;
    bool sealing = series->to != NULL;
    size_t depth = sealing ? SEALING_DEPTH : UNSEALING_DEPTH;
    size_t most = claes_min(sealing || end->few_lanes ? FEW_LANES : CLAES_PANES,
                            run->generation->slots.count / depth);
    unsigned lanes = claes_lanes_for(batches, claes_batches_left(batches), run->size * depth, most);
    if (lanes > 1 && !sealing && end->window != NULL)
        lanes = lanes_for_window(run, most);
    if (lanes > CLAES_PANES / 2 && claes_batches_left(batches) >= LONG_SERIES)
        run->size = claes_slot_chunks(batches);
    /* Series of one lane each come side by side, and must share the slots. */
    run->depth = lanes > 1 ? depth : UNSEALING_DEPTH;
    struct claes_error err;
    if (end->window != NULL ||
        claes_client_memory_open(run->generation->context, end->buffers, end->buffer_count,
                                 series->spans, &run->memory, &err) == CLAES_OK)
        claes_batches_run_lanes(batches, lanes, run_lane, run);
    else
        report(run, &err);
    if (run->memory != NULL && claes_client_memory_close(run->memory, &err) != CLAES_OK)
        report(run, &err);
}

void claes_device_lanes_run(struct claes_batches *batches)
{
    struct claes_series *series = batches->series;
    struct claes_window *window = series->device->window;
    struct claes_device *device = batches->scheduler->device;
    const struct claes_settings *settings = batches->scheduler->settings;
    bool small_batches = series->to == NULL && settings->chunk_size == CLAES_SIZE_AUTO;
    struct run run = {.batches = batches,
                      .algorithm = claes_chunks_algorithm(
                          (series->to != NULL ? series->to : series->from)->key_bytes),
                      .size = small_batches ? CLAES_READ_BATCH : claes_slot_chunks(batches),
                      .readers = CLAES_PANES};
    if (window != NULL && window->spoilt) {
        note_failure(batches, &hang);
        return;
    }
    /* The compiler takes longer than the host does for most files. */
    if (series->device->host_stands_in && series->to == NULL &&
        settings->route == CLAES_ROUTE_AUTO && claes_batches_left(batches) > 0 &&
        claes_device_start_compiles(device, run.algorithm))
        claes_host_lanes_run(batches, &device->compiling);
    if (claes_batches_left(batches) == 0)
        return;
    claes_device_start(device, run.algorithm, true);
    run.generation = claes_device_acquire(device, run.algorithm);
    if (run.generation == NULL) {
        note_refusal(batches);
        return;
    }
    run_lanes(&run);
    series->hung = !series->device->host_stands_in && claes_cl_hung(run.generation->context);
    claes_generation_release(run.generation);
}
