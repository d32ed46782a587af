#include "test/pins/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

void prepare_for_pins(void)
{
    struct utsname system;
    struct uffdio_api api = {.api = UFFD_API};
    int events = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    if (events < 0)
        test_skip("userfaultfd is not available: %s", strerror(errno));
    CHECK(ioctl(events, UFFDIO_API, &api) == 0 && close(events) == 0 && uname(&system) == 0);
    if ((api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) == 0 ||
        strverscmp(system.release, "5.19") < 0)
        test_skip("this kernel's userfaultfd cannot guard pins");
    if (strcmp(test_device(), "gpu") != 0 && !layer_model_pins())
        test_skip("io_uring, by which the layer models pins, is not available");
}

static uint8_t *map(uint8_t *address, size_t bytes, int flags)
{
    void *got =
        mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return got != MAP_FAILED ? got : NULL;
}

uint8_t *map_random(size_t bytes)
{
    static struct test_random random = {11};
    uint8_t *memory = map(NULL, bytes, 0);
    CHECK(memory != NULL);
    test_random_fill(&random, memory, bytes);
    return memory;
}

bool collapse(uint8_t *start, size_t bytes)
{
    enum { COLLAPSE = 25, TRIES = 100 };
    for (int tries = 1; madvise(start, bytes, COLLAPSE) != 0; tries++) {
        if (errno != EAGAIN || tries == TRIES) /* The kernel may hold a page for a moment. */
            return false;
        usleep(1000);
    }
    return true;
}

void map_over(uint8_t *address, size_t bytes)
{
    CHECK(map(address, bytes, MAP_FIXED) == address);
}

uint8_t *map_if_free(uint8_t *address, size_t bytes)
{
    return map(address, bytes, MAP_FIXED_NOREPLACE);
}

struct rig rig_beside(const struct rig *rig)
{
    return (struct rig){rig->claes, rig->stream, map_random(BYTES), map_random(BYTES), BYTES};
}

struct rig rig_open(const char *cipher, const char *settings)
{
    struct rig rig = {.claes = test_load("device = %s\nroute = device\npin = always\nthreads = 1\n"
                                         "ciphers = all\nchunk_size = 128K\n%s",
                                         test_device(), settings)};
    rig.stream = open_stream(&rig.claes, cipher);
    return rig_beside(&rig);
}

void rig_close(struct rig *rig)
{
    test_stream_close(&rig->stream);
    test_unload(&rig->claes);
}

struct outcome rig_try(struct rig *rig)
{
    static uint8_t want[4 * BYTES];
    uint64_t before = test_counters(&rig->claes).direct_bytes;
    int length = 0;

    CHECK(rig->bytes <= sizeof want);
    test_stream_restart(&rig->stream, false);
    test_stream_expect(&rig->stream, rig->in, want, rig->bytes);
    CHECK(EVP_CipherUpdate(rig->stream.context, rig->out, &length, rig->in, (int)rig->bytes));
    CHECK_EQUAL(length, rig->bytes);
    return (struct outcome){memcmp(rig->out, want, rig->bytes) == 0 &&
                                test_stream_tag_is_right(&rig->stream),
                            test_counters(&rig->claes).direct_bytes - before};
}

uint64_t rig_update(struct rig *rig)
{
    struct outcome outcome = rig_try(rig);
    CHECK(outcome.right);
    return outcome.direct_bytes;
}

uint64_t rig_pin(struct rig *rig)
{
    uint64_t direct_bytes;
    for (double start = seconds_now(); (direct_bytes = rig_update(rig)) == 0;)
        check_patience(start);
    return direct_bytes;
}

void expect_staging(struct rig *rig)
{
    uint64_t before = test_counters(&rig->claes).device_bytes;
    for (int i = 0; i < 4; i++)
        CHECK_EQUAL(rig_update(rig), 0);
    CHECK_EQUAL(test_counters(&rig->claes).device_bytes - before, 4 * rig->bytes);
    CHECK(!layer_is_pinned(rig->in) && !layer_is_pinned(rig->out));
    expect_layer();
}

int watch_descriptor(void)
{
    for (int descriptor = 0; descriptor < 1024; descriptor++) {
        char path[32];
        char target[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
        if (readlink(path, target, sizeof target - 1) > 0 &&
            strstr(target, "[userfaultfd]") != NULL)
            return descriptor;
    }
    return -1;
}

int watch_as_program(const uint8_t *start, size_t bytes)
{
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register range = {.range = {(uintptr_t)start, bytes},
                                    .mode = UFFDIO_REGISTER_MODE_WP};
    int events = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    CHECK(ioctl(events, UFFDIO_API, &api) == 0);
    if (ioctl(events, UFFDIO_REGISTER, &range) == 0)
        return events;
    CHECK(errno == EBUSY && close(events) == 0);
    return -1;
}
