#include "engine_core/schedule/speedup.h"

#include <math.h>

/* A verdict needs this much, since the first updates also start and wake the workers. */
enum { FEWEST_UPDATES = 8 };
static const double fewest_seconds = 2e-3;

static const double least_speedup = 1.1;
static const double first_pause_seconds = 4e-3;
static const double longest_pause_seconds = 1;

/* Beside workers the caller may be slower than alone, which flatters them. So now and then a few
 * updates run alone, if they are short. */
enum { SAMPLE_UPDATES = 6 };
static const double longest_sample_seconds = 1e-3;
static const double sample_every_seconds = 0.2;

void claes_speedup_alone(struct claes_speedup *speedup, size_t bytes, double seconds, double now)
{
    /* A slow update may have been preempted or met cold caches, but a fast one is no accident. */
    double pace = seconds / (double)bytes;
    double known = speedup->alone_pace;
    bool recent = now - speedup->alone_at < sample_every_seconds;
    atomic_store_explicit(&speedup->alone_pace, recent ? fmin(pace, 1.02 * known) : pace,
                          memory_order_relaxed);
    atomic_store_explicit(&speedup->alone_at, now, memory_order_relaxed);
}

void claes_speedup_shared(struct claes_speedup *speedup, size_t bytes, double seconds,
                          double caller_pace, double now)
{
    double known = speedup->alone_pace;
    double alone = (double)bytes * (known > 0 ? fmin(known, caller_pace) : caller_pace);
    double all_alone = speedup->alone_seconds + alone;
    double all_shared = speedup->shared_seconds + seconds;
    bool verdict = ++speedup->shared_updates >= FEWEST_UPDATES && all_shared >= fewest_seconds;
    atomic_store_explicit(&speedup->alone_seconds, verdict ? 0 : all_alone, memory_order_relaxed);
    atomic_store_explicit(&speedup->shared_seconds, verdict ? 0 : all_shared, memory_order_relaxed);
    if (!verdict)
        return;

    speedup->shared_updates = 0;
    if (all_alone < least_speedup * all_shared) {
        double pause =
            fmin(fmax(2 * speedup->pause_seconds, first_pause_seconds), longest_pause_seconds);
        speedup->pause_seconds = pause;
        speedup->alone_until = now + pause;
        return;
    }
    speedup->pause_seconds = speedup->pause_seconds / 2;
    if (now - speedup->alone_at > sample_every_seconds &&
        SAMPLE_UPDATES * alone < longest_sample_seconds)
        speedup->alone_until = now + SAMPLE_UPDATES * alone;
}
