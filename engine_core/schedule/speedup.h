/* Whether workers, and the device, really speed up updates of one cipher and size. The planner's
 * model cannot know: data in the caller's cache may be slow to reach other cores, workers may come
 * late, and other processes may share the bus. Any thread may call these; a race between two loses
 * no more than one sample. */
#ifndef CLAES_SPEEDUP_H
#define CLAES_SPEEDUP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct claes_trial_period {
    _Atomic double paused_until, pause_seconds;
    /* Since the last verdict: what the updates took, and would have taken without the help. */
    _Atomic double seconds, seconds_without;
    atomic_uint updates;
};

/* Zeroed, it knows nothing. */
struct claes_speedup {
    _Atomic double alone_pace; /* Seconds a byte, on the calling thread alone. */
    _Atomic double alone_at;   /* When that was last seen. */
    struct claes_trial_period workers, device;
    /* What the last crowded update got out of its threads, and for how long that is expected. */
    atomic_uint threads_got;
    _Atomic double crowded_until, crowded_seconds;
};

static inline bool claes_workers_pay(const struct claes_speedup *speedup, double now)
{
    return now >= speedup->workers.paused_until;
}

static inline bool claes_device_pays(const struct claes_speedup *speedup, double now)
{
    return now >= speedup->device.paused_until;
}

/* How many of `threads` an update can count on. The pool hopes for all of them again within less
 * than the time of one long update. */
static inline unsigned claes_threads_expected(const struct claes_speedup *speedup, unsigned threads,
                                              double now)
{
    unsigned got = speedup->threads_got;
    return now < speedup->crowded_until && got < threads ? got : threads;
}

/* For an update whose `threads` met busy cores, and took `seconds` instead of `predicted`. */
void claes_speedup_crowded(struct claes_speedup *speedup, unsigned threads, double seconds,
                           double predicted, double now);

/* For an update that took `seconds` with the device, and was to take `on_host` without. If its host
 * lanes met busy cores it was `crowded`, and its slowness is not the device's. */
void claes_speedup_device(struct claes_speedup *speedup, double seconds, double on_host,
                          bool crowded, double now);

/* Both are for an update of `bytes` that took `seconds` and ended `now`. `caller_pace` is the
 * seconds a byte of the caller's own part. */
void claes_speedup_alone(struct claes_speedup *speedup, size_t bytes, double seconds, double now);
void claes_speedup_shared(struct claes_speedup *speedup, size_t bytes, double seconds,
                          double caller_pace, double now);

#endif
