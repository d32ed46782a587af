/* A device, and its one state machine.
 *
 *     cold -> starting -> ready -> resting -> starting ...
 *                 \----------\-------> hung, or absent
 *
 * Each start makes a new generation: a context with its slots. A failure ends the generation, and
 * its last user wipes and releases it, whatever leases lie idle. A shortage is no failure, except
 * in a start. */
#ifndef CLAES_DEVICE_H
#define CLAES_DEVICE_H

#include "engine_core/device/slots.h"
#include "engine_core/process/tasks.h"

enum claes_device_state {
    CLAES_COLD,
    CLAES_STARTING,
    CLAES_READY,
    CLAES_RESTING, /* It has failed, and may be started again from `retry_at`. */
    CLAES_HUNG_FOR_GOOD,
    CLAES_ABSENT, /* None matches, the settings rule it out, or the provider is unloading. */
};

struct claes_generation {
    struct claes_device *device;
    struct claes_cl_context *context;
    struct claes_slots slots;
    atomic_uint users;      /* Of the context and slots. The device is one, until the end. */
    atomic_uint references; /* To this struct: each lease, and the users together. */
    atomic_bool tested[CLAES_ALGORITHMS];
    const char *why_no_pins; /* Or NULL, if it can keep them. Set before it is ready. */
    atomic_bool ended;
    struct claes_generation *next_unreleased;
};

/* Only device.c uses its fields, but for the first. */
struct claes_device {
    atomic_bool compiling; /* A start has found no program in the cache, and has not yet ended. */
    const struct claes_settings *settings;
    struct claes_tasks tasks;
    struct claes_task start_tasks[CLAES_ALGORITHMS], pin_task;

    pthread_mutex_t lock; /* For changes to the rest. */
    _Atomic enum claes_device_state state;
    struct claes_generation *current; /* While starting and ready. */
    _Atomic double retry_at;
    double rest_seconds;
    _Atomic double test_again_at; /* After a shortage in a further algorithm's self-test. */
    struct claes_error why;       /* Of the last failure. */
    _Atomic uint64_t failures;
    char name[CLAES_NAME_BYTES];
    atomic_bool named;
};

/* Loads no driver. `settings` must outlive the device. */
void claes_device_init(struct claes_device *device, const struct claes_settings *settings);

/* False if the device must stay in memory, as a task is stuck in the driver. */
CLAES_CHECKED bool claes_device_stop(struct claes_device *device);

void claes_device_before_fork(struct claes_device *device);
void claes_device_after_fork(struct claes_device *device, bool in_child);

/* Whether the device is ready, or would be started now if asked. Takes no lock. */
bool claes_device_usable(const struct claes_device *device);

/* Whether it is out of service after a failure, or being started again. */
bool claes_device_failed(const struct claes_device *device);

bool claes_device_hung(const struct claes_device *device);

/* Starts a usable device in the background if need be, and builds and tests the algorithm's
 * kernels.
 */
void claes_device_start(struct claes_device *device, const struct claes_algorithm *algorithm,
                        bool wait);

/* The same, and waits; but only until it turns out that the kernels must be compiled. True if so.
 */
bool claes_device_start_compiles(struct claes_device *device,
                                 const struct claes_algorithm *algorithm);

/* Pins, in the background, the claes.h memory that claes_memory_hold has found pinnable. */
void claes_device_pin(struct claes_device *device, bool wait);

/* Runs another task on the device's background thread, if the device is usable. */
void claes_device_submit(struct claes_device *device, struct claes_task *task, bool wait);

/* Waits until no task is left. */
void claes_device_settle(struct claes_device *device);

/* The generation that is ready for `algorithm` (for NULL, any), to be released; or NULL. */
struct claes_generation *claes_device_acquire(struct claes_device *device,
                                              const struct claes_algorithm *algorithm);

/* Fills `err` with why there is none. */
CLAES_CHECKED enum claes_status claes_device_refusal(struct claes_device *device,
                                                     struct claes_error *err);

/* Empty until the device has been ready. */
const char *claes_device_name(const struct claes_device *device);
uint64_t claes_device_failures(const struct claes_device *device);

/* For the holder of a lease, before it touches the context or slots. False once they are gone. */
CLAES_CHECKED bool claes_generation_acquire(struct claes_generation *generation);

/* Both take NULL. The second drops a reference. */
void claes_generation_forget(struct claes_generation *generation);
void claes_generation_release(struct claes_generation *generation);

/* Whether it still takes work. */
bool claes_generation_sound(const struct claes_generation *generation);

/* Ends the generation, unless `why` is a shortage or the gate's refusal. Its first failure is
 * logged and counted. */
void claes_generation_report(struct claes_generation *generation, const struct claes_error *why);

#endif
