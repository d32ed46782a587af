/* The thread that makes a context's driver calls for transfers, slots and releases. Other threads
 * post commands to it and keep the time, so a driver call that blocks holds them no longer than a
 * device that hangs: for `device_timeout`. */
#ifndef CLAES_OPENCL_DRIVER_H
#define CLAES_OPENCL_DRIVER_H

#include "engine_core/base/clock.h"
#include "engine_core/base/status.h"

#include <pthread.h>
#include <stdbool.h>

enum claes_progress {
    CLAES_BUSY,
    CLAES_DONE,
    CLAES_FAILED, /* And nothing is running any more. */
    CLAES_HUNG,   /* Timed out: the command's memory may yet be read or written at any time. */
};

struct claes_command;

/* Runs on the driver thread, again and again until it returns true. */
typedef bool claes_step_fn(struct claes_command *command);

/* One thread at a time posts and polls a command. Once it has hung, it and its object stay in
 * memory for good. */
struct claes_command {
    claes_step_fn *step;
    void *object;
    /* Optional: the driver thread's last act for a command that has hung. */
    void (*clean_up)(struct claes_command *command);
    bool patient; /* While several run and all are, the driver thread naps between polls. */
    const char *_Atomic activity; /* For the message of a timeout: "an upload". */
    struct claes_error error;     /* Set by `step`. */

    /* The rest belongs to driver.c. */
    atomic_uint state;
    struct claes_command *next;
    double timeout, idle_from;
    struct claes_stopwatch waited;
    unsigned completions;
};

struct claes_driver {
    pthread_t thread;
    const char *device_name;
    unsigned timeout;
    struct claes_command *_Atomic inbox;
    atomic_uint asleep;
    atomic_uint completions;
    atomic_bool stopping;
    atomic_bool hung;   /* Some command has. */
    atomic_bool silent; /* The thread has not come back from the driver since then. */
};

CLAES_CHECKED enum claes_status claes_driver_start(struct claes_driver *driver,
                                                   const char *device_name, unsigned timeout,
                                                   struct claes_error *err);

/* Every command must have ended. */
void claes_driver_stop(struct claes_driver *driver);

/* Does not wait. `timeouts` multiplies `device_timeout`. With the gate shut, the command fails with
 * CLAES_E_NO_DEVICE. */
void claes_driver_post(struct claes_driver *driver, struct claes_command *command,
                       claes_step_fn *step, double timeouts);

/* Both fill `err` with CLAES_FAILED and CLAES_HUNG. */
CLAES_CHECKED enum claes_progress claes_driver_poll(struct claes_driver *driver,
                                                    struct claes_command *command,
                                                    struct claes_error *err);
CLAES_CHECKED enum claes_progress claes_driver_wait(struct claes_driver *driver,
                                                    struct claes_command *command,
                                                    struct claes_error *err);

/* Runs a step that releases `object`, and waits. False if the object has to stay: nothing of a hung
 * context is released, as that may wait for a transfer which may also still run. */
CLAES_CHECKED bool claes_driver_release(struct claes_driver *driver, struct claes_command *command,
                                        claes_step_fn *step, void *object);

/* One step of a polling loop that last saw progress at `since`: it spins if that was a moment ago,
 * and otherwise naps until the command ends. */
void claes_command_pause(struct claes_command *command, double since);

/* Gives up on the command, as if it had hung. False if it has ended. */
bool claes_driver_abandon(struct claes_driver *driver, struct claes_command *command);

bool claes_command_hung(const struct claes_command *command);

/* For a step: says that the command will now write its poster's memory, unless it has hung, which
 * gives false; or takes that back. */
CLAES_CHECKED bool claes_command_begin_writing(struct claes_command *command);
void claes_command_cancel_writing(struct claes_command *command);
bool claes_command_wrote(const struct claes_command *command);

#endif
