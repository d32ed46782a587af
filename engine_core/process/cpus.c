/* How many CPUs `threads = auto` means. Paths are on the heap, as the caller's stack may be small.
 */
#include "engine_core/base/settings.h"
#include "engine_core/base/util.h"
#include "engine_core/process/threads.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A cgroup's folder is root/hierarchy/path, of which `length` characters of the path count. */
struct group {
    const char *root, *hierarchy, *path;
    int length;
};

/* The first two numbers in a cgroup's file. A missing file or the word "max" gives zeros. */
static void read_numbers(const struct group *group, const char *file, long numbers[2])
{
    char *path;
    char line[64] = "";
    if (asprintf(&path, "%s/%s%.*s/%s", group->root, group->hierarchy, group->length, group->path,
                 file) >= 0) {
        FILE *stream = fopen(path, "re");
        if (stream != NULL) {
            if (fgets(line, sizeof line, stream) == NULL)
                line[0] = '\0';
            fclose(stream);
        }
        free(path);
    }
    char *rest;
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

static size_t group_quota(const struct group *group)
{
    long quota[2];
    if (*group->hierarchy == '\0') {
        read_numbers(group, "cpu.max", quota);
    } else {
        long period[2];
        read_numbers(group, "cpu.cfs_quota_us", quota);
        read_numbers(group, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (size_t)((quota[0] - 1) / quota[1] + 1) : SIZE_MAX;
}

static size_t tightest_quota(const char *root, const char *hierarchy, const char *path)
{
    size_t cpus = SIZE_MAX;
    for (int length = (int)strcspn(path, "\n"); length >= 0; length--) {
        if (strchr("/\n", path[length]) != NULL)
            cpus = claes_min(cpus, group_quota(&(struct group){root, hierarchy, path, length}));
    }
    return cpus;
}

static bool lists_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ",")) != NULL;) {
        if (strcmp(name, "cpu") == 0)
            return true;
    }
    return false;
}

size_t claes_cgroup_cpus(const char *membership, const char *root)
{
    /* A version 1 hierarchy's folder need not list its controllers as the kernel does. */
    static const char *const folders[] = {"cpu", "cpu,cpuacct", "cpuacct,cpu"};
    size_t cpus = SIZE_MAX;
    FILE *groups = fopen(membership, "re");
    if (groups == NULL)
        return cpus;

    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, groups) > 0;) {
        char *path = line;
        (void)strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (path != NULL && *controllers == '\0') {
            cpus = claes_min(cpus, tightest_quota(root, "", path));
        } else if (path != NULL && lists_cpu(controllers)) {
            for (size_t i = 0; i < CLAES_COUNT_OF(folders); i++)
                cpus = claes_min(cpus, tightest_quota(root, folders[i], path));
        }
    }
    free(line);
    fclose(groups);
    return cpus;
}

unsigned claes_usable_cpus(void)
{
    if (claes_sandboxed())
        return 1;
    /* The main thread's mask: the thread that happens to ask may be bound to one CPU. */
    cpu_set_t mask[8];
    size_t cpus = 1;
    if (sched_getaffinity(getpid(), sizeof mask, mask) == 0)
        cpus = (size_t)CPU_COUNT_S(sizeof mask, mask);
    cpus = claes_min(cpus, claes_cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup"));
    return (unsigned)claes_clamp(cpus, 1, CLAES_MAX_THREADS);
}
