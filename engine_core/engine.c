/* Wires a device, a pool and a scheduler together, and sees them through fork and exit. */
#include "engine_core/engine.h"

#include "engine_core/base/cancel.h"
#include "engine_core/base/log.h"
#include "engine_core/base/util.h"
#include "engine_core/modes/host_test.h"
#include "engine_core/process/gate.h"
#include "engine_core/schedule/scheduler.h"

#include <inttypes.h>
#include <openssl/crypto.h>

struct claes_engine {
    struct claes_settings settings;
    struct claes_device device;
    struct claes_pool pool;
    struct claes_scheduler scheduler;
    struct claes_engine *next; /* In one of the lists below. */
    bool counters_logged;
};

/* Fork and exit concern every engine of the process. One whose task is stuck in the driver is
 * retired, not freed: the task may still wake up. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct claes_engine *living, *retired;

enum claes_status claes_engine_new(const struct claes_settings *settings,
                                   struct claes_engine **engine, struct claes_error *err)
{
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        const struct claes_algorithm *algorithm = &claes_algorithms[i];
        if (claes_test_routine(algorithm, algorithm->routine(settings->host), err) != CLAES_OK)
            return err->status;
    }
    struct claes_engine *made = OPENSSL_zalloc(sizeof *made);
    if (made == NULL)
        return claes_fail(err, CLAES_E_MEMORY, "out of memory for the provider");
    made->settings = *settings;
    claes_device_init(&made->device, &made->settings);
    claes_pool_init(&made->pool, settings->threads);
    claes_scheduler_init(&made->scheduler, &made->settings, &made->device, &made->pool);
    claes_gate_watch_thread();

    pthread_mutex_lock(&list_lock);
    made->next = living;
    living = made;
    pthread_mutex_unlock(&list_lock);
    *engine = made;
    return CLAES_OK;
}

/* Called under the list's lock. */
static void log_counters(struct claes_engine *engine)
{
    if (engine->counters_logged)
        return;
    engine->counters_logged = true;
    struct claes_counters counters = claes_engine_counters(engine);
    claes_log(engine->settings.log, CLAES_LOG_INFO,
              "device-bytes=%" PRIu64 " host-bytes=%" PRIu64 " device-errors=%" PRIu64,
              counters.device_bytes, counters.host_bytes, counters.device_errors);
    if (counters.direct_bytes > 0)
        claes_log(engine->settings.log, CLAES_LOG_INFO, "direct-bytes=%" PRIu64,
                  counters.direct_bytes);
}

void claes_engine_free(struct claes_engine *engine)
{
    if (engine == NULL)
        return;
    int cancel_state = claes_cancel_hold();
    bool stopped = claes_device_stop(&engine->device);
    claes_pool_stop(&engine->pool);
    claes_kept_leave(&engine->scheduler.keeper);

    pthread_mutex_lock(&list_lock);
    log_counters(engine);
    struct claes_engine **link = &living;
    while (*link != engine)
        link = &(*link)->next;
    *link = engine->next;
    if (!stopped) {
        engine->next = retired;
        retired = engine;
    }
    pthread_mutex_unlock(&list_lock);
    if (stopped)
        OPENSSL_free(engine);
    claes_cancel_resume(cancel_state);
}

struct claes_scheduler *claes_engine_scheduler(struct claes_engine *engine)
{
    return &engine->scheduler;
}

const struct claes_settings *claes_engine_settings(const struct claes_engine *engine)
{
    return &engine->settings;
}

const struct claes_routine *claes_engine_routine(const struct claes_engine *engine,
                                                 const struct claes_algorithm *algorithm)
{
    return engine->scheduler.routines[algorithm->id];
}

struct claes_counters claes_engine_counters(const struct claes_engine *engine)
{
    return (struct claes_counters){engine->scheduler.device_bytes, engine->scheduler.host_bytes,
                                   claes_device_failures(&engine->device),
                                   engine->scheduler.direct_bytes};
}

const char *claes_engine_why_no_pins(struct claes_engine *engine)
{
    struct claes_generation *generation = claes_device_acquire(&engine->device, NULL);
    const char *why = generation != NULL ? generation->why_no_pins : "no device is running";
    claes_generation_release(generation);
    return why;
}

const char *claes_engine_why_not_pinned(const struct claes_engine *engine)
{
    return engine->scheduler.keeper.why_not;
}

const char *claes_engine_device_name(const struct claes_engine *engine)
{
    return claes_device_name(&engine->device);
}

bool claes_engine_device_hung(const struct claes_engine *engine)
{
    return claes_device_hung(&engine->device);
}

unsigned claes_engine_threads(struct claes_engine *engine)
{
    return claes_pool_threads(&engine->pool);
}

void claes_engine_settle(struct claes_engine *engine)
{
    claes_device_settle(&engine->device);
}

static void before_fork(void)
{
    pthread_mutex_lock(&list_lock);
    for (struct claes_engine *engine = living; engine != NULL; engine = engine->next) {
        claes_device_before_fork(&engine->device);
        pthread_mutex_lock(&engine->scheduler.ratings.lock);
    }
}

/* A child has none of the threads. */
static void after_fork(bool in_child)
{
    for (struct claes_engine *engine = living; engine != NULL; engine = engine->next) {
        if (in_child)
            claes_pool_init(&engine->pool, engine->settings.threads);
        pthread_mutex_unlock(&engine->scheduler.ratings.lock);
        claes_device_after_fork(&engine->device, in_child);
    }
    pthread_mutex_unlock(&list_lock);
}

static void in_parent(void)
{
    after_fork(false);
}

static void in_child(void)
{
    after_fork(true);
}

/* Before the gate's, so that fork() takes these locks only after it has waited for the loader. */
__attribute__((constructor(150))) static void install(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

/* At exit OpenSSL 4 may not tear providers down, and no version does with a context alive. */
__attribute__((destructor)) static void log_the_living(void)
{
    pthread_mutex_lock(&list_lock);
    for (struct claes_engine *engine = living; engine != NULL; engine = engine->next)
        log_counters(engine);
    pthread_mutex_unlock(&list_lock);
}
