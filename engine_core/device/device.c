#include "engine_core/device/device.h"

#include "engine_core/base/log.h"
#include "engine_core/device/device_test.h"
#include "engine_core/device/memory.h"
#include "engine_core/process/gate.h"
#include "engine_core/process/signals.h"

#include <math.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

/* Generations that could not be released, as they hung or the gate was shut. The list is only for
 * leak checkers to find them. */
static struct claes_generation *_Atomic unreleased;

static const struct claes_error hang = {CLAES_E_DEVICE, "the device has hung"};

/* Tasks include the driver's start and its compiler, so they get a minute beyond six timeouts. */
static unsigned task_seconds(const struct claes_device *device)
{
    return 6 * device->settings->device_timeout + 60;
}

static bool due(const struct claes_device *device)
{
    enum claes_device_state state = device->state;
    return state == CLAES_COLD || (state == CLAES_RESTING && claes_now() >= device->retry_at);
}

bool claes_device_usable(const struct claes_device *device)
{
    enum claes_device_state state = device->state;
    return claes_gate_open() && (state == CLAES_READY || state == CLAES_STARTING || due(device));
}

bool claes_device_failed(const struct claes_device *device)
{
    return device->failures > 0 && device->state != CLAES_READY;
}

bool claes_device_hung(const struct claes_device *device)
{
    return device->state == CLAES_HUNG_FOR_GOOD;
}

bool claes_generation_sound(const struct claes_generation *generation)
{
    return !generation->ended && claes_gate_open();
}

static void log_end(const struct claes_settings *settings, enum claes_log_level level,
                    const struct claes_error *why, double rest_seconds)
{
    char until[48] = "from now on";
    if (isfinite(rest_seconds))
        snprintf(until, sizeof until, "until a new start in %.0f s", rest_seconds);
    bool calls_fail = settings->fail_on_device_error && settings->route == CLAES_ROUTE_DEVICE;
    const char *effect =
        calls_fail ? "large updates and long CTR streams will fail" : "the host does the work";
    if (settings->device.kind == CLAES_DEVICE_CONTEXT || settings->device.kind == CLAES_DEVICE_UUID)
        effect = "unsealing into its buffers will fail";
    claes_log(settings->log, level, "%s; %s %s", why->text, effect, until);
}

/* The one way out of the starting and ready states, into `state`. `generation` is the one that has
 * failed, or NULL for whichever is current. Returns the device's share in it, to be released. */
static struct claes_generation *leave_service(struct claes_device *device,
                                              const struct claes_generation *generation,
                                              enum claes_device_state state,
                                              const struct claes_error *why,
                                              enum claes_log_level level)
{
    struct claes_generation *ended = NULL;
    double rest_seconds = INFINITY;
    pthread_mutex_lock(&device->lock);
    bool first = (generation == NULL || generation == device->current) &&
                 device->state != CLAES_HUNG_FOR_GOOD && device->state != CLAES_ABSENT;
    if (first) {
        if (state == CLAES_RESTING && device->settings->device_retry != 0)
            rest_seconds = device->rest_seconds;
        device->rest_seconds = fmin(2 * device->rest_seconds, CLAES_LONGEST_RETRY);
        device->retry_at = claes_now() + rest_seconds;
        device->why = *why;
        device->failures += level == CLAES_LOG_ERROR;
        ended = device->current;
        device->current = NULL;
    }
    if (first || (state == CLAES_HUNG_FOR_GOOD && device->state == CLAES_RESTING))
        device->state = state;
    if (ended != NULL)
        ended->ended = true;
    pthread_mutex_unlock(&device->lock);

    if (ended != NULL && !claes_gate_inherited()) {
        claes_slots_close(&ended->slots);
        claes_memory_disown(ended->context);
    }
    if (first)
        log_end(device->settings, level, why, rest_seconds);
    return ended;
}

bool claes_generation_acquire(struct claes_generation *generation)
{
    unsigned users = generation->users;
    while (users > 0 && !atomic_compare_exchange_weak(&generation->users, &users, users + 1))
        continue;
    return users > 0;
}

void claes_generation_forget(struct claes_generation *generation)
{
    if (generation != NULL && --generation->references == 0)
        OPENSSL_free(generation);
}

void claes_generation_release(struct claes_generation *generation)
{
    if (generation == NULL || --generation->users > 0)
        return;
    if (!claes_gate_inherited())
        claes_slots_wipe_all(&generation->slots);
    if (claes_gate_open()) {
        claes_memory_unpin_all(generation->context);
        claes_kept_unpin_all(generation->context);
        claes_slots_release(&generation->slots);
        if (claes_cl_close(generation->context)) {
            claes_generation_forget(generation);
            return;
        }
    }
    if (claes_cl_hung(generation->context))
        (void)leave_service(generation->device, generation, CLAES_HUNG_FOR_GOOD, &hang,
                            CLAES_LOG_ERROR);
    generation->next_unreleased = atomic_exchange(&unreleased, generation);
}

static void fail(struct claes_device *device, const struct claes_generation *generation,
                 const struct claes_error *why)
{
    if (!claes_gate_open())
        return;
    enum claes_device_state state = CLAES_RESTING;
    enum claes_log_level level = CLAES_LOG_ERROR;
    if (generation != NULL && claes_cl_hung(generation->context))
        state = CLAES_HUNG_FOR_GOOD;
    /* The loader lists its drivers once, so another search would find no more. */
    if (why->status == CLAES_E_NO_DEVICE && !device->named) {
        state = CLAES_ABSENT;
        if (device->settings->device.kind == CLAES_DEVICE_AUTO)
            level = CLAES_LOG_INFO;
    }
    /* The process's limits have kept the driver out, which is no error. */
    if (why->status == CLAES_E_SHORTAGE && generation == NULL)
        level = CLAES_LOG_INFO;
    claes_generation_release(leave_service(device, generation, state, why, level));
}

void claes_generation_report(struct claes_generation *generation, const struct claes_error *why)
{
    if (why->status == CLAES_E_SHORTAGE)
        claes_log(generation->device->settings->log, CLAES_LOG_DEBUG, "%s", why->text);
    else
        fail(generation->device, generation, why);
}

struct claes_generation *claes_device_acquire(struct claes_device *device,
                                              const struct claes_algorithm *algorithm)
{
    if (device->state != CLAES_READY || !claes_gate_open())
        return NULL;
    pthread_mutex_lock(&device->lock);
    struct claes_generation *generation = device->state == CLAES_READY ? device->current : NULL;
    if (generation != NULL && algorithm != NULL && !generation->tested[algorithm->id])
        generation = NULL;
    if (generation != NULL)
        generation->users++;
    pthread_mutex_unlock(&device->lock);
    if (generation == NULL || !claes_cl_hung(generation->context))
        return generation;

    /* A release that has timed out had nobody to report to. */
    fail(device, generation, &hang);
    claes_generation_release(generation);
    return NULL;
}

enum claes_status claes_device_refusal(struct claes_device *device, struct claes_error *err)
{
    pthread_mutex_lock(&device->lock);
    bool in_service = device->state <= CLAES_READY;
    *err = device->why;
    pthread_mutex_unlock(&device->lock);
    return err->status == CLAES_OK || (in_service && !claes_gate_open()) ? claes_gate_refusal(err)
                                                                         : err->status;
}

/* Takes a cold or rested device to the starting state, with a generation to be released. */
static struct claes_generation *begin_generation(struct claes_device *device)
{
    pthread_mutex_lock(&device->lock);
    bool begins = due(device);
    if (begins)
        device->state = CLAES_STARTING;
    pthread_mutex_unlock(&device->lock);
    if (!begins)
        return NULL;

    struct claes_error err;
    struct claes_generation *generation = OPENSSL_zalloc(sizeof *generation);
    if (generation == NULL)
        err.status = claes_fail(&err, CLAES_E_MEMORY, "out of memory for the device");
    if (generation == NULL ||
        claes_cl_open(device->settings, &generation->context, &err) != CLAES_OK) {
        OPENSSL_free(generation);
        fail(device, NULL, &err);
        return NULL;
    }
    generation->device = device;
    generation->references = 1;
    generation->why_no_pins = claes_kept_test(device->settings, claes_cl_info(generation->context));
    claes_slots_init(&generation->slots, generation->context, device->settings->chunk_size);

    pthread_mutex_lock(&device->lock);
    generation->ended = device->state != CLAES_STARTING;
    generation->users = generation->ended ? 1 : 2;
    if (!generation->ended)
        device->current = generation;
    pthread_mutex_unlock(&device->lock);
    return generation;
}

static void become_ready(struct claes_generation *generation,
                         const struct claes_algorithm *algorithm)
{
    struct claes_device *device = generation->device;
    const struct claes_device_info *info = claes_cl_info(generation->context);
    pthread_mutex_lock(&device->lock);
    generation->tested[algorithm->id] = true;
    bool started = device->current == generation && device->state == CLAES_STARTING;
    if (started) {
        device->state = CLAES_READY;
        device->rest_seconds = device->settings->device_retry;
    }
    if (started && !device->named) {
        memcpy(device->name, info->name, sizeof device->name);
        device->named = true;
    }
    pthread_mutex_unlock(&device->lock);
    if (started)
        claes_log(device->settings->log, CLAES_LOG_INFO, "device %u:%u, %s", info->platform,
                  info->device, info->name);
}

/* Between two steps of a start: takes the driver's new signal handlers out, and lets an exit or an
 * unload go on. */
static bool may_go_on(const struct claes_generation *generation, struct claes_handlers *handlers)
{
    claes_handlers_restore(handlers);
    claes_handlers_save(handlers);
    return claes_generation_sound(generation);
}

static void build_and_test(struct claes_generation *generation,
                           const struct claes_algorithm *algorithm, struct claes_handlers *handlers)
{
    struct claes_device *device = generation->device;
    struct claes_error err = {.status = CLAES_OK};
    if (may_go_on(generation, handlers) &&
        claes_program_build(generation->context, algorithm, &device->compiling, &err) == CLAES_OK &&
        may_go_on(generation, handlers) &&
        claes_test_device(&generation->slots, algorithm, algorithm->routine(device->settings->host),
                          &err) == CLAES_OK &&
        may_go_on(generation, handlers)) {
        claes_program_keep(generation->context, algorithm);
        become_ready(generation, algorithm);
    } else if (err.status == CLAES_E_SHORTAGE && device->state == CLAES_READY) {
        pthread_mutex_lock(&device->lock);
        device->why = err;
        device->test_again_at = claes_now() + 1;
        pthread_mutex_unlock(&device->lock);
    } else if (err.status != CLAES_OK) {
        fail(device, generation, &err);
    }
}

static void run_start(struct claes_task *task)
{
    struct claes_device *device = task->object;
    const struct claes_algorithm *algorithm = &claes_algorithms[task - device->start_tasks];
    struct claes_generation *generation = claes_device_acquire(device, NULL);
    if (generation != NULL ? !generation->tested[algorithm->id] : due(device)) {
        struct claes_handlers handlers;
        struct claes_exit_watch watch;
        claes_handlers_save(&handlers);
        claes_gate_begin_watch(&watch);
        if (generation == NULL)
            generation = begin_generation(device);
        if (generation != NULL)
            build_and_test(generation, algorithm, &handlers);
        device->compiling = false;
        claes_gate_end_watch(&watch);
    }
    claes_generation_release(generation);
}

static void run_pin(struct claes_task *task)
{
    struct claes_generation *generation = claes_device_acquire(task->object, NULL);
    if (generation == NULL)
        return;
    struct claes_error err;
    if (claes_memory_pin_wanted(generation->context, &err) != CLAES_OK)
        claes_generation_report(generation, &err);
    if (generation->ended)
        claes_memory_disown(generation->context);
    claes_generation_release(generation);
}

/* Gives the device up if a task has been found stuck. */
static void check_tasks(struct claes_device *device, bool moving)
{
    if (moving)
        return;
    struct claes_error err;
    err.status = claes_fail(&err, CLAES_E_DEVICE, "the OpenCL driver has not answered for %u s",
                            task_seconds(device));
    claes_generation_release(
        leave_service(device, NULL, CLAES_HUNG_FOR_GOOD, &err, CLAES_LOG_ERROR));
}

void claes_device_submit(struct claes_device *device, struct claes_task *task, bool wait)
{
    if (!claes_device_usable(device))
        return;
    if (claes_tasks_submit(&device->tasks, task)) {
        check_tasks(device, wait ? claes_tasks_wait(&device->tasks, task, task_seconds(device))
                                 : claes_tasks_moving(&device->tasks, task_seconds(device)));
        return;
    }
    /* The caller does not start the driver itself: some abort where they cannot make threads. */
    struct claes_error err;
    err.status = claes_fail(&err, CLAES_E_DEVICE, "cannot create a thread to run the device");
    if (due(device)) {
        fail(device, NULL, &err);
        return;
    }
    pthread_mutex_lock(&device->lock);
    device->why = err;
    pthread_mutex_unlock(&device->lock);
}

void claes_device_start(struct claes_device *device, const struct claes_algorithm *algorithm,
                        bool wait)
{
    struct claes_generation *ready = claes_device_acquire(device, algorithm);
    if (ready == NULL && (wait || claes_now() >= device->test_again_at))
        claes_device_submit(device, &device->start_tasks[algorithm->id], wait);
    claes_generation_release(ready);
}

bool claes_device_start_compiles(struct claes_device *device,
                                 const struct claes_algorithm *algorithm)
{
    claes_device_start(device, algorithm, false);
    check_tasks(device, claes_tasks_wait_unless(&device->tasks, &device->start_tasks[algorithm->id],
                                                task_seconds(device), &device->compiling));
    return device->compiling;
}

void claes_device_pin(struct claes_device *device, bool wait)
{
    claes_device_submit(device, &device->pin_task, wait);
}

void claes_device_settle(struct claes_device *device)
{
    check_tasks(device, claes_tasks_wait(&device->tasks, NULL, task_seconds(device)));
}

void claes_device_init(struct claes_device *device, const struct claes_settings *settings)
{
    *device = (struct claes_device){.settings = settings,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .pin_task = {.run = run_pin, .object = device},
                                    .rest_seconds = settings->device_retry};
    claes_tasks_init(&device->tasks);
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++)
        device->start_tasks[i] = (struct claes_task){.run = run_start, .object = device};
    if (settings->route == CLAES_ROUTE_HOST || settings->device.kind == CLAES_DEVICE_NONE) {
        device->state = CLAES_ABSENT;
        device->why.status =
            claes_fail(&device->why, CLAES_E_NO_DEVICE, "the settings rule out a device (%s)",
                       settings->route == CLAES_ROUTE_HOST ? "route = host" : "device = none");
    }
}

bool claes_device_stop(struct claes_device *device)
{
    static const struct claes_error why = {CLAES_E_NO_DEVICE, "the provider is unloading"};
    claes_generation_release(leave_service(device, NULL, CLAES_ABSENT, &why, CLAES_LOG_OFF));
    return claes_tasks_stop(&device->tasks, task_seconds(device));
}

void claes_device_before_fork(struct claes_device *device)
{
    pthread_mutex_lock(&device->lock);
}

/* If the parent had begun to start the device, the gate keeps the child off it. */
void claes_device_after_fork(struct claes_device *device, bool in_child)
{
    if (in_child) {
        claes_tasks_init(&device->tasks);
        device->named = false;
    }
    pthread_mutex_unlock(&device->lock);
}

const char *claes_device_name(const struct claes_device *device)
{
    return device->named ? device->name : "";
}

uint64_t claes_device_failures(const struct claes_device *device)
{
    return device->failures;
}
