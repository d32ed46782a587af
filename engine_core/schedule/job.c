#include "engine_core/schedule/job.h"

#include "engine_core/base/util.h"
#include "engine_core/device/flights.h"
#include "engine_core/device/memory.h"

#include <math.h>
#include <string.h>

#define PAGE (4 * CLAES_KIB)

/* What a device lane beside host lanes does on the host between two polls. */
#define PIECE_BETWEEN_POLLS (16 * CLAES_KIB)

#define END_PIECE (64 * CLAES_KIB)

/* With this much in flight, a direct lane can sleep and wake before the device runs dry. */
#define ENOUGH_TO_SLEEP (8 * CLAES_MIB)

_Static_assert((int)CLAES_MOST_DEPTH <= CLAES_MOST_FLIGHTS,
               "a lane has room for the planner's depth");

struct lane {
    struct claes_job *job;
    struct claes_generation *generation;
    uint64_t pages[CLAES_MOST_DEPTH]; /* What a job on kept pins expects of each flight. */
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
    } while (run_host_piece(lane, claes_clamp(share, CLAES_LEAST_HOST_PIECE, 2 * CLAES_MIB)));
}

/* How much a device lane should take next. Beside host lanes that is no more than it can finish by
 * the time that they end, judged by the pace so far. */
static size_t next_batch(const struct lane *lane, bool wide)
{
    const struct claes_job *job = lane->job;
    size_t batch = claes_min(job->plan.batch, lane->generation->slots.capacity);
    /* The first upload and the last download overlap with nothing, so batches taper at both ends.
     */
    if (wide && job->plan.batch > batch)
        return claes_clamp(claes_min(job->claimed - job->head, unclaimed(job) / 2) / PAGE * PAGE,
                           CLAES_AUTO_BATCH / 2, job->plan.batch);
    /* The last batches go one to a lane. */
    if (lane->bytes_in_flight > 0 && unclaimed(job) < (job->plan.device_lanes - 1) * batch)
        return 0;
    if (job->forced || job->plan.host_lanes == 0)
        return batch;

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

    /* Half of what fits, as a last batch has no other to overlap with. */
    double room =
        ((seconds_left - job->plan.lane_latency) * rate - (double)lane->bytes_in_flight) / 2;
    if (room < (double)claes_min(batch, CLAES_LEAST_BATCH))
        return 0;
    return room >= (double)batch ? batch : (size_t)room / PAGE * PAGE;
}

static void note_failure(struct lane *lane, const struct claes_error *err)
{
    struct claes_job *job = lane->job;
    bool failure = err->status != CLAES_E_SHORTAGE;
    lock(job);
    if (!job->device_failed)
        job->error = *err;
    job->device_failed |= failure;
    unlock(job);
    lane->starting &= !failure;
}

/* A backstop for a stale pin checks a block of each page. They differ from call to call. */
static size_t phase_of(const struct claes_job *job)
{
    return (size_t)(uint64_t)(job->began * 1e9) % (PAGE / CLAES_MAX_BLOCK) * CLAES_MAX_BLOCK;
}

static bool patient(const struct claes_job *job)
{
    return job->direct && job->plan.host_lanes == 0 && job->request->bytes >= CLAES_PATIENT_BYTES;
}

static void count_in_flight(struct claes_lane *device, size_t bytes)
{
    struct lane *lane = device->owner;
    lane->bytes_in_flight = bytes;
    device->may_sleep = lane->job->direct && bytes >= ENOUGH_TO_SLEEP;
}

static bool wants_slot(struct claes_lane *device)
{
    const struct lane *lane = device->owner;
    return lane->starting && unclaimed(lane->job) > 0 && next_batch(lane, false) > 0;
}

static bool start_piece(struct claes_lane *device, struct claes_flight *flight)
{
    struct lane *lane = device->owner;
    struct claes_job *job = lane->job;
    size_t bytes = lane->starting ? next_batch(lane, flight->slot->wide) : 0;
    if (bytes == 0 && lane->bytes_in_flight > 0)
        return false;
    if (bytes == 0 || !claes_generation_sound(lane->generation) ||
        !claim(job, bytes, &flight->piece)) {
        lane->starting = false;
        return false;
    }

    const struct claes_piece *piece = &flight->piece;
    count_in_flight(device, lane->bytes_in_flight + piece->bytes);
    if (!job->direct) {
        claes_flight_start_staged(flight);
        return true;
    }
    /* Out of place, the transfer need not wait for the digest. */
    if (job->kept && piece->in == piece->out)
        lane->pages[flight - device->flights] = claes_pages_expected(piece, phase_of(job));
    claes_flight_start(flight, (struct claes_transfer){.upload = piece->in,
                                                       .download = piece->out,
                                                       .cautious = true,
                                                       .patient = patient(job)});
    if (job->kept && piece->in != piece->out)
        lane->pages[flight - device->flights] = claes_pages_expected(piece, phase_of(job));
    return true;
}

static void deliver(struct lane *lane, struct claes_flight *flight)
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

static void redo_on_host(struct lane *lane, struct claes_flight *flight)
{
    struct claes_job *job = lane->job;
    struct claes_piece *piece = &flight->piece;
    bool overwritten = job->direct && claes_queue_wrote(flight->slot->queue);
    if (overwritten && flight->progress == CLAES_HUNG) {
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

static void land_piece(struct claes_lane *device, struct claes_flight *flight)
{
    struct lane *lane = device->owner;
    const struct claes_job *job = lane->job;
    if (flight->progress == CLAES_DONE &&
        claes_flight_vouch(flight,
                           !job->kept || claes_pages_found(&flight->piece, phase_of(job)) ==
                                             lane->pages[flight - device->flights],
                           "page under a kept pin")) {
        deliver(lane, flight);
    } else {
        note_failure(lane, &flight->error);
        redo_on_host(lane, flight);
    }
    count_in_flight(device, lane->bytes_in_flight - flight->piece.bytes);
    lane->bytes_collected += flight->piece.bytes;
}

static bool work_between_polls(struct claes_lane *device)
{
    struct lane *lane = device->owner;
    return run_end_piece(lane) ||
           (lane->job->plan.host_lanes > 0 && run_host_piece(lane, PIECE_BETWEEN_POLLS));
}

static void run_device_lane(struct lane *lane, bool must_have_a_slot)
{
    struct claes_job *job = lane->job;
    size_t depth = job->direct ? CLAES_DIRECT_DEPTH : CLAES_STAGED_DEPTH;
    bool wide = job->plan.batch > job->lease->generation->slots.capacity;
    struct claes_lane device = {.owner = lane,
                                .lease = job->lease,
                                .parts = claes_slot_parts(job->request->mode, !job->direct) |
                                         (wide ? CLAES_SLOT_WIDE : 0U),
                                .most_flights = patient(job) ? CLAES_MOST_DEPTH : depth,
                                .needs_one = must_have_a_slot,
                                .wants_slot = wants_slot,
                                .start = start_piece,
                                .land = land_piece,
                                .meanwhile = work_between_polls};
    lane->generation = job->lease->generation;
    lane->starting = true;
    claes_lane_run(&device);
    if (device.refusal.status != CLAES_OK)
        note_failure(lane, &device.refusal);
}

static void run_lane(void *argument, unsigned number)
{
    struct claes_job *job = argument;
    struct lane lane = {.job = job};
    if (number < job->plan.device_lanes)
        run_device_lane(&lane, job->forced && number == 0);
    while (run_end_piece(&lane))
        continue;
    if (!job->forced)
        run_host_lane(&lane);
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
    claes_pool_run(pool, lanes, run_lane, job);
    if (job->forced && unclaimed(job) > 0) {
        job->forced = false;
        *plan = (struct claes_plan){.host_lanes = claes_pool_share(pool)};
        claes_pool_run(pool, plan->host_lanes, run_lane, job);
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
