/* Whether workers really speed up updates of one cipher and size. The planner's model cannot know:
 * data in the caller's cache may be slow to reach other cores, and workers may come late. Any
 * thread may call these; a race between two loses no more than one sample. */
#ifndef CLAES_SPEEDUP_H
#define CLAES_SPEEDUP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Zeroed, it knows nothing. */
struct claes_speedup {
    _Atomic double alone_pace; /* Seconds a byte, on the calling thread alone. */
    _Atomic double alone_at;   /* When that was last seen. */
    _Atomic double alone_until, pause_seconds;
    /* Since the last verdict: what shared updates took, and would have taken alone. */
    _Atomic double shared_seconds, alone_seconds;
    atomic_uint shared_updates;
};

static inline bool claes_workers_pay(const struct claes_speedup *speedup, double now)
{
    return now >= speedup->alone_until;
}

/* Both are for an update of `bytes` that took `seconds` and ended `now`. `caller_pace` is the
 * seconds a byte of the caller's own part. */
void claes_speedup_alone(struct claes_speedup *speedup, size_t bytes, double seconds, double now);
void claes_speedup_shared(struct claes_speedup *speedup, size_t bytes, double seconds,
                          double caller_pace, double now);

#endif
