/* The guards against stale pins and late downloads, each in the moment that only it covers. */
#include "provider/claes.h"
#include "test/pins/rig.h"

#include <errno.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* What happens to the watcher at its next event, by way of this program's own system calls. */
static _Atomic enum mishap { NONE, HELD_BEFORE_READING, HELD_AFTER_READING, MISSES_IT } mishap;
static atomic_uint events_to_spare;
static atomic_bool held, let_go, let_go_at_registration;

/* The guards for changes that raise no event would stand in for those that are tested here. So
 * claes sees no page fault and, while a mishap is afoot, finds every range registered. */
static atomic_bool all_registered;

__attribute__((visibility("default"))) int getrusage(__rusage_who_t who, struct rusage *usage)
{
    int result = (int)syscall(SYS_getrusage, who, usage);
    usage->ru_minflt = usage->ru_majflt = 0;
    return result;
}

static bool befalls(enum mishap which)
{
    char name[16];
    if (mishap != which || prctl(PR_GET_NAME, name) != 0 || strcmp(name, "claes-watcher") != 0)
        return false;
    if (events_to_spare == 0)
        return atomic_exchange(&mishap, NONE) == which;
    events_to_spare--;
    return false;
}

/* Not for ever, as the update may free memory that is watched. */
static void hold(void)
{
    double limit = let_go_at_registration ? 0.2 : 2;
    held = true;
    for (double start = seconds_now(); !let_go && seconds_now() - start < limit;)
        usleep(500);
    held = false;
}

__attribute__((visibility("default"))) int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (request == UFFDIO_CONTINUE && all_registered) {
        errno = EINVAL;
        return -1;
    }
    if (request == UFFDIO_REGISTER && let_go_at_registration && held) {
        let_go = true;
        usleep(50000);
    }
    return (int)syscall(SYS_ioctl, fd, request, argument);
}

__attribute__((visibility("default"))) int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    struct timespec limit = {timeout / 1000, timeout % 1000 * 1000000L};
    int ready = ppoll(fds, nfds, timeout >= 0 ? &limit : NULL, NULL);
    if (ready > 0 && befalls(HELD_BEFORE_READING))
        hold();
    return ready;
}

__attribute__((visibility("default"))) ssize_t read(int fd, void *buf, size_t nbytes)
{
    ssize_t got = readv(fd, &(struct iovec){buf, nbytes}, 1);
    if (got > 0 && befalls(HELD_AFTER_READING))
        hold();
    return got > 0 && befalls(MISSES_IT) ? 0 : got;
}

static struct rig pinned_rig(const char *cipher, const char *settings)
{
    struct rig rig = rig_open(cipher, settings);
    rig_pin(&rig);
    expect_layer();
    return rig;
}

static void expect_pin_unused(struct rig *rig, const uint8_t *old_input)
{
    memcpy(rig->in, old_input, BYTES);
    rig->in[BYTES / 3] ^= 1;
    all_registered = true;
    CHECK_EQUAL(rig_update(rig), 0);
    all_registered = false;
    CHECK_EQUAL(mishap, NONE);
    let_go = true;
    rig_pin(rig);
    CHECK_EQUAL(test_counters(&rig->claes).device_errors, 0);
}

static void *map_over_input(void *in)
{
    map_over(in, BYTES);
    return NULL;
}

/* The other thread is still in the kernel when its new pages are in use. */
static void event_not_yet_read(void)
{
    static uint8_t input[BYTES];
    pthread_t thread;

    prepare_for_pins();
#ifdef __SANITIZE_THREAD__
    test_skip("ThreadSanitizer takes a mapping for a write at the end of mmap()");
#endif
    struct rig rig = pinned_rig("AES-128-CTR", "");
    memcpy(input, rig.in, BYTES);
    *rig.in = *input = 1;
    rig_pin(&rig);
    mishap = HELD_BEFORE_READING;
    CHECK(pthread_create(&thread, NULL, map_over_input, rig.in) == 0);
    for (double start = seconds_now(); mishap != NONE || *(volatile uint8_t *)rig.in != 0;
         usleep(100))
        check_patience(start);
    expect_pin_unused(&rig, input);
    CHECK(pthread_join(thread, NULL) == 0);
    rig_close(&rig);
}

static void event_read_but_not_noted(void)
{
    static uint8_t input[BYTES];

    prepare_for_pins();
    struct rig rig = pinned_rig("AES-128-CTR", "");
    memcpy(input, rig.in, BYTES);
    mishap = HELD_AFTER_READING;
    CHECK(madvise(rig.in, BYTES, MADV_DONTNEED) == 0);
    for (double start = seconds_now(); mishap != NONE; usleep(100))
        check_patience(start);
    expect_pin_unused(&rig, input);
    rig_close(&rig);
}

/* The page is in the middle of a batch, where the check of a batch's ends does not look. */
static void event_missed(void)
{
    static const char *const ciphers[] = {"AES-128-ECB", "AES-128-CTR", "AES-128-GCM",
                                          "AES-128-XTS"};

    prepare_for_pins();
    layer_reuse_context();
    for (size_t i = 0; i < COUNT(ciphers); i++) {
        bool output = i == 1;
        test_note("%s, a page of the %s", ciphers[i], output ? "output" : "input");
        struct rig rig = pinned_rig(ciphers[i], "chunk_size = 256K");
        mishap = MISSES_IT;
        map_over((output ? rig.out : rig.in) + BYTES / 2, PAGE);
        for (double start = seconds_now(); mishap != NONE; usleep(100))
            check_patience(start);
        (output ? rig.out : rig.in)[BYTES / 2] = 0;
        all_registered = true;
        for (double start = seconds_now(); test_counters(&rig.claes).device_errors == 0;
             check_patience(start))
            CHECK(rig_update(&rig) < BYTES);
        all_registered = false;
        CHECK(was_logged("a wrong page"));
        rig_close(&rig);
    }
}

static void self_test_misses_an_event(void)
{
    prepare_for_pins();
    mishap = MISSES_IT;
    struct rig rig = rig_open("AES-128-CTR", "");
    expect_staging(&rig);
    CHECK_EQUAL(mishap, NONE);
    rig_close(&rig);
}

/* The event that ends the self-test's first half is noted late, as on a busy machine. */
static void self_test_with_a_slow_watcher(void)
{
    prepare_for_pins();
    let_go_at_registration = true;
    events_to_spare = 1;
    mishap = HELD_AFTER_READING;
    struct rig rig = pinned_rig("AES-128-CTR", "");
    CHECK_EQUAL(mishap, NONE);
    rig_close(&rig);
}

/* The driver is slow to release the pin, whose address is the first that mmap() would give. */
static void own_memory_avoids_stale_pins(void)
{
    static uint8_t *blocks[200];

    prepare_for_pins();
    struct rig rig = pinned_rig("AES-128-CTR", "");
    await_quiet(50);
    layer_arm((struct layer_fault){LAYER_BLOCK, LAYER_RELEASE, 1});
    CHECK(munmap(rig.in, BYTES) == 0);
    await_fault();
    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = claes_alloc(rig.claes.provider, BYTES / 4);
        CHECK(blocks[i] != NULL);
        CHECK(!layer_is_pinned(blocks[i]) && !layer_is_pinned(blocks[i] + BYTES / 4 - 1));
    }
    CHECK(layer_is_pinned(rig.in));
    layer_disarm();
    for (size_t i = 0; i < COUNT(blocks); i++)
        claes_free(blocks[i]);
    rig_close(&rig);
}

/* The program has the output for itself again when the download lands. */
static void expect_no_late_write(size_t skew, uint64_t nth)
{
    static uint8_t want[3 * BYTES];
    struct rig rig = rig_open("AES-128-ECB", "device_timeout = 1");
    uint8_t *memory = map_random(sizeof want);

    test_note("download %u, %zu bytes into a page", (unsigned)nth, skew);
    rig.bytes = 2 * BYTES;
    rig.in = map_random(rig.bytes);
    rig.out = memory + skew;
    rig_pin(&rig);
    memset(memory, 0, sizeof want);
    arm_hang((struct layer_fault){LAYER_STALL, LAYER_READ, nth});
    CHECK(rig_update(&rig) < rig.bytes);
    CHECK(layer_fired());
    CHECK_EQUAL(test_counters(&rig.claes).device_errors, 1);

    memset(memory, 0x5c, sizeof want);
    end_hang();
    CHECK_BYTES(memory, memset(want, 0x5c, sizeof want), sizeof want);
    rig_close(&rig);
}

static void prepare_for_timeouts(void)
{
    prepare_for_pins();
    forgive_leaks();
    layer_reuse_context();
    struct rig rig = pinned_rig("AES-128-ECB", "");
    rig.in = map_random(2 * BYTES);
    rig.out = map_random(2 * BYTES) + 1000;
    rig_pin(&rig);
    rig_close(&rig);
}

static void late_download(void)
{
    prepare_for_timeouts();
    expect_no_late_write(0, 1);
}

/* With the input aligned and the output not, each batch shares a page with the next. */
static void late_download_on_shared_pages(void)
{
    prepare_for_timeouts();
    expect_no_late_write(1000, 2);
}

/* The update begins and ends in mid-page, and the program has the rest of those pages. */
static void late_download_into_claes_memory(void)
{
    enum { SKEW = 1008, ROOM = 2 * BYTES };
    static uint8_t want[ROOM];

    prepare_for_timeouts();
    struct rig rig = rig_open("AES-128-ECB", "chunk_size = 256K\ndevice_timeout = 1");
    uint8_t *memory = claes_alloc(rig.claes.provider, ROOM);
    rig.in = claes_alloc(rig.claes.provider, BYTES);
    CHECK(memory != NULL && rig.in != NULL);
    rig.out = memory + SKEW;
    rig_pin(&rig);
    memset(memory, 0x5c, ROOM);
    memset(want, 0x5c, ROOM);
    arm_hang((struct layer_fault){LAYER_STALL, LAYER_READ, 1});
    CHECK_EQUAL(rig_update(&rig), 0);
    CHECK(layer_fired());
    CHECK_EQUAL(test_counters(&rig.claes).device_errors, 1);

    memset(rig.out, 0x5c, BYTES);
    end_hang();
    CHECK_BYTES(memory, want, ROOM);
    claes_free(rig.in);
    claes_free(memory);
    rig_close(&rig);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"event-not-yet-read", event_not_yet_read},
        {"event-read-but-not-noted", event_read_but_not_noted},
        {"event-missed", event_missed},
        {"self-test-misses-an-event", self_test_misses_an_event},
        {"self-test-with-a-slow-watcher", self_test_with_a_slow_watcher},
        {"own-memory-avoids-stale-pins", own_memory_avoids_stale_pins},
        {"late-download", late_download},
        {"late-download-on-shared-pages", late_download_on_shared_pages},
        {"late-download-into-claes-memory", late_download_into_claes_memory},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
