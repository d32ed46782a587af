/* What claes learns about free CPUs and about its workers' use, on a made-up clock; and quotas. */
#include "engine_core/process/limits.h"
#include "engine_core/schedule/free_cores.h"
#include "engine_core/schedule/speedup.h"
#include "test/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST = 15 };

/* Runs for `seconds` on a machine with `idle` CPUs to spare, where a worker too many is noticed
 * within 3 ms. Gives the mean number of workers. */
static double use_cores(struct claes_free_cores *cores, double *now, double seconds, unsigned idle)
{
    unsigned steps = (unsigned)(seconds / 3e-3);
    double sum = 0;
    for (unsigned step = 0; step < steps; step++) {
        unsigned workers = claes_free_cores(cores, MOST, *now);
        sum += workers;
        *now += 3e-3;
        for (unsigned extra = idle; extra < workers; extra++)
            claes_free_cores_crowded(cores, workers, *now);
    }
    return sum / steps;
}

static void workers_follow_the_free_cores(void)
{
    static const unsigned idle[] = {MOST, 0, 3, 12, 0, MOST};
    struct claes_free_cores cores = {0};
    double now = 100;
    for (size_t i = 0; i < COUNT(idle); i++) {
        (void)use_cores(&cores, &now, 1, idle[i]);
        double workers = use_cores(&cores, &now, 5, idle[i]);
        test_note("%.2f workers on %u idle CPUs", workers, idle[i]);
        CHECK(workers >= idle[i] && workers <= 1.03 * idle[i] + 0.02);
    }
    claes_free_cores_crowded(&cores, MOST, now);
    CHECK_EQUAL(claes_free_cores(&cores, MOST, now), MOST - 1);
    CHECK_EQUAL(claes_free_cores(&cores, MOST, now + 0.01), MOST);
}

/* Updates take 50 us alone, and `shared` seconds with workers, beside whom the caller is three
 * times slower. Gives the mean time of those in the next two seconds. */
static double use_workers(struct claes_speedup *speedup, double *now, double shared)
{
    const double alone = 50e-6;
    unsigned updates = 0;
    for (double end = *now + 2; *now < end; updates++) {
        if (claes_workers_pay(speedup, *now))
            claes_speedup_shared(speedup, MIB, shared, 3 * alone / MIB, *now += shared);
        else
            claes_speedup_alone(speedup, MIB, alone, *now += alone);
    }
    return 2.0 / updates;
}

static void workers_are_used_where_they_pay(void)
{
    struct claes_speedup speedup = {0};
    double now = 100;
    CHECK(use_workers(&speedup, &now, 80e-6) < 51e-6);
    (void)use_workers(&speedup, &now, 20e-6);
    CHECK(use_workers(&speedup, &now, 20e-6) < 20.2e-6);
    CHECK(use_workers(&speedup, &now, 500e-6) < 52e-6);
}

/* Updates take 1 ms on the host. */
static void a_shared_device_is_left_alone(void)
{
    static const struct {
        double on_device, mean;
    } phases[] = {{0.3e-3, 0.31e-3}, {8e-3, 1.03e-3}, {1.1e-3, 1.11e-3}, {0.3e-3, 0.31e-3}};
    struct claes_speedup speedup = {0};
    double now = 100;
    for (size_t i = 0; i < COUNT(phases); i++) {
        unsigned updates = 0;
        for (double end = now + 200; now < end; updates++) {
            bool used = claes_device_pays(&speedup, now);
            now += used ? phases[i].on_device : 1e-3;
            if (used)
                claes_speedup_device(&speedup, phases[i].on_device, 1e-3, false, now);
        }
        CHECK(200.0 / updates < phases[i].mean);
    }
}

static void put(const char *path, const char *text)
{
    char folder[64];
    for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        (void)mkdir(folder, 0700);
    }
    FILE *file = fopen(path, "w");
    CHECK(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void quotas_are_found(void)
{
    put("v2/a/cpu.max", "250000 100000\n");
    put("v2/a/b/cpu.max", "max 100000\n");
    put("member", "0::/a/b\n");
    CHECK_EQUAL(claes_cgroup_limit(CLAES_CPUS, "member", "v2"), 3);

    put("v2/a/b/memory.max", "8589934592\n");
    put("v2/a/memory.max", "max\n");
    CHECK_EQUAL(claes_cgroup_limit(CLAES_MEMORY, "member", "v2"), 8589934592);

    put("v1/cpuacct,cpu/a/cpu.cfs_quota_us", "200000\n");
    put("v1/cpuacct,cpu/a/cpu.cfs_period_us", "100000\n");
    put("member", "5:cpuset:/\n4:cpuacct,cpu:/a/b\n");
    CHECK_EQUAL(claes_cgroup_limit(CLAES_CPUS, "member", "v1"), 2);
    put("member", "4:cpu,cpuacct:/a");
    CHECK_EQUAL(claes_cgroup_limit(CLAES_CPUS, "member", "v1"), 2);
    put("member", "5:cpuset:/a\n4:cpuacct:/a\nnonsense\n");
    CHECK(claes_cgroup_limit(CLAES_CPUS, "member", "v1") == UINT64_MAX);
}

static void long_updates_remember_busy_cores(void)
{
    struct claes_speedup speedup = {0};
    double now = 100;
    claes_speedup_crowded(&speedup, 16, 6e-3, 5e-3, now);
    CHECK_EQUAL(claes_threads_expected(&speedup, 16, now), 16);
    claes_speedup_crowded(&speedup, 16, 35e-3, 5e-3, now);
    CHECK_EQUAL(claes_threads_expected(&speedup, 16, now + 30e-3), 2);
    CHECK_EQUAL(claes_threads_expected(&speedup, 16, now + 40e-3), 16);

    /* While the cores stay busy, ever fewer updates try them. */
    unsigned tries = 0;
    for (unsigned update = 0; update < 1000; update++) {
        bool tried = claes_threads_expected(&speedup, 16, now) == 16;
        now += tried ? 35e-3 : 10e-3;
        if (tried)
            claes_speedup_crowded(&speedup, 16, 35e-3, 5e-3, now);
        tries += tried;
    }
    CHECK(tries >= 10 && tries <= 14);
    CHECK_EQUAL(claes_threads_expected(&speedup, 16, now + 1), 16);
}

/* An update that tries all cores is slow and is predicted to be quick. The others leave it all to
 * the device, which is as fast as the threads that they expect. */
static void busy_cores_are_not_blamed_on_the_device(void)
{
    struct claes_speedup speedup = {0};
    double now = 100;
    for (unsigned update = 0; update < 1000; update++) {
        bool tried = claes_threads_expected(&speedup, 16, now) == 16;
        double seconds = tried ? 35e-3 : 12e-3;
        now += seconds;
        if (tried)
            claes_speedup_crowded(&speedup, 16, seconds, 4e-3, now);
        claes_speedup_device(&speedup, seconds, tried ? 4e-3 : 12e-3, tried, now);
        CHECK(claes_device_pays(&speedup, now));
    }
}

int main(void)
{
    workers_follow_the_free_cores();
    workers_are_used_where_they_pay();
    a_shared_device_is_left_alone();
    long_updates_remember_busy_cores();
    busy_cores_are_not_blamed_on_the_device();
    (void)mkdir("cgroups", 0700);
    CHECK(chdir("cgroups") == 0);
    quotas_are_found();
    return 0;
}
