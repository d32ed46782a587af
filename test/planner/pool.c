/* The pool's real threads, on CPUs that the test keeps busy. */
#include "engine_core/schedule/pool.h"
#include "engine_core/base/clock.h"
#include "engine_core/process/threads.h"
#include "test/support/support.h"

#include <math.h>
#include <sched.h>
#include <unistd.h>

static struct claes_pool pool;
static atomic_bool stop;

static void spin_for(double seconds)
{
    for (double end = claes_now() + seconds; claes_now() < end;)
        continue;
}

static void *keep_busy(void *unused)
{
    while (!stop)
        continue;
    return unused;
}

static void short_lane(void *unused, unsigned lane)
{
    (void)unused, (void)lane;
    spin_for(50e-6);
}

static void busy_cpus_are_left_alone(void)
{
    pthread_t busy[4];
    stop = false;
    for (size_t i = 0; i < COUNT(busy); i++)
        CHECK(pthread_create(&busy[i], NULL, keep_busy, NULL) == 0);
    claes_pool_init(&pool, 4);
    CHECK_EQUAL(claes_pool_share(&pool), 4);
    for (double end = claes_now() + 60; claes_pool_share(&pool) > 1; CHECK(claes_now() < end))
        claes_pool_run(&pool, claes_pool_share(&pool), short_lane, NULL);
    stop = true;
    for (size_t i = 0; i < COUNT(busy); i++)
        CHECK(pthread_join(busy[i], NULL) == 0);
    for (double end = claes_now() + 60; claes_pool_share(&pool) < 4; usleep(1000))
        CHECK(claes_now() < end);
    claes_pool_stop(&pool);
}

/* Notes the worker's CPU time. */
static void meeting_lane(void *worked, unsigned lane)
{
    if (lane > 0)
        *(_Atomic double *)worked = claes_cpu_time(pthread_self());
    for (double end = claes_now() + 0.01; *(_Atomic double *)worked == 0 && claes_now() < end;)
        usleep(100);
}

/* A spin takes 100 us of CPU time. The least of many calls is free of noise. */
static void sparse_calls_leave_nobody_spinning(void)
{
    double least = 1;
    claes_pool_init(&pool, 2);
    for (int call = 0; call < 100; call++) {
        _Atomic double worked = 0;
        claes_pool_run(&pool, 2, meeting_lane, &worked);
        usleep(2000);
        if (worked > 0)
            least = fmin(least, claes_cpu_time(pool.workers[0].thread) - worked);
    }
    CHECK(least < 80e-6);
    claes_pool_stop(&pool);
}

static atomic_uint *_Atomic held_back; /* A sleeper that no wake reaches. */

void __real_claes_wake(atomic_uint *word, int count); // NOLINT(*-reserved-identifier,cert-dcl*)
void __wrap_claes_wake(atomic_uint *word, int count); // NOLINT(*-reserved-identifier,cert-dcl*)
void __wrap_claes_wake(atomic_uint *word, int count)
{
    if (word != held_back)
        __real_claes_wake(word, count);
}

static void gathering_lane(void *came, unsigned lane)
{
    *(atomic_uint *)came += lane > 0;
    for (double end = claes_now() + 0.01; *(atomic_uint *)came < 3 && claes_now() < end;)
        usleep(100);
}

static void let_workers_sleep(unsigned but)
{
    for (double end = claes_now() + 60; usleep(2000) != 0 || pool.looking > but;)
        CHECK(claes_now() < end);
}

/* It may have waited behind the caller, until the other workers were asleep again. They may be late
 * too on a busy machine, so one clean round is enough. */
static void one_late_worker_costs_only_itself(void)
{
    bool clean = false;
    claes_pool_init(&pool, 4);
    for (double end = claes_now() + 60; !clean || claes_free_cores(&pool.free_cores, 3) != 2;) {
        CHECK(claes_now() < end);
        atomic_uint came = 0;
        clean = false;
        pool.free_cores.probe_at = 0;
        claes_pool_run(&pool, 4, gathering_lane, &came);
        let_workers_sleep(0);
        if (came < 3)
            continue;
        pool.free_cores.probe_at = 0;
        held_back = &pool.workers[2].state;
        claes_pool_run(&pool, 4, short_lane, NULL);
        let_workers_sleep(1);
        clean = pool.looking == 1 && pool.free_cores.probe_at == 0;
        claes_wake(atomic_exchange(&held_back, NULL), 1);
        let_workers_sleep(0);
    }
    claes_pool_stop(&pool);
}

int main(void)
{
    cpu_set_t two;
    CHECK(sched_getaffinity(0, sizeof two, &two) == 0);
    for (size_t cpu = 0; CPU_COUNT(&two) > 2; cpu++)
        CPU_CLR(cpu, &two);
    CHECK(sched_setaffinity(0, sizeof two, &two) == 0);

    busy_cpus_are_left_alone();
    sparse_calls_leave_nobody_spinning();
    one_late_worker_costs_only_itself();
    return 0;
}
