#include "engine_core/schedule/job.h"

#include "engine_core/base/util.h"
#include "engine_core/device/memory.h"
#include "engine_core/process/gate.h"

#include <math.h>

#define PAGE (4 * CLAES_KIB)

struct flight {
    struct claes_slot *slot;
    struct claes_work part; /* No bytes while the slot is idle. */
    struct claes_edges edges;
};

struct lane {
    struct claes_job *job;
    struct flight flights[CLAES_DIRECT_DEPTH];
    size_t depth;
    size_t bytes_in_flight, bytes_done;
    bool starting; /* It still takes new chunks. */
};

static size_t unclaimed(const struct claes_job *job)
{
    size_t claimed = atomic_load_explicit(&job->claimed, memory_order_relaxed);
    return job->work.bytes - claes_min(claimed, job->work.bytes);
}

static bool claim(struct claes_job *job, size_t bytes, struct claes_work *part)
{
    if (unclaimed(job) == 0)
        return false;
    size_t offset = atomic_fetch_add_explicit(&job->claimed, bytes, memory_order_relaxed);
    if (offset >= job->work.bytes)
        return false;
    *part = claes_work_part(&job->work, offset, claes_min(bytes, job->work.bytes - offset));
    return true;
}

/* A few lanes have less cache between them, so theirs runs out sooner. */
static bool uncached(const struct claes_job *job)
{
    size_t lanes = job->plan.host_lanes + job->plan.device_lanes;
    return job->work.bytes >= claes_min(lanes * 8 * CLAES_MIB, CLAES_UNCACHED_BYTES);
}

/* Chunks shrink towards the end, so that all lanes stop together. */
static void run_host_lane(struct claes_job *job)
{
    double fraction = (1 - job->plan.device_share) / (2.0 * fmax(1, job->plan.host_lanes));
    for (;;) {
        size_t share = (size_t)((double)unclaimed(job) * fraction) / PAGE * PAGE;
        struct claes_work part;
        if (!claim(job, claes_clamp(share, CLAES_LEAST_HOST_CHUNK, 2 * CLAES_MIB), &part))
            return;
        claes_work_on_host(&part, uncached(job));
        job->done_bytes += part.bytes;
    }
}

/* How much a device lane should take next. Beside host lanes that is no more than it can finish by
 * the time that they end, judged by the pace so far. */
static size_t next_chunk(const struct lane *lane)
{
    const struct claes_job *job = lane->job;
    size_t chunk = claes_min(job->plan.chunk, job->engine->slots.capacity);
    /* The last chunks go one to a lane. */
    if (lane->bytes_in_flight > 0 && unclaimed(job) < (job->plan.device_lanes - 1) * chunk)
        return 0;
    if (job->forced || job->plan.host_lanes == 0)
        return chunk;

    double left = (double)unclaimed(job);
    double total = (double)job->work.bytes;
    double elapsed = claes_now() - job->began;
    double seconds_left = job->plan.seconds * left / total;
    if (left < 0.9 * total)
        seconds_left = elapsed * left / (total - left);
    double rate = job->plan.lane_rate;
    if (lane->bytes_done > 0)
        rate = fmin(rate, ((double)lane->bytes_done + (double)lane->bytes_in_flight / 2) / elapsed);

    /* Half of what fits, as a last chunk has no other to overlap with. */
    double room =
        ((seconds_left - job->plan.lane_latency) * rate - (double)lane->bytes_in_flight) / 2;
    if (room < (double)claes_min(chunk, CLAES_LEAST_CHUNK))
        return 0;
    return room >= (double)chunk ? chunk : (size_t)room / PAGE * PAGE;
}

static void fail(struct lane *lane, const struct claes_error *err)
{
    claes_engine_drop_device(lane->job->engine, err, CLAES_LOG_ERROR);
    lane->job->device_failed = true;
    lane->starting = false;
}

static bool take_slot(struct lane *lane, struct flight *flight, bool needed)
{
    struct claes_job *job = lane->job;
    struct claes_error err;
    if (claes_slots_take(&job->engine->slots, job->owner,
                         needed ? CLAES_SLOT_NEEDED : CLAES_SLOT_WANTED, !job->direct,
                         &flight->slot, &err) != CLAES_OK)
        fail(lane, &err);
    return flight->slot != NULL;
}

static bool start(struct lane *lane, struct flight *flight)
{
    struct claes_job *job = lane->job;
    size_t bytes = next_chunk(lane);
    if (bytes == 0 && lane->bytes_in_flight > 0)
        return false;
    if (bytes == 0 || !claes_engine_has_hope(job->engine) || !claim(job, bytes, &flight->part)) {
        lane->starting = false;
        return false;
    }

    const struct claes_work *part = &flight->part;
    lane->bytes_in_flight += part->bytes;
    if (!job->direct) {
        claes_slot_start_staged(flight->slot, part, &flight->edges);
        return true;
    }
    claes_work_expect(part, &flight->edges);
    claes_queue_start(flight->slot->queue, &(struct claes_transfer){.upload = part->in,
                                                                    .work = part,
                                                                    .download = part->out,
                                                                    .bytes = part->bytes,
                                                                    .cautious = true});
    return true;
}

static void deliver(struct claes_job *job, const struct flight *flight)
{
    const struct claes_work *part = &flight->part;
    if (!job->direct && part->op == CLAES_OP_CTR)
        claes_xor(part->out, part->in, flight->slot->staging, part->bytes, uncached(job));
    else if (!job->direct)
        claes_copy(part->out, flight->slot->staging, part->bytes, uncached(job));
    atomic_fetch_add_explicit(&job->device_bytes, part->bytes, memory_order_relaxed);
}

static void redo_on_host(struct claes_job *job, const struct flight *flight, bool hung)
{
    const struct claes_work *part = &flight->part;
    bool overwritten = job->direct && claes_queue_wrote(flight->slot->queue);
    if (overwritten && hung)
        claes_memory_detach(part->out, part->bytes);
    if (overwritten && part->in == part->out)
        job->ruined = true;
    else
        claes_work_on_host(part, false);
}

static bool finish(struct lane *lane, struct flight *flight)
{
    struct claes_job *job = lane->job;
    struct claes_error err;
    const uint8_t *result = job->direct ? flight->part.out : flight->slot->staging;
    enum claes_progress progress = claes_slot_poll(&job->engine->slots, flight->slot, &flight->part,
                                                   result, &flight->edges, &err);
    if (progress == CLAES_BUSY)
        return false;
    if (progress == CLAES_DONE) {
        deliver(job, flight);
    } else {
        fail(lane, &err);
        redo_on_host(job, flight, progress == CLAES_HUNG);
    }
    job->done_bytes += flight->part.bytes;
    lane->bytes_in_flight -= flight->part.bytes;
    lane->bytes_done += flight->part.bytes;
    flight->part.bytes = 0;
    return true;
}

/* Slots are taken one by one, so that the first chunk is on its way at once. */
static void fill(struct lane *lane, bool must_have_one)
{
    struct claes_job *job = lane->job;
    size_t most = job->direct ? CLAES_DIRECT_DEPTH : CLAES_STAGED_DEPTH;
    while (lane->starting && lane->depth < most && unclaimed(job) > 0 && next_chunk(lane) > 0) {
        struct flight *flight = &lane->flights[lane->depth];
        if (!take_slot(lane, flight, must_have_one && lane->depth == 0))
            return;
        lane->depth++;
        (void)start(lane, flight);
    }
}

static void run_device_lane(struct claes_job *job, bool must_have_a_slot)
{
    struct lane lane = {.job = job, .starting = true};
    fill(&lane, must_have_a_slot);

    double progress_at = claes_now();
    while (lane.bytes_in_flight > 0) {
        bool progress = false;
        for (struct flight *flight = lane.flights; flight < lane.flights + lane.depth; flight++) {
            if (flight->part.bytes > 0)
                progress |= finish(&lane, flight);
            if (flight->part.bytes == 0 && lane.starting)
                progress |= start(&lane, flight);
        }
        if (progress)
            progress_at = claes_now();
        else
            claes_back_off(progress_at);
    }
    for (size_t i = 0; i < lane.depth; i++)
        claes_slots_give(&job->engine->slots, lane.flights[i].slot);
}

static void run_lane(void *argument, unsigned number)
{
    struct claes_job *job = argument;
    if (number < job->plan.device_lanes && claes_gate_enter()) {
        run_device_lane(job, job->forced && number == 0);
        claes_gate_leave();
    }
    if (!job->forced || !claes_engine_has_hope(job->engine))
        run_host_lane(job);
}

void claes_job_run(struct claes_job *job)
{
    job->began = claes_now();
    claes_pool_run(&job->engine->pool, job->plan.device_lanes + job->plan.host_lanes, run_lane,
                   job);
}
