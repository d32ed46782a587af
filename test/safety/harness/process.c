/* What the system knows about this process. */
#include "test/safety/harness/harness.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

uint64_t status_field(const char *path, const char *field, int base)
{
    char line[256];
    FILE *file = fopen(path, "r");
    CHECK(file != NULL);
    while (fgets(line, sizeof line, file) != NULL) {
        if (strncmp(line, field, strlen(field)) == 0) {
            fclose(file);
            return strtoull(line + strlen(field), NULL, base);
        }
    }
    FAIL("%s has no %s", path, field);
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
