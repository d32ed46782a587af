#include "engine_core/schedule/free_cores.h"

#include "engine_core/base/util.h"

#include <math.h>

/* Two or three of the scheduler's time slices, within which crowding shows. */
static const double step_seconds = 8e-3;

/* A failed probe costs about one slice of one CPU, so the fewer are in use the rarer probes get. */
static const double longest_pause_seconds = 0.5;

unsigned claes_free_cores(const struct claes_free_cores *cores, unsigned most, double now)
{
    double probe_at = cores->probe_at;
    double steps = (now - probe_at) / step_seconds;
    if (probe_at == 0 || steps > 8)
        return most;
    return (unsigned)claes_min(cores->workers + (steps < 0 ? 0 : 1U << (unsigned)steps), most);
}

void claes_free_cores_crowded(struct claes_free_cores *cores, unsigned awake, double now)
{
    unsigned workers = claes_free_cores(cores, awake, now);
    workers -= workers > 0;
    double probed = now - cores->probe_at;
    cores->workers = workers;
    cores->signs++;
    if (probed < 0)
        return;
    double pause = probed < 3 * step_seconds ? 2 * cores->pause_seconds : 0;
    pause = fmax(step_seconds, fmin(pause, longest_pause_seconds / (2 * workers + 1)));
    cores->pause_seconds = pause;
    cores->probe_at = now + pause;
}
