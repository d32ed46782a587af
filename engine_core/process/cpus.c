/* How many CPUs `threads = auto` means. */
#include "engine_core/base/settings.h"
#include "engine_core/base/util.h"
#include "engine_core/process/threads.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first two numbers in a cgroup's file. A missing file or the word "max" gives zeros. */
static void read_numbers(const char *mount, const char *group, const char *file, long numbers[2])
{
    char path[PATH_MAX + 64];
    char line[64] = "";
    snprintf(path, sizeof path, "%s%s/%s", mount, group, file);
    FILE *stream = fopen(path, "re");
    if (stream != NULL) {
        if (fgets(line, sizeof line, stream) == NULL)
            line[0] = '\0';
        fclose(stream);
    }
    char *rest;
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

static size_t group_quota(const char *group, bool unified)
{
    long quota[2];
    if (unified) {
        read_numbers("/sys/fs/cgroup", group, "cpu.max", quota);
    } else {
        long period[2];
        read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us", quota);
        read_numbers("/sys/fs/cgroup/cpu", group, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (size_t)((quota[0] - 1) / quota[1] + 1) : SIZE_MAX;
}

/* The tightest quota of this process's cgroup and those above it, in CPUs. */
static size_t cgroup_quota(void)
{
    size_t cpus = SIZE_MAX;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (groups == NULL)
        return cpus;

    char line[PATH_MAX];
    while (fgets(line, sizeof line, groups) != NULL) {
        bool unified = strncmp(line, "0::", 3) == 0;
        char *group = strchr(line, '/');
        if (group == NULL || !(unified || strstr(line, ":cpu:") || strstr(line, ":cpu,")))
            continue;
        for (char *end = group + strcspn(group, "\n"); end != NULL; end = strrchr(group, '/')) {
            *end = '\0';
            cpus = claes_min(cpus, group_quota(group, unified));
        }
    }
    fclose(groups);
    return cpus;
}

unsigned claes_usable_cpus(void)
{
    /* The main thread's mask: the thread that happens to ask may be bound to one CPU. */
    cpu_set_t mask[8];
    size_t cpus = 1;
    if (sched_getaffinity(getpid(), sizeof mask, mask) == 0)
        cpus = (size_t)CPU_COUNT_S(sizeof mask, mask);
    return (unsigned)claes_clamp(claes_min(cpus, cgroup_quota()), 1, CLAES_MAX_THREADS);
}
