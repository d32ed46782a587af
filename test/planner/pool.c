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

int main(void)
{
    cpu_set_t two;
    CHECK(sched_getaffinity(0, sizeof two, &two) == 0);
    for (size_t cpu = 0; CPU_COUNT(&two) > 2; cpu++)
        CPU_CLR(cpu, &two);
    CHECK(sched_setaffinity(0, sizeof two, &two) == 0);

    busy_cpus_are_left_alone();
    sparse_calls_leave_nobody_spinning();
    return 0;
}
