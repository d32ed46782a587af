/* Paths are on the heap, as the caller's stack may be small. */
#include "engine_core/process/limits.h"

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
static void read_numbers(const struct group *group, const char *file, long long numbers[2])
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
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static uint64_t group_limit(enum claes_resource resource, const struct group *group)
{
    bool unified = *group->hierarchy == '\0';
    long long limit[2];
    long long period[2] = {1};
    if (resource == CLAES_MEMORY) {
        read_numbers(group, unified ? "memory.max" : "memory.limit_in_bytes", limit);
    } else if (unified) {
        read_numbers(group, "cpu.max", limit);
        period[0] = limit[1];
    } else {
        read_numbers(group, "cpu.cfs_quota_us", limit);
        read_numbers(group, "cpu.cfs_period_us", period);
    }
    return limit[0] > 0 && period[0] > 0 ? (uint64_t)((limit[0] - 1) / period[0] + 1) : UINT64_MAX;
}

/* Lowers `*least` to the limits of a group and those above it. */
static void tighten(uint64_t *least, enum claes_resource resource, struct group group)
{
    for (group.length = (int)strcspn(group.path, "\n"); group.length >= 0; group.length--) {
        if (strchr("/\n", group.path[group.length]) == NULL)
            continue;
        uint64_t limit = group_limit(resource, &group);
        *least = limit < *least ? limit : *least;
    }
}

static bool lists(char *controllers, const char *wanted)
{
    for (const char *name; (name = strsep(&controllers, ",")) != NULL;) {
        if (strcmp(name, wanted) == 0)
            return true;
    }
    return false;
}

uint64_t claes_cgroup_limit(enum claes_resource resource, const char *membership, const char *root)
{
    /* A version 1 hierarchy's folder need not list its controllers as the kernel does. */
    static const char *const folders[][4] = {
        [CLAES_CPUS] = {"cpu", "cpu,cpuacct", "cpuacct,cpu"}, [CLAES_MEMORY] = {"memory"}};
    uint64_t least = UINT64_MAX;
    FILE *groups = fopen(membership, "re");
    if (groups == NULL)
        return least;

    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, groups) > 0;) {
        char *path = line;
        (void)strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (path != NULL && *controllers == '\0') {
            tighten(&least, resource, (struct group){root, "", .path = path});
        } else if (path != NULL && lists(controllers, folders[resource][0])) {
            for (const char *const *folder = folders[resource]; *folder != NULL; folder++)
                tighten(&least, resource, (struct group){root, *folder, .path = path});
        }
    }
    free(line);
    fclose(groups);
    return least;
}

static uint64_t within_cgroups(enum claes_resource resource, uint64_t amount)
{
    uint64_t limit = claes_cgroup_limit(resource, "/proc/self/cgroup", "/sys/fs/cgroup");
    return limit < amount ? limit : amount;
}

uint64_t claes_usable_memory(void)
{
    if (claes_sandboxed())
        return UINT64_MAX;
    return within_cgroups(CLAES_MEMORY, (uint64_t)sysconf(_SC_PHYS_PAGES) * claes_page_bytes());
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
    return (unsigned)claes_clamp((size_t)within_cgroups(CLAES_CPUS, cpus), 1, CLAES_MAX_THREADS);
}
