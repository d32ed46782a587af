#include "seal/folder/crew.h"

#include "engine_core/base/cancel.h"
#include "engine_core/base/clock.h"
#include "seal/sealer.h"

struct crew {
    struct claes_work work;
    struct claes_pulse pulse;
    atomic_size_t next;
    atomic_uint busy; /* Lanes, beside the caller's. */
    atomic_bool failed;
    struct claes_seal_error error; /* Of the first failure. */
};

struct task {
    struct crew *crew;
    uint64_t bytes;
};

static bool tell_caller(void *object, uint64_t bytes)
{
    const struct claes_work *work = object;
    return work->progress->progress(work->progress->object, bytes, work->bytes);
}

static bool goes_on(struct crew *crew)
{
    return claes_pulse_beat(&crew->pulse) && !crew->failed;
}

static bool count_bytes(void *object, uint64_t bytes)
{
    struct task *task = object;
    task->crew->pulse.bytes += bytes - task->bytes;
    task->bytes = bytes;
    return goes_on(task->crew);
}

static void run_lane(void *argument, unsigned lane)
{
    struct crew *crew = argument;
    struct claes_seal_error error;
    crew->busy += lane != 0;
    for (size_t number; goes_on(crew) && (number = crew->next++) < crew->work.tasks;) {
        struct claes_seal_progress progress = {count_bytes, &(struct task){.crew = crew}};
        if (crew->work.run(crew->work.object, number, &progress, &error) != CLAES_SEAL_OK &&
            !atomic_exchange(&crew->failed, true))
            crew->error = error;
    }
    if (lane != 0 && --crew->busy == 0)
        claes_wake(&crew->busy, 1);
    for (unsigned busy; lane == 0 && (busy = crew->busy) != 0; (void)goes_on(crew))
        claes_sleep_on(&crew->busy, busy, CLAES_PULSE_SECONDS);
}

enum claes_seal_status claes_crew_run(struct claes_sealer *sealer, struct claes_work work,
                                      struct claes_seal_error *error)
{
    struct crew crew = {.work = work};
    bool watched = work.progress != NULL && work.progress->progress != NULL;
    claes_pulse_start(&crew.pulse, watched ? tell_caller : NULL, &crew.work);
    int cancel_state = claes_cancel_hold();
    claes_engine_run_lanes(sealer->engine, work.tasks, run_lane, &crew);
    claes_cancel_resume(cancel_state);
    if (crew.failed && error != NULL)
        *error = crew.error;
    if (crew.failed)
        return crew.error.status;
    return claes_pulse_beat(&crew.pulse) ? CLAES_SEAL_OK : claes_cancelled(error);
}
