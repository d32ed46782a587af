#include "engine_core/schedule/free_cores.h"

#include "engine_core/base/util.h"

#include <math.h>

/* Two or three of the scheduler's time slices, within which crowding shows. */
static const double step_seconds = 8e-3;

/* A failed probe costs about one slice of one CPU, so the fewer are in use the rarer probes get. */
static const double longest_pause_seconds = 0.5;

/* With no free CPU, the pause lasts this many crowded updates, up to `memory_seconds`. */
enum { UPDATES_IN_A_PAUSE = 32 };

/* After this many steps without a sign, or this long without an update, all CPUs count as free. */
enum { MOST_STEPS = 8 };
static const double memory_seconds = 1;

unsigned claes_free_cores(const struct claes_free_cores *cores, unsigned most)
{
    return cores->probe_at == 0 ? most : (unsigned)claes_min(cores->workers, most);
}

void claes_free_cores_probe(struct claes_free_cores *cores, double now)
{
    double due = cores->probe_at;
    if (due == 0 || now < due)
        return;
    unsigned steps = cores->steps++;
    if (steps >= MOST_STEPS || now > due + memory_seconds) {
        cores->probe_at = cores->pause_seconds = 0;
        return;
    }
    cores->workers += steps == 0 ? 1 : 1U << (steps - 1);
    cores->probe_at = now + step_seconds;
}

void claes_free_cores_crowded(struct claes_free_cores *cores, unsigned awake, double now)
{
    unsigned workers = claes_free_cores(cores, awake);
    workers -= workers > 0;
    cores->workers = workers;
    unsigned steps = atomic_exchange(&cores->steps, 0);
    if (steps == 0 && cores->probe_at != 0)
        return; /* The pause has begun. */
    cores->step_failed = cores->probe_at != 0;
    double pause = steps <= 3 ? 2 * cores->pause_seconds : 0;
    pause = fmax(step_seconds, fmin(pause, longest_pause_seconds / (2 * workers + 1)));
    cores->pause_seconds = pause;
    cores->probe_at = now + pause;
}

void claes_free_cores_ran(struct claes_free_cores *cores, double seconds, double now)
{
    if (!cores->step_failed)
        return;
    cores->step_failed = false;
    if (seconds < step_seconds)
        return;
    double pause = fmin(UPDATES_IN_A_PAUSE * seconds, memory_seconds) / (2 * cores->workers + 1);
    cores->probe_at = fmax(cores->probe_at, now + pause);
}
