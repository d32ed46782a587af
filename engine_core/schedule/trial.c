#include "engine_core/schedule/trial.h"

#include <math.h>

/* A verdict needs this many, since the first updates also make slots. */
enum { UPDATES = 8 };

/* The host's time is only predicted, so the device gets a margin. */
static const double margin = 1.3;

/* Each second lost pauses the device for this many, so that trials cost little. The longest pause
 * is shorter than the life of an idle pin. */
static const double penalty = 100;
static const double longest_pause_seconds = 4.5;

/* The host is timed over several of the scheduler's time slices. What that shows holds for as long
 * as the longest pause. */
static const double host_seconds = 50e-3;

static void add(struct claes_tally *tally, double seconds, double on_host)
{
    tally->seconds = tally->seconds + seconds;
    tally->on_host = tally->on_host + on_host;
}

/* Gives the time taken over the time predicted, and begins anew. */
static double close_tally(struct claes_tally *tally)
{
    return atomic_exchange(&tally->seconds, 0) / atomic_exchange(&tally->on_host, 0);
}

void claes_trial_add(struct claes_trial *trial, double seconds, double on_host, double now)
{
    add(&trial->device, seconds, on_host);
    if (++trial->updates < UPDATES)
        return;
    double allowed = now < trial->host_known_until ? fmax(margin, trial->host_slowness) : margin;
    double lost = trial->device.seconds - allowed * trial->device.on_host;
    trial->updates = 0;
    trial->device_slowness = close_tally(&trial->device);
    trial->paused_until = now + fmin(penalty * lost, longest_pause_seconds);
}

void claes_trial_add_host(struct claes_trial *trial, double seconds, double on_host, double now)
{
    add(&trial->host, seconds, on_host);
    if (trial->host.seconds < host_seconds)
        return;
    trial->host_slowness = close_tally(&trial->host);
    trial->host_known_until = now + longest_pause_seconds;
    if (trial->host_slowness >= trial->device_slowness)
        trial->paused_until = 0;
}
