/* What claes learns about free CPUs and a shared device, on a made-up clock; and quotas. */
#include "engine_core/process/limits.h"
#include "engine_core/schedule/free_cores.h"
#include "engine_core/schedule/trial.h"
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
        claes_free_cores_probe(cores, *now);
        unsigned workers = claes_free_cores(cores, MOST);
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
    claes_free_cores_probe(&cores, now);
    CHECK_EQUAL(claes_free_cores(&cores, MOST), MOST - 1);
    claes_free_cores_probe(&cores, now + 0.01);
    CHECK_EQUAL(claes_free_cores(&cores, MOST), MOST);
}

static void one_crowded_update_is_soon_forgotten(void)
{
    struct claes_free_cores cores = {0};
    for (unsigned awake = MOST; awake > 0; awake--)
        claes_free_cores_crowded(&cores, awake, 100);
    claes_free_cores_ran(&cores, 0.2, 100.2);
    for (unsigned update = 0; update < 5; update++)
        claes_free_cores_probe(&cores, 100.2 + 0.01 * update);
    CHECK_EQUAL(claes_free_cores(&cores, MOST), MOST);
}

/* No CPU is free, and an update that tries workers is slow. */
static void long_updates_remember_busy_cores(void)
{
    struct claes_free_cores cores = {0};
    double now = 100;
    unsigned tries = 0;
    for (unsigned update = 0; update < 1000; update++) {
        claes_free_cores_probe(&cores, now);
        unsigned workers = claes_free_cores(&cores, MOST);
        CHECK(workers <= 1 || update == 0);
        for (unsigned i = 0; i < workers; i++)
            claes_free_cores_crowded(&cores, workers, now + 1e-3);
        double seconds = workers > 0 ? 35e-3 : 10e-3;
        claes_free_cores_ran(&cores, seconds, now += seconds);
        tries += workers > 0;
    }
    CHECK(tries >= 10 && tries <= 14);
    claes_free_cores_probe(&cores, now + 2.1);
    CHECK_EQUAL(claes_free_cores(&cores, MOST), MOST);
}

/* Updates are predicted to take 1 ms on the host, which they do unless its CPUs are shared. */
static void a_shared_device_is_left_alone(void)
{
    static const struct {
        double on_device, on_host, mean;
    } phases[] = {{0.3e-3, 1e-3, 0.31e-3}, {8e-3, 1e-3, 1.03e-3},   {1.1e-3, 1e-3, 1.11e-3},
                  {0.3e-3, 1e-3, 0.31e-3}, {1.6e-3, 3e-3, 1.65e-3}, {2e-3, 1e-3, 1.04e-3},
                  {4e-3, 2e-3, 2.06e-3}};
    const struct claes_terms terms = {.margin = 1.3};
    struct claes_trial trial = {0};
    double now = 100;
    for (size_t i = 0; i < COUNT(phases); i++) {
        unsigned updates = 0;
        for (double end = now + 200; now < end; updates++) {
            bool used = !claes_trial_paused(&trial, now);
            now += used ? phases[i].on_device : phases[i].on_host;
            if (used)
                claes_trial_add(&trial, terms, phases[i].on_device, 1e-3, now);
            else
                claes_trial_add_rival(&trial, terms, phases[i].on_host, 1e-3, now);
        }
        test_note("phase %zu: %g s an update", i, 200.0 / updates);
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

int main(void)
{
    workers_follow_the_free_cores();
    a_shared_device_is_left_alone();
    one_crowded_update_is_soon_forgotten();
    long_updates_remember_busy_cores();
    (void)mkdir("cgroups", 0700);
    CHECK(chdir("cgroups") == 0);
    quotas_are_found();
    return 0;
}
