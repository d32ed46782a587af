/* How many workers find a CPU to themselves. Nothing tells a process that, so it is learnt as a
 * network's capacity is: each sign of crowding takes one worker away, and after a pause more are
 * tried, first one and then twice as many at each step. Any thread may call these; a race between
 * two loses no more than one sign or step. */
#ifndef CLAES_FREE_CORES_H
#define CLAES_FREE_CORES_H

#include <stdatomic.h>

/* Zeroed, it takes all CPUs to be free. */
struct claes_free_cores {
    atomic_uint workers;
    atomic_bool step_failed; /* And no update has ended since. */
    atomic_uint steps;       /* Since the last sign. */
    _Atomic double probe_at; /* The next step's time, or 0 while all CPUs are free. */
    _Atomic double pause_seconds;
};

unsigned claes_free_cores(const struct claes_free_cores *cores, unsigned most);

/* Takes a step if one is due. Called once for an update, so that however long updates are, each
 * step has been tried before the next. */
void claes_free_cores_probe(struct claes_free_cores *cores, double now);

/* One of `awake` workers has had to wait for a CPU. */
void claes_free_cores_crowded(struct claes_free_cores *cores, unsigned awake, double now);

/* An update has ended. If its step met crowding, the pause grows with its length, as that is what
 * the next try may cost. A first sign may be an accident, and keeps its short pause. */
void claes_free_cores_ran(struct claes_free_cores *cores, double seconds, double now);

#endif
