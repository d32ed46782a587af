/* What the system knows about this process. */
#include "test/safety/harness/harness.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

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

size_t threads_with(const char *text)
{
    size_t count = 0;
    glob_t paths;
    CHECK(glob("/proc/self/task/*/stat", 0, NULL, &paths) == 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        char line[64];
        FILE *file = fopen(paths.gl_pathv[i], "re");
        if (file == NULL) /* It has ended. */
            continue;
        count += fgets(line, sizeof line, file) != NULL && strstr(line, text) != NULL;
        fclose(file);
    }
    globfree(&paths);
    return count;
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

int hold_pages(uint8_t *start, size_t bytes)
{
    int ends[2];
    uint8_t seen = 0;

    /* A pipe refers to spliced pages. An emulated kernel may copy them, which one byte shows. */
    CHECK(pipe(ends) == 0);
    if (vmsplice(ends[1], &(struct iovec){start, 1}, 1, 0) != 1)
        test_skip("this system has no vmsplice");
    uint8_t changed = start[0] ^= 1;
    CHECK_EQUAL(read(ends[0], &seen, 1), 1);
    start[0] ^= 1;
    if (seen != changed)
        test_skip("this system's vmsplice copies pages");

    CHECK_EQUAL(vmsplice(ends[1], &(struct iovec){start, bytes}, 1, SPLICE_F_NONBLOCK), bytes);
    close(ends[1]);
    return ends[0];
}

void read_held_pages(int held, uint8_t *out, size_t bytes)
{
    CHECK_EQUAL(read(held, out, bytes), bytes);
    close(held);
}

void confine(const uint32_t *listed, size_t count, uint32_t verdict, uint32_t otherwise)
{
    struct sock_filter program[64] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short length = 1;

    for (size_t i = 0; i < count; i++) {
        program[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, listed[i], 0, 1);
        program[length++] = (struct sock_filter)BPF_STMT(BPF_RET, verdict);
    }
    program[length++] = (struct sock_filter)BPF_STMT(BPF_RET, otherwise);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, program}) != 0)
        test_skip("seccomp filters are not available: %s", strerror(errno));
}

void check_patience(double start)
{
    if (seconds_now() - start > 60)
        FAIL("what the test waits for did not happen in a minute");
}
