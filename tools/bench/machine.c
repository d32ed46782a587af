/* What the harness asks of the operating system. */
#include "tools/bench/harness.h"

#include <pthread.h>
#include <sched.h>
#include <sys/utsname.h>
#include <time.h>

double bench_cpu_seconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void bench_sleep(double seconds)
{
    if (seconds > 0)
        nanosleep(&(struct timespec){(time_t)seconds, (long)(1e9 * fmod(seconds, 1))}, NULL);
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

void bench_move(unsigned first, unsigned cores, bool stay)
{
    cpu_set_t allowed, chosen;

    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    first %= (unsigned)CPU_COUNT(&allowed);
    CPU_ZERO(&chosen);
    for (size_t cpu = 0, seen = 0; cpu < CPU_SETSIZE && seen < first + cores; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && seen++ >= first)
            CPU_SET(cpu, &chosen);
    }
    if (sched_setaffinity(0, sizeof chosen, &chosen) == 0 && !stay)
        (void)sched_setaffinity(0, sizeof allowed, &allowed);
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

bool bench_together(void *(*job)(void *), void *items, size_t size, unsigned count)
{
    pthread_t threads[CLAES_MAX_THREADS];
    unsigned made = 1;

    while (made < count &&
           pthread_create(&threads[made], NULL, job, (char *)items + made * size) == 0)
        made++;
    if (count > 0)
        job(items);
    for (unsigned i = 1; i < made; i++)
        pthread_join(threads[i], NULL);
    return made >= count || bench_fail("cannot start %u threads", count);
}
