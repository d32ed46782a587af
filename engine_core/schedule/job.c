#include "engine_core/schedule/job.h"

#include "engine_core/base/util.h"
#include "engine_core/device/memory.h"

#include <math.h>
#include <string.h>

#define PAGE (4 * CLAES_KIB)

/* What a device lane beside host lanes does on the host between two polls. */
#define PIECE_BETWEEN_POLLS (16 * CLAES_KIB)

#define END_PIECE (64 * CLAES_KIB)

/* With this much in flight, a direct lane can sleep and wake before the device runs dry. */
#define ENOUGH_TO_SLEEP (8 * CLAES_MIB)

struct flight {
    struct claes_slot *slot;
    struct claes_piece piece; /* No bytes while the slot is idle. */
    struct claes_edges edges;
    size_t phase;   /* Of the blocks that `pages` digests. */
    uint64_t pages; /* What a job on kept pins expects. */
};

struct lane {
    struct claes_job *job;
    struct claes_generation *generation;
    struct flight flights[CLAES_MOST_DEPTH];
    size_t depth;
    size_t bytes_in_flight, bytes_collected;
    size_t done_bytes; /* Of finished pieces, wherever they ran. */
    bool starting;     /* It still takes new pieces for the device. */
};

static void lock(struct claes_job *job)
{
    for (double start = claes_now(); atomic_flag_test_and_set(&job->lock);)
        claes_back_off(start);
}

static void unlock(struct claes_job *job)
{
    atomic_flag_clear(&job->lock);
}

static size_t unclaimed(const struct claes_job *job)
{
    size_t end = job->request->bytes - job->tail;
    return end - claes_min(atomic_load_explicit(&job->claimed, memory_order_relaxed), end);
}

static bool claim(struct claes_job *job, size_t bytes, struct claes_piece *piece)
{
    size_t end = job->request->bytes - job->tail;
    if (unclaimed(job) == 0)
        return false;
    size_t offset = atomic_fetch_add_explicit(&job->claimed, bytes, memory_order_relaxed);
    if (offset >= end)
        return false;
    *piece = claes_piece_of(job->request, offset, claes_min(bytes, end - offset));
    return true;
}

static void finish(struct lane *lane, struct claes_piece *piece)
{
    struct claes_job *job = lane->job;
    bool shares_result = job->request->mode->fold != NULL;
    if (shares_result)
        lock(job);
    claes_request_fold(job->request, piece);
    if (shares_result)
        unlock(job);
    lane->done_bytes += piece->bytes;
}

/* A few lanes have less cache between them, so theirs runs out sooner. */
static bool uncached(const struct claes_job *job)
{
    size_t lanes = job->plan.host_lanes + job->plan.device_lanes;
    return job->request->bytes >= claes_min(lanes * 8 * CLAES_MIB, CLAES_UNCACHED_BYTES);
}

static bool run_host_piece(struct lane *lane, size_t bytes)
{
    struct claes_piece piece;
    if (!claim(lane->job, bytes, &piece))
        return false;
    piece.request->mode->on_host(&piece, uncached(lane->job));
    finish(lane, &piece);
    return true;
}

static bool run_piece_of(struct lane *lane, size_t offset, size_t bytes, atomic_size_t *claimed)
{
    if (atomic_load_explicit(claimed, memory_order_relaxed) >= bytes)
        return false;
    size_t at = atomic_fetch_add_explicit(claimed, END_PIECE, memory_order_relaxed);
    if (at >= bytes)
        return false;
    struct claes_piece piece =
        claes_piece_of(lane->job->request, offset + at, claes_min(END_PIECE, bytes - at));
    piece.request->mode->on_host(&piece, false);
    finish(lane, &piece);
    return true;
}

/* Does some of the head or the tail. They can be megabytes, so device lanes fill waits with them.
 */
static bool run_end_piece(struct lane *lane)
{
    struct claes_job *job = lane->job;
    return run_piece_of(lane, 0, job->head, &job->head_claimed) ||
           run_piece_of(lane, job->request->bytes - job->tail, job->tail, &job->tail_claimed);
}

/* Pieces shrink towards the end, so that all lanes stop together. */
static void run_host_lane(struct lane *lane)
{
    const struct claes_job *job = lane->job;
    double fraction = (1 - job->plan.device_share) / (2.0 * fmax(1, job->plan.host_lanes));
    size_t share;
    if (job->plan.host_lanes == 1 && job->plan.device_lanes == 0) {
        (void)run_host_piece(lane, job->request->bytes);
        return;
    }
    do {
        share = (size_t)((double)unclaimed(job) * fraction) / PAGE * PAGE;
    } while (run_host_piece(lane, claes_clamp(share, CLAES_LEAST_HOST_CHUNK, 2 * CLAES_MIB)));
}

/* How much a device lane should take next. Beside host lanes that is no more than it can finish by
 * the time that they end, judged by the pace so far. */
static size_t next_chunk(const struct lane *lane)
{
    const struct claes_job *job = lane->job;
    size_t chunk = claes_min(job->plan.chunk, lane->generation->slots.capacity);
    /* The last chunks go one to a lane. */
    if (lane->bytes_in_flight > 0 && unclaimed(job) < (job->plan.device_lanes - 1) * chunk)
        return 0;
    if (job->forced || job->plan.host_lanes == 0)
        return chunk;

    double left = (double)unclaimed(job);
    double total = (double)job->request->bytes;
    double elapsed = claes_now() - job->began;
    double seconds_left = job->plan.seconds * left / total;
    if (left < 0.9 * total)
        seconds_left = elapsed * left / (total - left);
    double rate = job->plan.lane_rate;
    if (lane->bytes_collected > 0)
        rate = fmin(rate,
                    ((double)lane->bytes_collected + (double)lane->bytes_in_flight / 2) / elapsed);

    /* Half of what fits, as a last chunk has no other to overlap with. */
    double room =
        ((seconds_left - job->plan.lane_latency) * rate - (double)lane->bytes_in_flight) / 2;
    if (room < (double)claes_min(chunk, CLAES_LEAST_CHUNK))
        return 0;
    return room >= (double)chunk ? chunk : (size_t)room / PAGE * PAGE;
}

static void report(struct lane *lane, const struct claes_error *err)
{
    struct claes_job *job = lane->job;
    bool failure = err->status != CLAES_E_SHORTAGE;
    claes_generation_report(lane->generation, err);
    lock(job);
    if (!job->device_failed)
        job->error = *err;
    job->device_failed |= failure;
    unlock(job);
    lane->starting &= !failure;
}

/* A backstop for a stale pin. The blocks differ from call to call. */
static void expect_pages(const struct claes_job *job, struct flight *flight)
{
    if (!job->kept)
        return;
    flight->phase =
        (size_t)(uint64_t)(job->began * 1e9) % (PAGE / CLAES_MAX_BLOCK) * CLAES_MAX_BLOCK;
    flight->pages = claes_pages_expected(&flight->piece, flight->phase);
}

static bool patient(const struct claes_job *job)
{
    return job->direct && job->plan.host_lanes == 0 && job->request->bytes >= CLAES_PATIENT_BYTES;
}

static bool start_piece(struct lane *lane, struct flight *flight)
{
    struct claes_job *job = lane->job;
    size_t bytes = next_chunk(lane);
    if (bytes == 0 && lane->bytes_in_flight > 0)
        return false;
    if (bytes == 0 || !claes_generation_sound(lane->generation) ||
        !claim(job, bytes, &flight->piece)) {
        lane->starting = false;
        return false;
    }

    const struct claes_piece *piece = &flight->piece;
    lane->bytes_in_flight += piece->bytes;
    if (!job->direct) {
        claes_slot_start_staged(flight->slot, piece, &flight->edges);
        return true;
    }
    claes_edges_expect(&flight->edges, piece);
    /* Out of place, the transfer need not wait for the digest. */
    if (piece->in == piece->out)
        expect_pages(job, flight);
    claes_queue_start(flight->slot->queue, &(struct claes_transfer){.upload = piece->in,
                                                                    .piece = piece,
                                                                    .download = piece->out,
                                                                    .bytes = piece->bytes,
                                                                    .sums = flight->slot->sums,
                                                                    .cautious = true,
                                                                    .patient = patient(job)});
    if (piece->in != piece->out)
        expect_pages(job, flight);
    return true;
}

static void deliver(struct lane *lane, struct flight *flight)
{
    struct claes_job *job = lane->job;
    struct claes_piece *piece = &flight->piece;
    if (!job->direct && job->request->mode->keystream_only)
        claes_xor(piece->out, piece->in, flight->slot->staging, piece->bytes, uncached(job));
    else if (!job->direct)
        claes_copy(piece->out, flight->slot->staging, piece->bytes, uncached(job));
    atomic_fetch_add_explicit(&job->device_bytes, piece->bytes, memory_order_relaxed);
    finish(lane, piece);
}

/* A page that a hung download shares with its neighbour is replaced once all lanes have ended. */
static void note_shared_page(struct claes_job *job, uint8_t *edge)
{
    size_t before = (uintptr_t)edge % claes_page_bytes();
    size_t offset = (size_t)(edge - job->request->out);
    if (before > 0 && before <= offset &&
        offset - before + claes_page_bytes() <= job->request->bytes)
        job->shared_pages[job->shared_page_count++] = edge - before;
}

static void redo_on_host(struct lane *lane, struct flight *flight, bool hung)
{
    struct claes_job *job = lane->job;
    struct claes_piece *piece = &flight->piece;
    bool overwritten = job->direct && claes_queue_wrote(flight->slot->queue);
    if (overwritten && hung) {
        claes_memory_detach(piece->out, piece->bytes);
        note_shared_page(job, piece->out);
        note_shared_page(job, piece->out + piece->bytes);
    }
    if (overwritten && piece->in == piece->out) {
        job->input_lost = true;
        return;
    }
    job->request->mode->on_host(piece, false);
    finish(lane, piece);
}

static bool collect_piece(struct lane *lane, struct flight *flight)
{
    struct claes_error err;
    const uint8_t *output = lane->job->direct ? flight->piece.out : flight->slot->staging;
    enum claes_progress progress = claes_slot_poll(&lane->generation->slots, flight->slot,
                                                   &flight->piece, output, &flight->edges, &err);
    if (progress == CLAES_BUSY)
        return false;
    if (progress == CLAES_DONE && lane->job->kept &&
        claes_pages_found(&flight->piece, flight->phase) != flight->pages) {
        err.status = claes_fail(&err, CLAES_E_DEVICE, "%s returned a wrong page under a kept pin",
                                claes_cl_info(lane->generation->context)->name);
        progress = CLAES_FAILED;
    }
    if (progress == CLAES_DONE) {
        deliver(lane, flight);
    } else {
        report(lane, &err);
        redo_on_host(lane, flight, progress == CLAES_HUNG);
    }
    lane->bytes_in_flight -= flight->piece.bytes;
    lane->bytes_collected += flight->piece.bytes;
    explicit_bzero(&flight->piece, sizeof flight->piece);
    return true;
}

/* Slots are taken one by one, so that the first chunk is on its way at once. */
static void take_slots(struct lane *lane, bool must_have_one)
{
    struct claes_job *job = lane->job;
    size_t most = job->direct ? CLAES_DIRECT_DEPTH : CLAES_STAGED_DEPTH;
    if (patient(job))
        most = CLAES_MOST_DEPTH;
    while (lane->starting && lane->depth < most && unclaimed(job) > 0 && next_chunk(lane) > 0) {
        struct flight *flight = &lane->flights[lane->depth];
        bool needed = must_have_one && lane->depth == 0;
        struct claes_error err;
        if (claes_slots_take(&lane->generation->slots, job->lease,
                             needed ? CLAES_SLOT_NEEDED : CLAES_SLOT_WANTED,
                             claes_slot_parts(job->request->mode, !job->direct), &flight->slot,
                             &err) != CLAES_OK)
            report(lane, &err);
        if (flight->slot == NULL)
            return;
        lane->depth++;
        (void)start_piece(lane, flight);
    }
}

static void wait_for_oldest(const struct lane *lane, double progress_at)
{
    const struct flight *oldest = lane->flights;
    for (const struct flight *flight = oldest + 1; flight < lane->flights + lane->depth; flight++) {
        if (oldest->piece.bytes == 0 ||
            (flight->piece.bytes > 0 && flight->piece.offset < oldest->piece.offset))
            oldest = flight;
    }
    bool may_sleep = lane->job->direct && lane->bytes_in_flight >= ENOUGH_TO_SLEEP;
    claes_queue_pause(oldest->slot->queue, may_sleep ? 0 : progress_at);
}

static void run_device_lane(struct lane *lane, bool must_have_a_slot)
{
    lane->generation = lane->job->lease->generation;
    lane->starting = true;
    take_slots(lane, must_have_a_slot);

    double progress_at = claes_now();
    while (lane->bytes_in_flight > 0) {
        bool progress = false;
        for (struct flight *flight = lane->flights; flight < lane->flights + lane->depth;
             flight++) {
            if (flight->piece.bytes > 0)
                progress |= collect_piece(lane, flight);
            if (flight->piece.bytes == 0 && lane->starting)
                progress |= start_piece(lane, flight);
        }
        if (progress || run_end_piece(lane) ||
            (lane->job->plan.host_lanes > 0 && run_host_piece(lane, PIECE_BETWEEN_POLLS)))
            progress_at = claes_now();
        else
            wait_for_oldest(lane, progress_at);
    }
    for (size_t i = 0; i < lane->depth; i++)
        claes_slots_give(&lane->generation->slots, lane->flights[i].slot);
}

static void run_lane(void *argument, unsigned number)
{
    struct claes_job *job = argument;
    struct lane lane = {.job = job};
    bool timed = number == 0 && job->plan.host_lanes > 1;
    double began = timed ? claes_now() : 0;
    if (number < job->plan.device_lanes)
        run_device_lane(&lane, job->forced && number == 0);
    while (run_end_piece(&lane))
        continue;
    if (!job->forced)
        run_host_lane(&lane);
    if (timed && lane.done_bytes > 0)
        job->caller_pace = (claes_now() - began) / (double)lane.done_bytes;
    atomic_fetch_add_explicit(&job->done_bytes, lane.done_bytes, memory_order_relaxed);
}

enum claes_status claes_job_run(struct claes_job *job, struct claes_pool *pool,
                                struct claes_error *err)
{
    struct claes_plan *plan = &job->plan;
    unsigned lanes = plan->device_lanes + plan->host_lanes;
    if (plan->device_lanes > 0)
        job->lease->used_slots = true;
    /* Device lanes fill their waits with host work, which frees a CPU for the driver thread. */
    if (plan->device_lanes > 0 && plan->host_lanes > 0)
        lanes--;
    job->began = claes_now();
    job->claimed += job->head;
    claes_pool_run(pool, lanes, plan->device_lanes > 0, run_lane, job);
    if (job->forced && unclaimed(job) > 0) {
        job->forced = false;
        *plan = (struct claes_plan){.host_lanes = claes_pool_share(pool)};
        claes_pool_run(pool, plan->host_lanes, false, run_lane, job);
    }
    for (size_t i = 0; i < job->shared_page_count; i++)
        claes_memory_replace_page(job->shared_pages[i]);
    job->seconds = claes_now() - job->began;

    if (job->input_lost) {
        *err = job->error;
        return err->status;
    }
    if (job->done_bytes != job->request->bytes)
        return claes_fail(err, CLAES_E_DEVICE, "only %zu of an update's %zu bytes were ciphered",
                          (size_t)job->done_bytes, job->request->bytes);
    return CLAES_OK;
}
