/* Whether a plan with the device beats a simpler one, its rival. Rates cannot tell: other processes
 * may share the bus or the CPUs, and a large cache may hold a program's buffers. Any thread may
 * call these; a race between two spoils no more than one verdict. */
#ifndef CLAES_TRIAL_H
#define CLAES_TRIAL_H

#include <stdatomic.h>
#include <stdbool.h>

/* What some updates took, and what the rival was predicted to take for them. */
struct claes_tally {
    _Atomic double seconds, predicted;
};

/* Zeroed, it trusts the plan. */
struct claes_trial {
    _Atomic double paused_until, rival_known_until;
    struct claes_tally plan, rival;
    _Atomic double rival_slowness; /* Of its last tally: taken over predicted. */
    struct claes_tally judged;     /* The plan's last. */
    _Atomic double judged_at;
    atomic_uint updates;
    atomic_bool begun;
};

struct claes_terms {
    /* The rival gets a turn only if the plan takes this many times its prediction. */
    double margin;
    /* It is not timed for so long, and a pause must repay that. */
    double warming_seconds;
};

static inline bool claes_trial_paused(const struct claes_trial *trial, double now)
{
    return now < trial->paused_until;
}

/* For an update that took `seconds` by the plan, where the rival was `predicted` to take so long.
 */
void claes_trial_add(struct claes_trial *trial, struct claes_terms terms, double seconds,
                     double predicted, double now);

/* For one that the rival did during a pause. The less it gains, the sooner the pause ends. */
void claes_trial_add_rival(struct claes_trial *trial, struct claes_terms terms, double seconds,
                           double predicted, double now);

#endif
