/* The monotonic clock of a test's process, which claes reads in place of the C library's. Its
 * atomics are relaxed, so that reading the time hides no race from ThreadSanitizer. */
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <time.h>

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define SECOND INT64_C(1000000000)

/* Any faster, and claes would take a nap between two looks at the device for a stopped process. */
enum { HANG_SPEED = 8 };

/* In nanoseconds. */
static _Atomic int64_t lead, last_reading, stopped_at;
static atomic_bool hanging;

static int read_real_clock(clockid_t clock, struct timespec *time)
{
    static _Atomic(void *) next;
    int (*read_clock)(clockid_t, struct timespec *);

    if (LOAD(next) == NULL)
        atomic_store_explicit(&next, dlsym(RTLD_NEXT, "clock_gettime"), memory_order_relaxed);
    *(void **)&read_clock = LOAD(next);
    return read_clock(clock, time);
}

static int64_t real_nanoseconds(void)
{
    struct timespec now;
    CHECK(read_real_clock(CLOCK_MONOTONIC, &now) == 0);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static int64_t nanoseconds(void)
{
    if (LOAD(stopped_at) != 0)
        return LOAD(stopped_at);
    int64_t now = real_nanoseconds(), last = LOAD(last_reading);
    if (LOAD(hanging) && now > last &&
        atomic_compare_exchange_strong_explicit(&last_reading, &last, now, memory_order_relaxed,
                                                memory_order_relaxed) &&
        layer_fired())
        atomic_fetch_add_explicit(&lead, (HANG_SPEED - 1) * (now - last), memory_order_relaxed);
    return now + LOAD(lead);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_MONOTONIC)
        return read_real_clock(clock, time);
    int64_t now = nanoseconds();
    *time = (struct timespec){(time_t)(now / SECOND), (long)(now % SECOND)};
    return 0;
}

double seconds_now(void)
{
    return (double)real_nanoseconds() / SECOND;
}

double seconds_for_claes(void)
{
    return (double)nanoseconds() / SECOND;
}

void skip_time(double seconds)
{
    atomic_fetch_add_explicit(&lead, (int64_t)(seconds * SECOND), memory_order_relaxed);
}

void stop_time(void)
{
    stopped_at = nanoseconds();
}

void resume_time(void)
{
    stopped_at = 0;
}

void arm_hang(struct layer_fault fault)
{
    layer_arm(fault);
    last_reading = real_nanoseconds();
    hanging = true;
}

void end_hang(void)
{
    hanging = false;
    layer_disarm();
}
