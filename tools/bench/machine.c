#include "tools/bench/machine.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

double bench_cpu_seconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

double bench_cpu_clock_step(void)
{
    double first = bench_cpu_seconds(), deadline = claes_now() + 0.1, next;

    do
        next = bench_cpu_seconds();
    while (next == first && claes_now() < deadline);
    return next - first;
}

/* What follows `label` and a colon on the first line of `path` that starts with it. */
static bool read_field(const char *path, const char *label, char value[CLAES_NAME_BYTES])
{
    FILE *file = fopen(path, "re");
    char line[CLAES_NAME_BYTES];
    bool found = false;

    if (file == NULL)
        return false;
    while (!found && fgets(line, sizeof line, file) != NULL)
        found = strncmp(line, label, strlen(label)) == 0;
    fclose(file);
    if (found) {
        const char *rest = line + strlen(label);
        rest += strspn(rest, " \t:");
        snprintf(value, CLAES_NAME_BYTES, "%.*s", (int)strcspn(rest, "\n"), rest);
    }
    return found;
}

/* UINT64_MAX where there is no such field, or it holds no number. */
static uint64_t read_number(const char *path, const char *label, uint64_t unit)
{
    char text[CLAES_NAME_BYTES], *end;

    if (!read_field(path, label, text))
        return UINT64_MAX;
    uint64_t number = strtoull(text, &end, 10);
    return end != text ? number * unit : UINT64_MAX;
}

void bench_cpu_name(char name[CLAES_NAME_BYTES])
{
    struct utsname system;

    if (!read_field("/proc/cpuinfo", "model name", name) || strcmp(name, "unknown") == 0)
        snprintf(name, CLAES_NAME_BYTES, "unnamed %s", uname(&system) == 0 ? system.machine : "");
    claes_make_printable(name);
}

unsigned bench_cores(void)
{
    cpu_set_t set;

    if (sched_getaffinity(0, sizeof set, &set) != 0)
        return 1;
    return CPU_COUNT(&set) < CLAES_MAX_THREADS ? (unsigned)CPU_COUNT(&set) : CLAES_MAX_THREADS;
}

void bench_move_to_core(unsigned turn)
{
    cpu_set_t allowed, one;

    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    turn %= (unsigned)CPU_COUNT(&allowed);
    CPU_ZERO(&one);
    for (size_t cpu = 0; CPU_COUNT(&one) == 0; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && turn-- == 0)
            CPU_SET(cpu, &one);
    }
    if (sched_setaffinity(0, sizeof one, &one) == 0)
        (void)sched_setaffinity(0, sizeof allowed, &allowed);
}

bool bench_confine(unsigned cores)
{
    cpu_set_t set;

    if (sched_getaffinity(0, sizeof set, &set) != 0)
        return false;
    for (size_t cpu = CPU_SETSIZE - 1; (unsigned)CPU_COUNT(&set) > cores; cpu--)
        CPU_CLR(cpu, &set);
    return sched_setaffinity(0, sizeof set, &set) == 0;
}

bool bench_memory_holds(size_t bytes)
{
    if (bytes < 4 * CLAES_MIB)
        return true;

    uint64_t need = (uint64_t)bytes + 256 * CLAES_MIB; /* Providers and drivers want some too. */
    uint64_t limit = read_number("/sys/fs/cgroup/memory.max", "", 1);
    uint64_t held = read_number("/proc/self/status", "VmRSS", CLAES_KIB);

    return need <= read_number("/proc/meminfo", "MemAvailable", CLAES_KIB) &&
           (held == UINT64_MAX || held + need <= limit);
}

struct team {
    bench_job_fn *job;
    void *argument;
    atomic_uint arrived;
    atomic_uint expected; /* UINT_MAX until all threads have been made. */
};

static void *join_in(void *argument)
{
    struct team *team = argument;
    unsigned index = atomic_fetch_add(&team->arrived, 1);

    while (atomic_load(&team->arrived) < atomic_load(&team->expected))
        sched_yield();
    team->job(team->argument, index);
    return NULL;
}

bool bench_together(unsigned count, bench_job_fn *job, void *argument)
{
    struct team team = {job, argument, 0, UINT_MAX};
    pthread_t threads[CLAES_MAX_THREADS];
    unsigned made = 0;

    while (made + 1 < count && pthread_create(&threads[made], NULL, join_in, &team) == 0)
        made++;
    atomic_store(&team.expected, made + 1);
    join_in(&team);
    for (unsigned i = 0; i < made; i++)
        pthread_join(threads[i], NULL);
    for (unsigned i = made + 1; i < count; i++)
        job(argument, i);
    return made + 1 == count;
}

static const size_t slice_bytes = 4 * CLAES_MIB;

struct slices {
    bench_slice_fn *work;
    const void *argument;
    atomic_size_t next;
    size_t end;
    atomic_bool failed;
};

static void take_slices(void *argument, unsigned index)
{
    struct slices *slices = argument;
    size_t at;

    (void)index;
    while ((at = atomic_fetch_add(&slices->next, slice_bytes)) < slices->end) {
        size_t left = slices->end - at;

        if (!slices->work(slices->argument, at, left < slice_bytes ? left : slice_bytes))
            atomic_store(&slices->failed, true);
    }
}

bool bench_sliced(size_t begin, size_t end, bench_slice_fn *work, const void *argument)
{
    struct slices slices = {work, argument, begin, end, false};
    size_t count = end > begin ? (end - begin + slice_bytes - 1) / slice_bytes : 1;
    unsigned cores = bench_cores();

    bench_together(count < cores ? (unsigned)count : cores, take_slices, &slices);
    return !atomic_load(&slices.failed);
}
