/* Whether the device keeps up with one host thread, which rates cannot tell: other processes may
 * share the bus, or the CPUs. Any thread may call these; a race between two spoils no more than one
 * verdict. */
#ifndef CLAES_TRIAL_H
#define CLAES_TRIAL_H

#include <stdatomic.h>
#include <stdbool.h>

/* What some updates took, and what one host thread was predicted to take for them. */
struct claes_tally {
    _Atomic double seconds, on_host;
};

/* Zeroed, it trusts the device. */
struct claes_trial {
    _Atomic double paused_until, host_known_until;
    struct claes_tally device, host;
    _Atomic double device_slowness, host_slowness; /* Of the last tallies: taken over predicted. */
    atomic_uint updates;
};

static inline bool claes_trial_paused(const struct claes_trial *trial, double now)
{
    return now < trial->paused_until;
}

/* For an update that took `seconds` with the device, and was to take `on_host` without. */
void claes_trial_add(struct claes_trial *trial, double seconds, double on_host, double now);

/* For one that a single host thread did during a pause. If that is no faster, the pause ends. */
void claes_trial_add_host(struct claes_trial *trial, double seconds, double on_host, double now);

#endif
