/* A background thread for slow work with the driver: starting, building, calibrating and pinning.
 * It runs one task at a time, in order, and lives only while there are tasks. */
#ifndef CLAES_TASKS_H
#define CLAES_TASKS_H

#include "engine_core/base/clock.h"
#include "engine_core/base/status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct claes_task {
    /* Called inside the gate, and not at all once that is shut. */
    void (*run)(struct claes_task *task);
    void *object;

    /* The rest belongs to claes_tasks. */
    struct claes_task *next;
    bool queued;
    uint64_t ticket;
};

struct claes_tasks {
    pthread_mutex_t lock;
    struct claes_task *first, *last;
    uint64_t tickets, finished;
    atomic_uint changes; /* Waiters sleep on this. */
    pthread_t thread;
    struct claes_environment *environment; /* The thread reads this, and not the program's. */
    bool working, joinable;
    struct claes_stopwatch watch; /* Of the running task, stepped by those who ask about it. */
    atomic_bool stuck;            /* A task has taken too long. */
};

/* Also makes a forked child's usable, by forgetting the parent's thread. */
void claes_tasks_init(struct claes_tasks *tasks);

/* A task that is already queued stays so, once. False where no thread can be made. */
CLAES_CHECKED bool claes_tasks_submit(struct claes_tasks *tasks, struct claes_task *task);

/* Waits for `task`, or for NULL until none is left. False once one task has taken over `seconds`.
 */
CLAES_CHECKED bool claes_tasks_wait(struct claes_tasks *tasks, const struct claes_task *task,
                                    double seconds);
CLAES_CHECKED bool claes_tasks_wait_unless(struct claes_tasks *tasks, const struct claes_task *task,
                                           double seconds, const atomic_bool *stop);

/* The same answer without waiting. A task's time counts only as far as it is asked about. */
CLAES_CHECKED bool claes_tasks_moving(struct claes_tasks *tasks, double seconds);

/* Waits for the thread to end. False if it is stuck in the driver, and may yet use its tasks. */
CLAES_CHECKED bool claes_tasks_stop(struct claes_tasks *tasks, double seconds);

#endif
