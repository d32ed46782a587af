/* A thread that gives up watched pages waits for the watcher, so it must never be left without one.
 */
#include "test/pins/rig.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static struct rig rig;
static pthread_t dropper;
static atomic_uint drops;
static atomic_bool stop;

/* The input's mapping has a page to spare, which is watched with it. */
static void open_and_pin(void)
{
    rig = rig_open("AES-128-CTR", "");
    rig.in = map_random(BYTES + PAGE);
    rig_pin(&rig);
    alarm(60);
}

static void *drop_spare_page(void *page)
{
    for (; !stop; usleep(100)) {
        CHECK(madvise(page, PAGE, MADV_DONTNEED) == 0);
        drops++;
    }
    return NULL;
}

static void start_dropping(void)
{
    CHECK(pthread_create(&dropper, NULL, drop_spare_page, rig.in + BYTES) == 0);
    while (drops == 0)
        usleep(100);
}

static void stop_dropping_and_unmap(void)
{
    stop = true;
    CHECK(pthread_join(dropper, NULL) == 0);
    CHECK(munmap(rig.in, BYTES + PAGE) == 0 && munmap(rig.out, BYTES) == 0);
}

static void replace_input_page(void)
{
    static uint8_t input[BYTES];

    memcpy(input, rig.in, BYTES);
    map_over(rig.in + BYTES / 4, PAGE);
    memcpy(rig.in, input, BYTES);
    rig.in[BYTES / 4 + 100] ^= 1;
}

static void update_and_unmap(void)
{
    replace_input_page();
    CHECK_EQUAL(rig_update(&rig), 0);
    stop_dropping_and_unmap();
}

/* The handler runs after the driver's and claes's, and before OpenSSL's. */
static void during_exit(void)
{
    prepare_for_pins();
    forgive_leaks();
    CHECK(OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CRYPTO_STRINGS, NULL));
    CHECK(atexit(update_and_unmap) == 0);
    open_and_pin();
    start_dropping();
}

static void during_fork(void)
{
    prepare_for_pins();
    open_and_pin();
    start_dropping();
    for (int i = 0; i < 5; i++) {
        pid_t child = fork_child();
        if (child == 0) {
            CHECK_EQUAL(watch_descriptor(), -1);
            replace_input_page();
            CHECK_EQUAL(rig_update(&rig), 0);
            _exit(munmap(rig.out, BYTES));
        }
        replace_input_page();
        rig_pin(&rig);
        expect_success(child);
    }
    stop_dropping_and_unmap();
    rig_close(&rig);
}

/* A copy of the descriptor stays open, as in the child of a raw clone(). */
static void during_unload(void)
{
    prepare_for_pins();
    open_and_pin();
    int copy = dup(watch_descriptor());
    CHECK(copy >= 0);
    start_dropping();
    rig_close(&rig);
    expect_no_opencl_objects();
    stop_dropping_and_unmap();
    CHECK(close(copy) == 0);
    CHECK_EQUAL(watch_descriptor(), -1);
}

/* As a daemon does. The number then names a pipe, which claes must neither read nor close. */
static void descriptor_closed(void)
{
    static const char text[64] = "The program's own";
    char got[sizeof text];
    int ends[2];

#ifdef __SANITIZE_THREAD__
    test_skip("ThreadSanitizer reports the closing of a descriptor that is in use");
#endif
    prepare_for_pins();
    open_and_pin();
    int number = watch_descriptor();
    CHECK(pipe2(ends, O_NONBLOCK) == 0 && write(ends[1], text, sizeof text) == sizeof text);
    await_quiet(20);
    CHECK(number >= 0 && dup2(ends[0], number) == number);
    for (int i = 0; i < 3; i++) {
        replace_input_page();
        rig_pin(&rig);
    }
    CHECK_EQUAL(test_counters(&rig.claes).device_errors, 0);
    rig_close(&rig);
    CHECK_EQUAL(read(number, got, sizeof got), sizeof got);
}

/* As programs that hold keys do. Plain MADV_DONTNEED is then refused, and raises no event. */
static void all_memory_locked(void)
{
    prepare_for_pins();
    if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0 ||
        mmap(NULL, 1024 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        test_skip("this process may not lock all its memory");
    alarm(60);
    open_and_pin();
    replace_input_page();
    rig_pin(&rig);
    rig_close(&rig);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"during-exit", during_exit},
        {"during-fork", during_fork},
        {"during-unload", during_unload},
        {"descriptor-closed", descriptor_closed},
        {"all-memory-locked", all_memory_locked},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
