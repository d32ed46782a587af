#include "engine_core/base/log.h"
#include "engine_core/base/util.h"
#include "engine_core/device/memory.h"
#include "engine_core/device/self_test.h"
#include "engine_core/process/gate.h"
#include "engine_core/schedule/calibrate.h"
#include "engine_core/state.h"

#include <time.h>

/* Chores include the driver's start and its compiler, so they get a minute beyond these timeouts.
 */
enum { TIMEOUTS_PER_CHORE = 6, GRACE_SECONDS = 60 };

void claes_steward_init(struct claes_steward *steward)
{
    *steward = (struct claes_steward){.lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&steward->done, &attributes);
    pthread_condattr_destroy(&attributes);
}

static enum claes_status open_device(struct claes_engine *engine, struct claes_error *err)
{
    struct claes_device *device;
    if (engine->device != NULL)
        return CLAES_OK;
    if (claes_device_open(&engine->settings, &device, err) != CLAES_OK)
        return err->status;
    claes_slots_init(&engine->slots, device, engine->settings.chunk_size);
    engine->device = device;
    return CLAES_OK;
}

/* Between two steps: takes the driver's new signal handlers out, and lets an exit go on. */
static enum claes_status may_go_on(struct claes_engine *engine, struct claes_handlers *handlers,
                                   struct claes_error *err)
{
    claes_handlers_restore(handlers);
    claes_handlers_save(handlers);
    return claes_engine_has_hope(engine) ? CLAES_OK : claes_engine_refusal(engine, err);
}

static enum claes_status test(struct claes_engine *engine, const struct claes_algorithm *algorithm,
                              struct claes_handlers *handlers, struct claes_error *err)
{
    if (open_device(engine, err) != CLAES_OK || may_go_on(engine, handlers, err) != CLAES_OK ||
        claes_device_build(engine->device, algorithm, err) != CLAES_OK ||
        may_go_on(engine, handlers, err) != CLAES_OK ||
        claes_test_device(&engine->slots, algorithm, engine->routines[algorithm->id], err) !=
            CLAES_OK ||
        may_go_on(engine, handlers, err) != CLAES_OK)
        return err->status;
    claes_device_keep(engine->device, algorithm);

    const struct claes_device_info *info = claes_device_info(engine->device);
    if (!atomic_exchange(&engine->ran, true))
        claes_log(engine->settings.log, CLAES_LOG_INFO, "device %u:%u, %s", info->platform,
                  info->device, info->name);
    engine->tested[algorithm->id] = true;
    return CLAES_OK;
}

static enum claes_status rate(struct claes_engine *engine, const struct claes_cipher *cipher,
                              bool afresh, struct claes_error *err)
{
    struct claes_rates rates;
    if (!afresh && engine->rated[cipher->id])
        return CLAES_OK;
    if (claes_calibrate(engine, cipher, afresh, &rates, err) != CLAES_OK)
        return err->status;
    pthread_mutex_lock(&engine->lock);
    engine->rates[cipher->id] = engine->calibrated[cipher->id] = rates;
    engine->rated[cipher->id] = true;
    pthread_mutex_unlock(&engine->lock);
    return CLAES_OK;
}

static enum claes_status perform(struct claes_engine *engine, unsigned chore,
                                 struct claes_handlers *handlers, struct claes_error *err)
{
    if (chore == CLAES_CHORE_PIN)
        return claes_memory_pin_wanted(engine->device, err);
    if (chore >= CLAES_CHORE_RATE)
        return rate(engine, &claes_ciphers[chore - CLAES_CHORE_RATE], false, err);
    if (chore >= CLAES_CHORE_MEASURE)
        return rate(engine, &claes_ciphers[chore - CLAES_CHORE_MEASURE], true, err);

    const struct claes_algorithm *algorithm = &claes_algorithms[chore - CLAES_CHORE_TEST];
    if (engine->tested[algorithm->id])
        return CLAES_OK;
    struct claes_exit_watch watch;
    claes_gate_begin_watch(&watch);
    enum claes_status status = test(engine, algorithm, handlers, err);
    claes_gate_end_watch(&watch);
    return status;
}

static void do_chore(struct claes_engine *engine, unsigned chore)
{
    if (engine->dropped || !claes_gate_enter())
        return;
    struct claes_handlers handlers;
    struct claes_error err;
    claes_handlers_save(&handlers);
    if (perform(engine, chore, &handlers, &err) != CLAES_OK && claes_gate_open()) {
        bool no_gpu =
            err.status == CLAES_E_NO_DEVICE && engine->settings.device.kind == CLAES_DEVICE_AUTO;
        claes_engine_drop_device(engine, &err, no_gpu ? CLAES_LOG_INFO : CLAES_LOG_ERROR);
    }
    claes_handlers_restore(&handlers);
    claes_gate_leave();
}

static void *work(void *argument)
{
    struct claes_engine *engine = argument;
    struct claes_steward *steward = &engine->steward;
    claes_adopt_thread("claes-steward");
    pthread_mutex_lock(&steward->lock);
    while (steward->waiting != 0) {
        unsigned chore = (unsigned)__builtin_ctzll(steward->waiting);
        steward->current = claes_chore(chore, 0);
        steward->waiting &= ~steward->current;
        pthread_mutex_unlock(&steward->lock);
        do_chore(engine, chore);
        pthread_mutex_lock(&steward->lock);
        steward->current = 0;
        pthread_cond_broadcast(&steward->done);
    }
    steward->working = false;
    pthread_mutex_unlock(&steward->lock);
    return NULL;
}

static void join(struct claes_steward *steward)
{
    if (steward->joinable)
        pthread_join(steward->thread, NULL);
    steward->joinable = false;
}

void claes_steward_ask(struct claes_engine *engine, claes_chores chores)
{
    struct claes_steward *steward = &engine->steward;
    if (chores == 0 || !claes_engine_has_hope(engine))
        return;
    claes_gate_claim();
    claes_gate_watch_thread();

    pthread_mutex_lock(&steward->lock);
    steward->waiting |= chores;
    if (!steward->working) {
        join(steward);
        steward->working = steward->joinable = claes_start_thread(&steward->thread, work, engine);
    }
    bool working = steward->working;
    if (!working)
        steward->waiting = 0;
    pthread_mutex_unlock(&steward->lock);

    /* The caller does not start the driver itself: some abort where they cannot make threads. */
    if (!working) {
        struct claes_error err;
        err.status = claes_fail(&err, CLAES_E_DEVICE, "cannot create a thread to run the device");
        claes_engine_drop_device(engine, &err, CLAES_LOG_ERROR);
    }
}

void claes_steward_wait(struct claes_engine *engine, claes_chores chores)
{
    struct claes_steward *steward = &engine->steward;
    if (chores == 0)
        return;
    unsigned patience = TIMEOUTS_PER_CHORE * engine->settings.device_timeout + GRACE_SECONDS;
    pthread_mutex_lock(&steward->lock);
    while (!steward->stuck && ((steward->waiting | steward->current) & chores) != 0) {
        struct timespec deadline;
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += patience;
        steward->stuck |= pthread_cond_timedwait(&steward->done, &steward->lock, &deadline) != 0;
    }
    bool stuck = steward->stuck;
    pthread_mutex_unlock(&steward->lock);

    if (stuck) {
        struct claes_error err;
        err.status = claes_fail(&err, CLAES_E_DEVICE, "the OpenCL driver has not answered for %u s",
                                patience);
        claes_engine_drop_device(engine, &err, CLAES_LOG_ERROR);
    }
}

bool claes_steward_stop(struct claes_engine *engine)
{
    struct claes_steward *steward = &engine->steward;
    if (claes_gate_left_behind())
        return false;
    claes_steward_wait(engine, ~(claes_chores)0);
    if (steward->stuck)
        return false;
    join(steward);
    return true;
}
