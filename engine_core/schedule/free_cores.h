/* How many workers find a CPU to themselves. Nothing tells a process that, so it is learnt as a
 * network's capacity is: each sign of crowding takes one worker away, and after a pause more are
 * tried, first one and then twice as many at each step. Any thread may call these; a race between
 * two loses no more than one sign. */
#ifndef CLAES_FREE_CORES_H
#define CLAES_FREE_CORES_H

#include <stdatomic.h>

/* Zeroed, it takes all CPUs to be free. */
struct claes_free_cores {
    atomic_uint workers; /* Until `probe_at`. */
    _Atomic double probe_at, pause_seconds;
    atomic_uint signs; /* Of crowding, so far. */
};

unsigned claes_free_cores(const struct claes_free_cores *cores, unsigned most, double now);

/* One of `awake` workers has had to wait for a CPU. */
void claes_free_cores_crowded(struct claes_free_cores *cores, unsigned awake, double now);

#endif
