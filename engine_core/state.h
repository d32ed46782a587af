/* The inside of an engine, for the files of this folder. */
#ifndef CLAES_STATE_H
#define CLAES_STATE_H

#include "engine_core/device/slots.h"
#include "engine_core/schedule/pool.h"
#include "engine_core/steward.h"

struct claes_engine {
    struct claes_settings settings;
    size_t threshold; /* Smaller updates are inline. */
    const struct claes_routine *routines[CLAES_ALGORITHMS];
    struct claes_engine *next; /* In the process's list. */

    /* The steward sets `device` once, after `slots`, and `tested` after that. */
    struct claes_device *_Atomic device;
    struct claes_slots slots;
    atomic_bool tested[CLAES_ALGORITHMS];
    atomic_bool ran;     /* A self-test has passed. */
    atomic_bool dropped; /* For good, with `why_dropped` written before. */
    struct claes_error why_dropped;

    pthread_mutex_t lock; /* For dropping, and for `rates`. */
    atomic_bool rated[CLAES_CIPHERS];
    struct claes_rates rates[CLAES_CIPHERS], calibrated[CLAES_CIPHERS];
    _Atomic uint64_t
        offloadable_nanoseconds; /* What the host has spent that a device might save. */

    struct claes_steward steward;
    struct claes_pool pool;
    _Atomic uint64_t device_bytes, host_bytes, device_errors;
    bool counters_logged;
};

/* Whether the device runs, or might yet. */
bool claes_engine_has_hope(const struct claes_engine *engine);

/* Whether the device can take this algorithm's work now. */
bool claes_engine_device_ready(const struct claes_engine *engine,
                               const struct claes_algorithm *algorithm);

/* Fills `err` with why it cannot. */
CLAES_CHECKED enum claes_status claes_engine_refusal(const struct claes_engine *engine,
                                                     struct claes_error *err);

/* Stops using the device. The first time, that is logged at `level`, and counted if an error. */
void claes_engine_drop_device(struct claes_engine *engine, const struct claes_error *why,
                              enum claes_log_level level);

/* Notes host time spent on work that a device might take. Once that has cost about as much as
 * starting one, the device starts in the background. */
void claes_engine_note_cost(struct claes_engine *engine, const struct claes_cipher *cipher,
                            double seconds);

/* Sets that going now. */
void claes_engine_start_soon(struct claes_engine *engine, const struct claes_cipher *cipher,
                             enum claes_readiness readiness);

#endif
