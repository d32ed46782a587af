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

void claes_trial_add(struct claes_trial *trial, double seconds, double on_host, double now)
{
    double lost = trial->lost_seconds + seconds - margin * on_host;
    if (++trial->updates >= UPDATES) {
        trial->paused_until = now + fmin(penalty * lost, longest_pause_seconds);
        trial->updates = 0;
        lost = 0;
    }
    trial->lost_seconds = lost;
}
