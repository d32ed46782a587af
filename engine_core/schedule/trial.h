/* Whether the device keeps up with one host thread, which rates cannot tell: other processes may
 * share the bus. Any thread may call these; a race between two loses no more than one sample. */
#ifndef CLAES_TRIAL_H
#define CLAES_TRIAL_H

#include <stdatomic.h>
#include <stdbool.h>

/* Zeroed, it trusts the device. */
struct claes_trial {
    _Atomic double paused_until;
    _Atomic double lost_seconds; /* Since the last verdict. A gain is negative. */
    atomic_uint updates;
};

static inline bool claes_trial_paused(const struct claes_trial *trial, double now)
{
    return now < trial->paused_until;
}

/* For an update that took `seconds` with the device, and was to take `on_host` without. */
void claes_trial_add(struct claes_trial *trial, double seconds, double on_host, double now);

#endif
