/* What the system knows about this process. */
#include "test/safety/harness/harness.h"

#include <dirent.h>
#include <dlfcn.h>
#include <sys/resource.h>
#include <time.h>

size_t count_entries(const char *folder)
{
    size_t count = 0;
    DIR *listing = opendir(folder);
    CHECK(listing != NULL);
    while (readdir(listing) != NULL)
        count++;
    closedir(listing);
    return count - 2;
}

size_t thread_count(void)
{
    return count_entries("/proc/self/task");
}

bool opencl_is_loaded(void)
{
    return dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

uint64_t peak_resident_bytes(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return (uint64_t)usage.ru_maxrss * KIB;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void check_patience(double start)
{
    if (seconds_now() - start > 60)
        FAIL("what the test waits for did not happen in a minute");
}
