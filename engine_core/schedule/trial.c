#include "engine_core/schedule/trial.h"

#include <math.h>

/* A verdict needs this many. The very first update also makes slots, and does not count. */
enum { UPDATES = 8 };

/* Each second lost pauses the plan for this many, so that trials cost little. The longest pause
 * is shorter than the life of an idle pin. */
static const double penalty = 100, warmings_in_a_pause = 12.5;
static const double longest_pause_seconds = 4.5;

/* The rival is timed over several of the scheduler's time slices. What that shows holds for as long
 * as the longest pause. */
static const double rival_seconds = 50e-3;

static void add(struct claes_tally *tally, double seconds, double predicted)
{
    tally->seconds = tally->seconds + seconds;
    tally->predicted = tally->predicted + predicted;
}

/* For a rival that takes `slowness` times as long as predicted. */
static double end_of_pause(const struct claes_trial *trial, struct claes_terms terms,
                           double slowness)
{
    double lost = trial->judged.seconds - slowness * trial->judged.predicted;
    double pause = lost > 0 ? fmax(penalty * lost, warmings_in_a_pause * terms.warming_seconds) : 0;
    return trial->judged_at + fmin(pause, longest_pause_seconds);
}

void claes_trial_add(struct claes_trial *trial, struct claes_terms terms, double seconds,
                     double predicted, double now)
{
    if (!atomic_exchange(&trial->begun, true))
        return;
    add(&trial->plan, seconds, predicted);
    if (++trial->updates < UPDATES)
        return;
    trial->updates = 0;
    trial->judged.seconds = atomic_exchange(&trial->plan.seconds, 0);
    trial->judged.predicted = atomic_exchange(&trial->plan.predicted, 0);
    trial->judged_at = now;
    double slowness = now < trial->rival_known_until ? trial->rival_slowness : 0;
    trial->paused_until = end_of_pause(trial, terms, fmax(terms.margin, slowness));
}

void claes_trial_add_rival(struct claes_trial *trial, struct claes_terms terms, double seconds,
                           double predicted, double now)
{
    if (now < trial->judged_at + terms.warming_seconds)
        return;
    add(&trial->rival, seconds, predicted);
    if (trial->rival.seconds < rival_seconds)
        return;
    trial->rival_slowness =
        atomic_exchange(&trial->rival.seconds, 0) / atomic_exchange(&trial->rival.predicted, 0);
    trial->rival_known_until = now + longest_pause_seconds;
    trial->paused_until =
        fmin(trial->paused_until, end_of_pause(trial, terms, trial->rival_slowness));
}
