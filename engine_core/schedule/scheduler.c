#include "engine_core/schedule/scheduler.h"

#include "engine_core/base/log.h"
#include "engine_core/device/direct.h"
#include "engine_core/modes/cipher.h"
#include "engine_core/schedule/job.h"
#include "engine_core/schedule/route.h"

/* About what starting a GPU takes when its driver has seen the kernels before. */
static const double start_up_seconds = 0.4;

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

bool claes_scheduler_start_pays(struct claes_scheduler *scheduler, double seconds)
{
    if (seconds > 0 && (double)scheduler->offloadable_nanoseconds < start_up_seconds * 1e9)
        scheduler->offloadable_nanoseconds += (uint64_t)(seconds * 1e9);
    return (double)scheduler->offloadable_nanoseconds >= start_up_seconds * 1e9;
}

/* The same for one cipher. With its rates at hand, a start is only a return after a failure. */
static bool start_pays_for(struct claes_scheduler *scheduler, const struct claes_rating *rating,
                           double seconds)
{
    return claes_scheduler_start_pays(scheduler, seconds) || rating->measured;
}

static void start_in_background(struct claes_scheduler *scheduler, struct claes_rating *rating)
{
    claes_device_start(scheduler->device, rating->algorithm, false);
    claes_rating_request(rating);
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

static enum claes_standing standing(const struct claes_scheduler *scheduler,
                                    const struct claes_rating *rating, bool running, double now)
{
    if (scheduler->settings->route == CLAES_ROUTE_DEVICE)
        return running ? CLAES_AVAILABLE : CLAES_UNAVAILABLE;
    if (!claes_device_usable(scheduler->device) || claes_trial_paused(&rating->trials.device, now))
        return CLAES_UNAVAILABLE;
    return running && rating->measured ? CLAES_AVAILABLE : CLAES_UNREADY;
}

static struct claes_facts gather(struct claes_scheduler *scheduler, struct claes_rating *rating,
                                 size_t bytes, bool running)
{
    double now = claes_now();
    bool apart = claes_trial_paused(&rating->trials.sharing, now);
    /* Before the rates, which are then the measured ones if the device is available. */
    enum claes_standing device = standing(scheduler, rating, running, now);
    return (struct claes_facts){.call = {.bytes = bytes,
                                         .keystream_only = rating->mode->keystream_only,
                                         .route = scheduler->settings->route,
                                         .threads = claes_pool_share(scheduler->pool),
                                         .in_a_row = claes_pool_just_used(scheduler->pool),
                                         .apart = apart,
                                         .chunk_size = scheduler->settings->chunk_size},
                                .rates = claes_rating_rates(rating),
                                .device = device,
                                .start_pays = start_pays_for(scheduler, rating, 0)};
}

/* The keeper, or NULL where the program's own buffers cannot be pinned. */
static struct claes_keeper *keeper_for(struct claes_scheduler *scheduler,
                                       const struct claes_generation *generation)
{
    const char *why = generation != NULL ? generation->why_no_pins
                                         : claes_kept_refusal(scheduler->settings, NULL);
    if (why == NULL)
        return &scheduler->keeper;
    scheduler->keeper.why_not = why;
    return NULL;
}

/* Runs `job`, which has its request and lease, as decided. */
static enum claes_status act(struct claes_scheduler *scheduler, struct claes_rating *rating,
                             const struct claes_decision *decision, struct claes_job *job,
                             struct claes_error *err)
{
    const struct claes_settings *settings = scheduler->settings;
    const struct claes_request *request = job->request;
    struct claes_generation *generation = job->lease->generation;
    bool forced = settings->route == CLAES_ROUTE_DEVICE;
    struct claes_direct direct = {.reach = CLAES_ORDINARY};
    if (decision->seeks_pins)
        claes_direct_hold(&direct, request, generation,
                          decision->keeps_pins ? keeper_for(scheduler, generation) : NULL, forced);
    else if (decision->keeps_pins)
        claes_direct_prolong(request, &scheduler->keeper);

    bool pinned = direct.reach == CLAES_PINNED;
    const struct claes_way *way = pinned ? &decision->pinned : &decision->ordinary;
    job->plan = way->plan;
    if (job->plan.device_lanes > 0) {
        job->direct = pinned;
        job->kept = direct.kept;
        job->head = direct.head;
        job->tail = direct.tail;
        job->forced = forced;
        scheduler->ratings.device_jobs++;
    }
    enum claes_status status = claes_job_run(job, scheduler->pool, err);
    claes_direct_drop(&direct);

    /* Memory that is only pinnable has to wait for a device. */
    bool starts =
        way->starts_device || (direct.reach == CLAES_PINNABLE && decision->pinned.starts_device);
    if (decision->counts && start_pays_for(scheduler, rating, job->seconds) && starts)
        start_in_background(scheduler, rating);
    if (job->direct)
        scheduler->direct_bytes += job->device_bytes;
    if (job->kept)
        scheduler->keeper.why_not = NULL;
    if (settings->log >= CLAES_LOG_DEBUG)
        claes_log(
            settings->log, CLAES_LOG_DEBUG,
            "%s, %zu bytes of %s memory: %u host and %u device lanes, %zu bytes by the device",
            claes_cipher_of(request->algorithm, request->mode)->name, request->bytes,
            pinned ? "pinned" : "ordinary", way->plan.host_lanes, way->plan.device_lanes,
            (size_t)job->device_bytes);
    return status;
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

    struct claes_generation *generation = lease->generation;
    struct claes_rating *rating = claes_rating_of(scheduler, request->algorithm, request->mode);
    struct claes_facts facts = gather(scheduler, rating, request->bytes, generation != NULL);
    struct claes_decision decision = claes_decide(&facts);
    struct claes_job job = {.request = request, .lease = lease};
    double called = claes_now();
    enum claes_status status = act(scheduler, rating, &decision, &job, err);
    claes_review(
        &rating->trials, &facts,
        &(struct claes_outcome){job.plan, job.direct, job.began, job.seconds, job.began - called});
    if (!lease->used_slots || !claes_generation_sound(generation))
        claes_lease_end(lease);
    claes_generation_release(generation);

    *device_bytes = job.device_bytes;
    bool fell_back =
        job.device_failed || (forced && *device_bytes + job.head + job.tail < request->bytes);
    if (status != CLAES_OK || !fell_back || !settings->fail_on_device_error)
        return status;
    *err = job.error;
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
    if (start_pays_for(scheduler, rating, (double)new_bytes / rates.host_cached))
        start_in_background(scheduler, rating);
    if (!rating->measured)
        return false;
    rates = claes_rating_rates(rating);
    return claes_plan_readahead(&rates) &&
           claes_scheduler_take_device(scheduler, request->algorithm, lease);
}
