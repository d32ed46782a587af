#include "engine_core/process/tasks.h"

#include "engine_core/process/environment_copy.h"
#include "engine_core/process/gate.h"
#include "engine_core/process/shield.h"
#include "engine_core/process/threads.h"

#include <limits.h>

void claes_tasks_init(struct claes_tasks *tasks)
{
    *tasks = (struct claes_tasks){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static void run(struct claes_task *task)
{
    if (!claes_gate_enter())
        return;
    struct claes_shield shield;
    claes_shield_raise(&shield);
    task->run(task);
    claes_shield_lower(&shield);
    claes_gate_leave();
}

static void drop_environment(struct claes_tasks *tasks)
{
    claes_environment_use(NULL);
    claes_environment_free(tasks->environment);
    tasks->environment = NULL;
}

static void *work(void *argument)
{
    struct claes_tasks *tasks = argument;
    claes_adopt_thread("claes-tasks");
    pthread_mutex_lock(&tasks->lock);
    claes_environment_use(tasks->environment);
    for (struct claes_task *task; (task = tasks->first) != NULL;) {
        tasks->first = task->next;
        task->queued = false;
        tasks->watch = claes_stopwatch_start();
        pthread_mutex_unlock(&tasks->lock);
        run(task);
        pthread_mutex_lock(&tasks->lock);
        tasks->finished++;
        tasks->changes++;
        claes_wake(&tasks->changes, INT_MAX);
    }
    drop_environment(tasks);
    tasks->working = false;
    pthread_mutex_unlock(&tasks->lock);
    return NULL;
}

static void join(struct claes_tasks *tasks)
{
    if (tasks->joinable)
        pthread_join(tasks->thread, NULL);
    tasks->joinable = false;
}

bool claes_tasks_submit(struct claes_tasks *tasks, struct claes_task *task)
{
    claes_gate_claim();
    claes_gate_watch_thread();

    pthread_mutex_lock(&tasks->lock);
    if (!tasks->working) {
        join(tasks);
        tasks->watch = claes_stopwatch_start();
        tasks->environment = claes_environment_copy();
        tasks->working = tasks->joinable = claes_start_thread(&tasks->thread, work, tasks);
        if (!tasks->working)
            drop_environment(tasks);
    }
    bool working = tasks->working;
    if (working && !task->queued) {
        task->queued = true;
        task->ticket = ++tasks->tickets;
        task->next = NULL;
        *(tasks->first == NULL ? &tasks->first : &tasks->last->next) = task;
        tasks->last = task;
    }
    pthread_mutex_unlock(&tasks->lock);
    return working;
}

/* Called under the lock. */
static bool moving(struct claes_tasks *tasks, double seconds)
{
    if (tasks->finished < tasks->tickets && claes_stopwatch_step(&tasks->watch) > seconds)
        tasks->stuck = true;
    return !tasks->stuck;
}

bool claes_tasks_moving(struct claes_tasks *tasks, double seconds)
{
    pthread_mutex_lock(&tasks->lock);
    bool result = moving(tasks, seconds);
    pthread_mutex_unlock(&tasks->lock);
    return result;
}

bool claes_tasks_wait(struct claes_tasks *tasks, const struct claes_task *task, double seconds)
{
    atomic_bool never = false;
    return claes_tasks_wait_unless(tasks, task, seconds, &never);
}

bool claes_tasks_wait_unless(struct claes_tasks *tasks, const struct claes_task *task,
                             double seconds, const atomic_bool *stop)
{
    pthread_mutex_lock(&tasks->lock);
    uint64_t ticket = task != NULL ? task->ticket : UINT64_MAX;
    while (moving(tasks, seconds) && tasks->finished < ticket && tasks->finished < tasks->tickets &&
           !*stop) {
        unsigned seen = tasks->changes;
        pthread_mutex_unlock(&tasks->lock);
        claes_sleep_on(&tasks->changes, seen, CLAES_NAP_SECONDS);
        pthread_mutex_lock(&tasks->lock);
    }
    pthread_mutex_unlock(&tasks->lock);
    return !tasks->stuck;
}

bool claes_tasks_stop(struct claes_tasks *tasks, double seconds)
{
    if (claes_gate_left_behind() || !claes_tasks_wait(tasks, NULL, seconds))
        return false;
    join(tasks);
    return true;
}
