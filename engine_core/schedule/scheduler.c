#include "engine_core/schedule/scheduler.h"

#include "engine_core/base/log.h"
#include "engine_core/device/direct.h"
#include "engine_core/modes/cipher.h"
#include "engine_core/schedule/job.h"

/* About what starting a GPU takes when its driver has seen the kernels before. */
static const double start_up_seconds = 0.4;

/* Before the device has started, buffers are watched only once they have cost the host this much.
 */
static const double watching_seconds = 0.1;

void claes_scheduler_init(struct claes_scheduler *scheduler, const struct claes_settings *settings,
                          struct claes_device *device, struct claes_pool *pool)
{
    scheduler->settings = settings;
    scheduler->device = device;
    scheduler->pool = pool;
    scheduler->keeper.settings = settings;
    scheduler->threshold = settings->offload_threshold == CLAES_SIZE_AUTO
                               ? CLAES_LEAST_AUTO_THRESHOLD
                               : settings->offload_threshold;
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++)
        scheduler->routines[i] = claes_algorithms[i].routine(settings->host);
    claes_ratings_init(&scheduler->ratings, settings, device, pool);
}

struct claes_call claes_scheduler_call(const struct claes_scheduler *scheduler,
                                       const struct claes_mode *mode, size_t bytes, bool pinned,
                                       unsigned threads, bool in_a_row)
{
    return (struct claes_call){.bytes = bytes,
                               .keystream_only = mode->keystream_only,
                               .route = scheduler->settings->route,
                               .pinned = pinned,
                               .threads = threads,
                               .in_a_row = in_a_row,
                               .chunk_size = scheduler->settings->chunk_size};
}

bool claes_scheduler_start_pays(struct claes_scheduler *scheduler, double seconds)
{
    if ((double)scheduler->offloadable_nanoseconds < start_up_seconds * 1e9)
        scheduler->offloadable_nanoseconds += (uint64_t)(seconds * 1e9);
    return (double)scheduler->offloadable_nanoseconds >= start_up_seconds * 1e9;
}

/* Once a start pays, the device is started, or started again, and rated in the background. */
static void note_cost(struct claes_scheduler *scheduler, struct claes_rating *rating,
                      double seconds)
{
    if (claes_device_usable(scheduler->device) &&
        (claes_scheduler_start_pays(scheduler, seconds) || rating->measured)) {
        claes_device_start(scheduler->device, rating->algorithm, false);
        claes_rating_request(rating);
    }
}

bool claes_scheduler_take_device(struct claes_scheduler *scheduler,
                                 const struct claes_algorithm *algorithm, struct claes_lease *lease)
{
    struct claes_device *device = scheduler->device;
    if (claes_lease_acquire(lease, device, algorithm))
        return true;
    if (scheduler->settings->route != CLAES_ROUTE_DEVICE)
        return false;
    claes_device_start(device, algorithm,
                       scheduler->settings->fail_on_device_error || !claes_device_failed(device));
    return claes_lease_acquire(lease, device, algorithm);
}

/* The keeper, if the program's own buffers are worth its attention. */
static struct claes_keeper *keeper_for(struct claes_scheduler *scheduler,
                                       const struct claes_generation *generation)
{
    struct claes_keeper *keeper = &scheduler->keeper;
    if (generation == NULL && (double)scheduler->pinnable_nanoseconds < watching_seconds * 1e9)
        return NULL;
    const char *why = generation != NULL ? generation->why_no_pins
                                         : claes_kept_refusal(scheduler->settings, NULL);
    if (why != NULL)
        keeper->why_not = why;
    return why == NULL ? keeper : NULL;
}

/* One large request on its way through the scheduler. */
struct update {
    struct claes_rating *rating;
    struct claes_speedup *speedup;
    struct claes_generation *generation; /* Acquired, or NULL. */
    struct claes_call call;
    struct claes_rates rates;
    bool wants_staging, wants_pins; /* Under `route = auto`: a device would be used so. */
    unsigned expected_threads;
    unsigned crowding; /* The pool's count of signs, before the job. */
    struct claes_direct direct;
    struct claes_job job;
};

static void plan(struct claes_scheduler *scheduler, struct update *update)
{
    struct claes_job *job = &update->job;
    struct claes_call *call = &update->call;
    bool forced = scheduler->settings->route == CLAES_ROUTE_DEVICE;
    double now = claes_now();
    bool with_device = update->generation != NULL;
    struct claes_call expected = *call;
    if (!forced && claes_device_usable(scheduler->device)) {
        expected.threads = claes_threads_expected(update->speedup, call->threads, now);
        update->wants_staging = claes_rating_wants_device(update->rating, &expected, false, now);
        update->wants_pins = claes_rating_wants_device(update->rating, &expected, true, now);
        with_device &= claes_device_pays(update->speedup, now);
    }
    update->expected_threads = expected.threads;
    bool keeps = forced ? with_device : update->wants_pins;
    if (keeps || with_device)
        claes_direct_hold(&update->direct, job->request, update->generation,
                          keeps ? keeper_for(scheduler, update->generation) : NULL, forced);

    call->pinned = update->direct.reach == CLAES_PINNED;
    if (call->pinned && with_device && update->wants_pins)
        call->threads = expected.threads;
    update->rates = claes_rating_rates(update->rating, with_device);
    job->plan = claes_plan(&update->rates, call);
    if (job->plan.device_lanes == 0 && job->plan.host_lanes > 1 &&
        !claes_workers_pay(update->speedup, now))
        job->plan = (struct claes_plan){.host_lanes = 1};
    if (job->plan.device_lanes == 0)
        return;
    job->direct = call->pinned;
    job->kept = update->direct.kept;
    job->head = update->direct.head;
    job->tail = update->direct.tail;
    job->forced = forced;
    scheduler->ratings.device_jobs++;
}

static void learn(struct claes_scheduler *scheduler, struct update *update)
{
    const struct claes_job *job = &update->job;
    struct claes_call call = update->call;
    double now = job->began + job->seconds;
    /* Only a call that had the engine to itself says what the machine can do. */
    if (job->device_bytes + job->head + job->tail == call.bytes &&
        call.threads == claes_pool_threads(scheduler->pool))
        claes_rating_learn(update->rating, &call, job->seconds);

    bool crowded =
        job->plan.host_lanes > 1 && scheduler->pool->free_cores.signs != update->crowding;
    if (crowded)
        claes_speedup_crowded(update->speedup, job->plan.host_lanes, job->seconds,
                              job->plan.seconds, now);
    if (job->plan.device_lanes > 0) {
        call.route = CLAES_ROUTE_HOST;
        call.threads = update->expected_threads;
        claes_speedup_device(update->speedup, job->seconds,
                             claes_plan(&update->rates, &call).seconds, crowded, now);
    } else if (job->plan.host_lanes == 1) {
        claes_speedup_alone(update->speedup, call.bytes, job->seconds, now);
    } else if (job->caller_pace > 0) {
        claes_speedup_shared(update->speedup, call.bytes, job->seconds, job->caller_pace, now);
    }

    if (update->wants_pins && update->generation == NULL)
        scheduler->pinnable_nanoseconds += (uint64_t)(job->seconds * 1e9);
    if (update->wants_staging || (update->wants_pins && update->direct.reach != CLAES_ORDINARY))
        note_cost(scheduler, update->rating, job->seconds);
    else if (update->generation != NULL && update->rating->measured && !job->forced)
        claes_rating_request(update->rating); /* Disturbed rates may hide a gain. */
}

enum claes_status claes_scheduler_run(struct claes_scheduler *scheduler,
                                      struct claes_request *request, struct claes_lease *lease,
                                      size_t *device_bytes, struct claes_error *err)
{
    const struct claes_settings *settings = scheduler->settings;
    bool forced = settings->route == CLAES_ROUTE_DEVICE;
    if (!claes_scheduler_take_device(scheduler, request->algorithm, lease) && forced &&
        settings->fail_on_device_error)
        return claes_device_refusal(scheduler->device, err);

    struct update update = {.rating = claes_rating_of(scheduler, request->algorithm, request->mode),
                            .generation = lease->generation,
                            .call = claes_scheduler_call(scheduler, request->mode, request->bytes,
                                                         false, claes_pool_share(scheduler->pool),
                                                         claes_pool_just_used(scheduler->pool)),
                            .crowding = scheduler->pool->free_cores.signs,
                            .job = {.request = request, .lease = lease}};
    struct claes_job *job = &update.job;
    update.speedup = &claes_rating_class(update.rating, &update.call)->speedup;
    plan(scheduler, &update);
    struct claes_plan planned = job->plan;
    enum claes_status status = claes_job_run(job, scheduler->pool, err);
    claes_direct_drop(&update.direct);
    learn(scheduler, &update);
    if (!lease->used_slots || !claes_generation_sound(update.generation))
        claes_lease_end(lease);
    claes_generation_release(update.generation);

    *device_bytes = job->device_bytes;
    if (job->direct)
        scheduler->direct_bytes += *device_bytes;
    if (job->kept)
        scheduler->keeper.why_not = NULL;
    if (settings->log >= CLAES_LOG_DEBUG)
        claes_log(
            settings->log, CLAES_LOG_DEBUG,
            "%s, %zu bytes of %s memory: %u host and %u device lanes, %zu bytes by the device",
            claes_cipher_of(request->algorithm, request->mode)->name, request->bytes,
            update.call.pinned ? "pinned" : "ordinary", planned.host_lanes, planned.device_lanes,
            *device_bytes);

    bool fell_back =
        job->device_failed || (forced && *device_bytes + job->head + job->tail < request->bytes);
    if (status != CLAES_OK || !fell_back || !settings->fail_on_device_error)
        return status;
    *err = job->error;
    return err->status != CLAES_OK ? err->status : claes_device_refusal(scheduler->device, err);
}

bool claes_scheduler_reads_ahead(struct claes_scheduler *scheduler,
                                 const struct claes_request *request, uint64_t new_bytes,
                                 struct claes_lease *lease)
{
    const struct claes_settings *settings = scheduler->settings;
    if (settings->route == CLAES_ROUTE_DEVICE)
        return claes_scheduler_take_device(scheduler, request->algorithm, lease);
    if (!claes_device_usable(scheduler->device))
        return false;
    if (settings->readahead == CLAES_READAHEAD_ON) {
        claes_device_start(scheduler->device, request->algorithm, false);
        return claes_scheduler_take_device(scheduler, request->algorithm, lease);
    }

    /* The nominal rates come first, as they need no lock: a fast routine never reads ahead. */
    struct claes_rates rates = claes_nominal_rates(request->routine, 1, true);
    if (!claes_plan_readahead(&rates))
        return false;
    struct claes_rating *rating = claes_rating_of(scheduler, request->algorithm, request->mode);
    note_cost(scheduler, rating, (double)new_bytes / rates.host_cached);
    if (!rating->measured)
        return false;
    rates = claes_rating_rates(rating, true);
    return claes_plan_readahead(&rates) &&
           claes_scheduler_take_device(scheduler, request->algorithm, lease);
}
