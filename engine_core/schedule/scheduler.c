#include "engine_core/schedule/scheduler.h"

#include "engine_core/base/log.h"
#include "engine_core/device/memory.h"
#include "engine_core/modes/cipher.h"
#include "engine_core/schedule/job.h"

/* About what starting a GPU takes when its driver has seen the kernels before. */
static const double start_up_seconds = 0.4;

void claes_scheduler_init(struct claes_scheduler *scheduler, const struct claes_settings *settings,
                          struct claes_device *device, struct claes_pool *pool)
{
    scheduler->settings = settings;
    scheduler->device = device;
    scheduler->pool = pool;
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

/* Notes host time spent on work that a device might take. Once that has cost about as much as a
 * start, the device is started, or started again, and rated in the background. */
static void note_cost(struct claes_scheduler *scheduler, struct claes_rating *rating,
                      double seconds)
{
    if (!claes_device_usable(scheduler->device))
        return;
    if ((double)scheduler->offloadable_nanoseconds < start_up_seconds * 1e9)
        scheduler->offloadable_nanoseconds += (uint64_t)(seconds * 1e9);
    if ((double)scheduler->offloadable_nanoseconds >= start_up_seconds * 1e9 || rating->measured) {
        claes_device_start(scheduler->device, rating->algorithm, false);
        claes_rating_request(rating);
    }
}

/* A forced call starts the device and waits for it, but leaves a restart to the background if the
 * host may stand in. */
static bool take_device(struct claes_scheduler *scheduler, const struct claes_algorithm *algorithm,
                        struct claes_lease *lease)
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

static enum claes_reach hold_both(const struct claes_cl_context *context,
                                  const struct claes_request *request,
                                  struct claes_region *regions[2])
{
    enum claes_reach in = claes_memory_hold(context, request->in, request->bytes, &regions[0]);
    enum claes_reach out = CLAES_ORDINARY;
    if (in != CLAES_ORDINARY)
        out = claes_memory_hold(context, request->out, request->bytes, &regions[1]);
    return in < out ? in : out;
}

static void drop_both(struct claes_region *regions[2])
{
    for (size_t i = 0; i < 2; i++) {
        claes_memory_drop(regions[i]);
        regions[i] = NULL;
    }
}

/* Whether input and output are both pinned. Pinning is slow, so only a forced call waits for it. */
static bool hold_pinned(struct claes_generation *generation, const struct claes_request *request,
                        bool forced, struct claes_region *regions[2])
{
    enum claes_reach reach = hold_both(generation->context, request, regions);
    if (reach != CLAES_PINNABLE)
        return reach == CLAES_PINNED;
    drop_both(regions);
    claes_device_pin(generation->device, forced);
    return forced && hold_both(generation->context, request, regions) == CLAES_PINNED;
}

enum claes_status claes_scheduler_run(struct claes_scheduler *scheduler,
                                      struct claes_request *request, struct claes_lease *lease,
                                      size_t *device_bytes, struct claes_error *err)
{
    const struct claes_settings *settings = scheduler->settings;
    struct claes_rating *rating = claes_rating_of(scheduler, request->algorithm, request->mode);
    bool forced = settings->route == CLAES_ROUTE_DEVICE;
    bool with_device = take_device(scheduler, request->algorithm, lease);
    if (forced && !with_device && settings->fail_on_device_error)
        return claes_device_refusal(scheduler->device, err);

    struct claes_region *regions[2] = {NULL, NULL};
    bool pinned = with_device && hold_pinned(lease->generation, request, forced, regions);
    struct claes_rates rates = claes_rating_rates(rating, with_device);
    struct claes_call call = claes_scheduler_call(scheduler, request->mode, request->bytes, pinned,
                                                  claes_pool_share(scheduler->pool),
                                                  claes_pool_just_used(scheduler->pool));
    struct claes_speedup *speedup = claes_rating_speedup(rating, &call);
    if (!forced && call.threads > 1 && !claes_workers_pay(speedup, claes_now()))
        call.threads = 1;
    struct claes_plan plan = claes_plan(&rates, &call);
    struct claes_job job = {.request = request,
                            .plan = plan,
                            .lease = lease,
                            .direct = pinned,
                            .forced = forced && plan.device_lanes > 0};
    if (plan.device_lanes > 0)
        scheduler->ratings.device_jobs++;
    enum claes_status status = claes_job_run(&job, scheduler->pool, err);
    drop_both(regions);
    struct claes_generation *generation = lease->generation;
    if (!lease->used_slots || !claes_generation_sound(generation))
        claes_lease_end(lease);
    claes_generation_release(generation);

    *device_bytes = job.device_bytes;
    if (settings->log >= CLAES_LOG_DEBUG)
        claes_log(
            settings->log, CLAES_LOG_DEBUG,
            "%s, %zu bytes of %s memory: %u host and %u device lanes, %zu bytes by the device",
            claes_cipher_of(request->algorithm, request->mode)->name, request->bytes,
            pinned ? "pinned" : "ordinary", plan.host_lanes, plan.device_lanes, *device_bytes);
    if (plan.device_lanes == 0 && plan.host_lanes == 1)
        claes_speedup_alone(speedup, call.bytes, job.seconds, job.began + job.seconds);
    else if (plan.device_lanes == 0 && job.caller_pace > 0)
        claes_speedup_shared(speedup, call.bytes, job.seconds, job.caller_pace,
                             job.began + job.seconds);
    if (!forced)
        note_cost(scheduler, rating, job.seconds);
    /* Only a call that had the engine to itself says what the machine can do. */
    if (*device_bytes == request->bytes && call.threads == claes_pool_threads(scheduler->pool))
        claes_rating_learn(rating, &call, job.seconds);

    bool fell_back = job.device_failed || (forced && *device_bytes < request->bytes);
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
        return take_device(scheduler, request->algorithm, lease);
    if (!claes_device_usable(scheduler->device))
        return false;
    if (settings->readahead == CLAES_READAHEAD_ON) {
        claes_device_start(scheduler->device, request->algorithm, false);
        return take_device(scheduler, request->algorithm, lease);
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
    return claes_plan_readahead(&rates) && take_device(scheduler, request->algorithm, lease);
}
