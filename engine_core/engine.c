/* An engine's life: creation, the state of its device, fork and exit. */
#include "engine_core/base/log.h"
#include "engine_core/device/memory.h"
#include "engine_core/device/self_test.h"
#include "engine_core/process/gate.h"
#include "engine_core/state.h"

#include <inttypes.h>
#include <openssl/crypto.h>

/* About what starting a GPU takes when its driver has seen the kernels before. */
static const double start_up_seconds = 0.4;

/* Fork and exit concern every engine of the process. One whose driver cannot be called any more is
 * retired, not freed: the driver's objects stay, and a stuck steward may still wake up. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct claes_engine *living, *retired;

enum claes_status claes_engine_new(const struct claes_settings *settings,
                                   struct claes_engine **engine, struct claes_error *err)
{
    struct claes_engine *made = OPENSSL_zalloc(sizeof *made);
    if (made == NULL)
        return claes_fail(err, CLAES_E_MEMORY, "out of memory for the provider");
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        made->routines[i] = claes_algorithms[i].routine(settings->host);
        if (claes_test_routine(&claes_algorithms[i], made->routines[i], err) != CLAES_OK) {
            OPENSSL_free(made);
            return err->status;
        }
    }
    made->settings = *settings;
    made->threshold = settings->offload_threshold == CLAES_SIZE_AUTO ? CLAES_LEAST_AUTO_THRESHOLD
                                                                     : settings->offload_threshold;
    pthread_mutex_init(&made->lock, NULL);
    claes_steward_init(&made->steward);
    claes_pool_init(&made->pool, settings->threads);
    if (settings->route == CLAES_ROUTE_HOST || settings->device.kind == CLAES_DEVICE_NONE) {
        made->why_dropped.status =
            claes_fail(&made->why_dropped, CLAES_E_NO_DEVICE, "the settings rule out a device (%s)",
                       settings->route == CLAES_ROUTE_HOST ? "route = host" : "device = none");
        made->dropped = true;
    }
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
}

static bool release_device(struct claes_engine *engine)
{
    struct claes_device *device = engine->device;
    if (device == NULL)
        return true;
    if (!claes_gate_enter())
        return false;
    claes_memory_unpin_all(device);
    claes_slots_release(&engine->slots);
    bool hung = claes_device_hung(device);
    if (!hung)
        claes_device_close(device);
    claes_gate_leave();
    return !hung;
}

void claes_engine_free(struct claes_engine *engine)
{
    if (engine == NULL)
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    static const struct claes_error unloading = {CLAES_E_NO_DEVICE, "the provider is unloading"};
    claes_engine_drop_device(engine, &unloading, CLAES_LOG_OFF);
    bool released = claes_steward_stop(engine) && release_device(engine);
    claes_pool_stop(&engine->pool);

    pthread_mutex_lock(&list_lock);
    log_counters(engine);
    struct claes_engine **link = &living;
    while (*link != engine)
        link = &(*link)->next;
    *link = engine->next;
    if (!released) {
        engine->next = retired;
        retired = engine;
    }
    pthread_mutex_unlock(&list_lock);
    if (released)
        OPENSSL_free(engine);
    pthread_setcancelstate(cancel_state, NULL);
}

const struct claes_settings *claes_engine_settings(const struct claes_engine *engine)
{
    return &engine->settings;
}

const struct claes_routine *claes_engine_routine(const struct claes_engine *engine,
                                                 const struct claes_algorithm *algorithm)
{
    return engine->routines[algorithm->id];
}

struct claes_counters claes_engine_counters(const struct claes_engine *engine)
{
    return (struct claes_counters){engine->device_bytes, engine->host_bytes, engine->device_errors};
}

const char *claes_engine_device_name(const struct claes_engine *engine)
{
    return engine->ran ? claes_device_info(engine->device)->name : "";
}

struct claes_footprint claes_engine_footprint(struct claes_engine *engine)
{
    return engine->ran ? claes_slots_footprint(&engine->slots) : (struct claes_footprint){0};
}

unsigned claes_engine_threads(struct claes_engine *engine)
{
    return claes_pool_threads(&engine->pool);
}

bool claes_engine_has_hope(const struct claes_engine *engine)
{
    return !engine->dropped && claes_gate_open();
}

bool claes_engine_device_ready(const struct claes_engine *engine,
                               const struct claes_algorithm *algorithm)
{
    return engine->tested[algorithm->id] && claes_engine_has_hope(engine);
}

enum claes_status claes_engine_refusal(const struct claes_engine *engine, struct claes_error *err)
{
    if (!engine->dropped)
        return claes_gate_refusal(err);
    *err = engine->why_dropped;
    return err->status;
}

void claes_engine_drop_device(struct claes_engine *engine, const struct claes_error *why,
                              enum claes_log_level level)
{
    pthread_mutex_lock(&engine->lock);
    bool first = !engine->dropped;
    if (first) {
        engine->why_dropped = *why;
        engine->device_errors += level == CLAES_LOG_ERROR;
        engine->dropped = true;
    }
    pthread_mutex_unlock(&engine->lock);
    if (!first)
        return;

    if (engine->device != NULL && !claes_gate_inherited())
        claes_slots_close(&engine->slots);
    bool calls_fail =
        engine->settings.fail_on_device_error && engine->settings.route == CLAES_ROUTE_DEVICE;
    claes_log(engine->settings.log, level, "%s; %s", why->text,
              calls_fail ? "large updates and long CTR streams will fail"
                         : "the host does the work from now on");
}

static claes_chores chores_for(const struct claes_engine *engine, const struct claes_cipher *cipher,
                               enum claes_readiness readiness)
{
    claes_chores chores = 0;
    if (!engine->tested[cipher->algorithm->id])
        chores |= claes_chore(CLAES_CHORE_TEST, cipher->algorithm->id);
    if (readiness == CLAES_RATED && !engine->rated[cipher->id])
        chores |= claes_chore(CLAES_CHORE_RATE, cipher->id);
    if (readiness == CLAES_RATED_AFRESH)
        chores |= claes_chore(CLAES_CHORE_MEASURE, cipher->id);
    return chores;
}

void claes_engine_start_soon(struct claes_engine *engine, const struct claes_cipher *cipher,
                             enum claes_readiness readiness)
{
    claes_steward_ask(engine, chores_for(engine, cipher, readiness));
}

void claes_engine_note_cost(struct claes_engine *engine, const struct claes_cipher *cipher,
                            double seconds)
{
    if (engine->rated[cipher->id] || !claes_engine_has_hope(engine))
        return;
    uint64_t cost = (uint64_t)(seconds * 1e9);
    uint64_t spent = atomic_fetch_add(&engine->offloadable_nanoseconds, cost) + cost;
    if ((double)spent >= start_up_seconds * 1e9)
        claes_engine_start_soon(engine, cipher, CLAES_RATED);
}

enum claes_status claes_engine_prepare(struct claes_engine *engine,
                                       const struct claes_cipher *cipher,
                                       enum claes_readiness readiness, struct claes_error *err)
{
    claes_chores chores = chores_for(engine, cipher, readiness);
    claes_steward_ask(engine, chores);
    claes_steward_wait(engine, chores);
    if (!claes_engine_device_ready(engine, cipher->algorithm))
        return claes_engine_refusal(engine, err);
    return CLAES_OK;
}

void claes_engine_settle(struct claes_engine *engine)
{
    claes_steward_wait(engine, ~(claes_chores)0);
}

struct claes_rates claes_engine_rates(struct claes_engine *engine,
                                      const struct claes_cipher *cipher)
{
    bool ready = claes_engine_device_ready(engine, cipher->algorithm);
    if (!engine->rated[cipher->id])
        return claes_nominal_rates(engine->routines[cipher->algorithm->id],
                                   claes_engine_threads(engine),
                                   ready && engine->settings.route == CLAES_ROUTE_DEVICE);
    pthread_mutex_lock(&engine->lock);
    struct claes_rates rates = engine->rates[cipher->id];
    pthread_mutex_unlock(&engine->lock);
    if (!ready)
        rates.kernel = 0;
    return rates;
}

static void before_fork(void)
{
    pthread_mutex_lock(&list_lock);
    for (struct claes_engine *engine = living; engine != NULL; engine = engine->next)
        pthread_mutex_lock(&engine->lock);
}

static void in_parent(void)
{
    for (struct claes_engine *engine = living; engine != NULL; engine = engine->next)
        pthread_mutex_unlock(&engine->lock);
    pthread_mutex_unlock(&list_lock);
}

/* The child has none of the threads. If the parent had a device, the gate keeps the child off it.
 */
static void in_child(void)
{
    for (struct claes_engine *engine = living; engine != NULL; engine = engine->next) {
        claes_pool_init(&engine->pool, engine->settings.threads);
        claes_steward_init(&engine->steward);
        engine->ran = false;
    }
    in_parent();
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
