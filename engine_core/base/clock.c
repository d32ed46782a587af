#include "engine_core/base/clock.h"

#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

double claes_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double claes_median(double values[], size_t count)
{
    qsort(values, count, sizeof *values, by_size);
    return values[count / 2];
}

void claes_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static struct timespec timespec_of(double seconds)
{
    time_t whole = (time_t)seconds;
    return (struct timespec){.tv_sec = whole, .tv_nsec = (long)((seconds - (double)whole) * 1e9)};
}

void claes_back_off(double since)
{
    double waited = claes_now() - since;
    if (waited > 4e-3) {
        struct timespec nap =
            timespec_of(waited < 64 * CLAES_NAP_SECONDS ? waited / 64 : CLAES_NAP_SECONDS);
        nanosleep(&nap, NULL);
        return;
    }
    /* Polls take the driver's locks, so they are spaced out. */
    for (int i = 0; i < 16; i++)
        claes_relax();
    /* Not at once: a busy thread on this CPU would keep it for a whole time slice. */
    if (waited > 0.5e-3)
        sched_yield();
}

void claes_sleep_on(atomic_uint *word, unsigned expected, double seconds)
{
    struct timespec length = timespec_of(seconds);
    (void)syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &length, NULL, 0);
}

void claes_wake(atomic_uint *word, unsigned threads)
{
    (void)syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads, NULL, NULL, 0);
}

struct claes_stopwatch claes_stopwatch_start(void)
{
    return (struct claes_stopwatch){.last_step = claes_now()};
}

double claes_stopwatch_step(struct claes_stopwatch *watch)
{
    double now = claes_now();
    double step = now - watch->last_step;
    /* A long step still counts for a little, so that a wait ends on an overloaded machine too. */
    watch->seconds += step < 10 * CLAES_NAP_SECONDS ? step : 5 * CLAES_NAP_SECONDS;
    watch->last_step = now;
    return watch->seconds;
}

struct timespec claes_time_in(double seconds)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    long long nanoseconds = time.tv_nsec + (long long)(seconds * 1e9);
    time.tv_sec += (time_t)(nanoseconds / 1000000000);
    time.tv_nsec = (long)(nanoseconds % 1000000000);
    return time;
}
