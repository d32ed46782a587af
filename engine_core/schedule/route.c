#include "engine_core/schedule/route.h"

#include "engine_core/base/log.h"
#include "engine_core/base/util.h"
#include "engine_core/device/memory.h"
#include "engine_core/schedule/job.h"

static struct claes_call request_for(const struct claes_engine *engine,
                                     const struct claes_cipher *cipher, size_t bytes, bool pinned,
                                     unsigned threads, bool in_a_row)
{
    return (struct claes_call){.bytes = bytes,
                               .mode = cipher->family,
                               .route = engine->settings.route,
                               .pinned = pinned,
                               .threads = threads,
                               .in_a_row = in_a_row,
                               .chunk_size = engine->settings.chunk_size};
}

struct claes_plan claes_engine_plan(struct claes_engine *engine, const struct claes_cipher *cipher,
                                    size_t bytes, bool pinned)
{
    struct claes_rates rates = claes_engine_rates(engine, cipher);
    struct claes_call request =
        request_for(engine, cipher, bytes, pinned, claes_engine_threads(engine), true);
    if (bytes >= engine->threshold)
        return claes_plan(&rates, &request);
    return (struct claes_plan){.host_lanes = 1, .seconds = (double)bytes / rates.host_cached};
}

/* Only a call that had the engine to itself says what the machine can do. */
static void learn(struct claes_engine *engine, const struct claes_cipher *cipher,
                  const struct claes_call *request, double seconds)
{
    if (!engine->rated[cipher->id] || request->threads != claes_engine_threads(engine))
        return;
    pthread_mutex_lock(&engine->lock);
    claes_plan_learn(&engine->rates[cipher->id], &engine->calibrated[cipher->id], request, seconds);
    pthread_mutex_unlock(&engine->lock);
}

static enum claes_reach hold_both(struct claes_engine *engine, const struct claes_work *work,
                                  struct claes_region *regions[2])
{
    enum claes_reach in = claes_memory_hold(engine->device, work->in, work->bytes, &regions[0]);
    enum claes_reach out = CLAES_ORDINARY;
    if (in != CLAES_ORDINARY)
        out = claes_memory_hold(engine->device, work->out, work->bytes, &regions[1]);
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
static bool hold_pinned(struct claes_engine *engine, const struct claes_work *work, bool forced,
                        struct claes_region *regions[2])
{
    enum claes_reach reach = hold_both(engine, work, regions);
    if (reach != CLAES_PINNABLE)
        return reach == CLAES_PINNED;
    claes_steward_ask(engine, claes_chore(CLAES_CHORE_PIN, 0));
    if (!forced)
        return false;
    drop_both(regions);
    claes_steward_wait(engine, claes_chore(CLAES_CHORE_PIN, 0));
    return hold_both(engine, work, regions) == CLAES_PINNED;
}

enum claes_status claes_route_large(struct claes_engine *engine, const struct claes_cipher *cipher,
                                    const struct claes_work *work, const void *owner,
                                    size_t *device_bytes, bool *used_slots, struct claes_error *err)
{
    const struct claes_settings *settings = &engine->settings;
    bool forced = settings->route == CLAES_ROUTE_DEVICE;
    if (forced && claes_engine_prepare(engine, cipher, CLAES_TESTED, err) != CLAES_OK &&
        settings->fail_on_device_error)
        return err->status;

    struct claes_job job = {.engine = engine, .owner = owner, .work = *work};
    struct claes_region *regions[2] = {NULL, NULL};
    if (claes_engine_device_ready(engine, cipher->algorithm))
        job.direct = hold_pinned(engine, work, forced, regions);
    struct claes_rates rates = claes_engine_rates(engine, cipher);
    struct claes_call request =
        request_for(engine, cipher, work->bytes, job.direct, claes_pool_share(&engine->pool),
                    claes_pool_just_used(&engine->pool));
    job.plan = claes_plan(&rates, &request);
    job.forced = forced && job.plan.device_lanes > 0;
    claes_job_run(&job);
    double seconds = claes_now() - job.began;
    drop_both(regions);

    *device_bytes = job.device_bytes;
    *used_slots |= job.plan.device_lanes > 0;
    claes_log(settings->log, CLAES_LOG_DEBUG,
              "%s, %zu bytes of %s memory: %u host and %u device lanes, %zu bytes by the device",
              cipher->name, work->bytes, job.direct ? "pinned" : "ordinary", job.plan.host_lanes,
              job.plan.device_lanes, *device_bytes);
    if (!forced)
        claes_engine_note_cost(engine, cipher, seconds);
    if (*device_bytes == work->bytes)
        learn(engine, cipher, &request, seconds);

    if (job.done_bytes != work->bytes)
        return claes_fail(err, CLAES_E_DEVICE, "only %zu of an update's %zu bytes were ciphered",
                          (size_t)job.done_bytes, work->bytes);
    bool fell_back = job.device_failed || (forced && *device_bytes < work->bytes);
    if (job.ruined || (fell_back && settings->fail_on_device_error))
        return claes_engine_refusal(engine, err);
    return CLAES_OK;
}
