#include "engine_core/schedule/speedup.h"

#include <math.h>

/* A verdict needs this much, since the first updates also start and wake the workers. */
enum { FEWEST_UPDATES = 8 };
static const double fewest_seconds = 2e-3;

static const double least_speedup = 1.1;
static const double first_pause_seconds = 4e-3;
static const double longest_pause_seconds = 1;

/* The host's time is only predicted, so the device gets a margin. A shared device can be far
 * slower, so its trials must be rare. */
static const double prediction_error = 1.3;
static const double device_penalty = 50;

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

/* Adds an update. True if that gives a verdict which keeps the help. Each second that the help has
 * lost pauses it for `penalty` more. */
static bool judge(struct claes_trial_period *period, double seconds, double without, double penalty,
                  double now)
{
    seconds += period->seconds;
    without += period->seconds_without;
    bool verdict = ++period->updates >= FEWEST_UPDATES && seconds >= fewest_seconds;
    atomic_store_explicit(&period->seconds, verdict ? 0 : seconds, memory_order_relaxed);
    atomic_store_explicit(&period->seconds_without, verdict ? 0 : without, memory_order_relaxed);
    if (!verdict)
        return false;

    period->updates = 0;
    if (seconds <= without) {
        period->pause_seconds = period->pause_seconds / 2;
        return true;
    }
    double pause =
        fmin(fmax(2 * period->pause_seconds, first_pause_seconds), longest_pause_seconds);
    period->pause_seconds = pause;
    period->paused_until =
        now + pause + fmin(penalty * (seconds - without), 4 * longest_pause_seconds);
    return false;
}

void claes_speedup_shared(struct claes_speedup *speedup, size_t bytes, double seconds,
                          double caller_pace, double now)
{
    double known = speedup->alone_pace;
    double alone = (double)bytes * (known > 0 ? fmin(known, caller_pace) : caller_pace);
    if (judge(&speedup->workers, seconds, alone / least_speedup, 0, now) &&
        now - speedup->alone_at > sample_every_seconds &&
        SAMPLE_UPDATES * alone < longest_sample_seconds)
        speedup->workers.paused_until = now + SAMPLE_UPDATES * alone;
}

void claes_speedup_crowded(struct claes_speedup *speedup, unsigned threads, double seconds,
                           double predicted, double now)
{
    if (seconds < 2 * predicted)
        return;
    /* Once may be an accident. Each time in a row is believed for longer. */
    bool again = now - seconds < speedup->crowded_until + speedup->crowded_seconds;
    double length = fmin(again ? 4 * speedup->crowded_seconds : seconds, longest_pause_seconds);
    speedup->threads_got = (unsigned)fmax(1, threads * predicted / seconds);
    speedup->crowded_seconds = length;
    speedup->crowded_until = now + length;
}

void claes_speedup_device(struct claes_speedup *speedup, double seconds, double on_host,
                          bool crowded, double now)
{
    if (!crowded)
        (void)judge(&speedup->device, seconds, on_host * prediction_error, device_penalty, now);
}
