/* Which buffers are pinned, when, and for how long. */
#include "test/pins/rig.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static void unmap_buffers(const struct rig *rig)
{
    CHECK(munmap(rig->in, rig->bytes) == 0 && munmap(rig->out, rig->bytes) == 0);
}

/* An update stages if the watcher is behind, as it may be on a busy machine. */
static void by_the_third_update(void)
{
    prepare_for_pins();
    struct rig rig = rig_open("AES-128-CTR", "");
    for (int tries = 0;; rig = rig_beside(&rig)) {
        CHECK(++tries <= 3);
        CHECK_EQUAL(rig_update(&rig), 0);
        CHECK(!layer_is_pinned(rig.in) && !layer_is_pinned(rig.out));
        (void)rig_update(&rig);
        if (rig_update(&rig) == BYTES)
            break;
    }
    CHECK(layer_is_pinned(rig.in) && layer_is_pinned(rig.out));
    stop_time(); /* So the pins cannot go for being idle. */
    unmap_buffers(&rig);
    for (double start = seconds_now(); layer_is_pinned(rig.in) || layer_is_pinned(rig.out);
         usleep(1000))
        check_patience(start);
    resume_time();
    rig_close(&rig);
}

/* The device does all but the ragged ends, and nothing around the output is written. */
static void expect_part_pinned(struct rig rig, size_t in_at, size_t out_at, size_t bytes)
{
    static uint8_t want[4 * BYTES];
    uint8_t *whole = rig.out;

    test_note("%zu bytes from %zu to %zu", bytes, in_at, out_at);
    memcpy(want, whole, sizeof want);
    rig.in += in_at;
    rig.out += out_at;
    rig.bytes = bytes;
    uint64_t direct_bytes = rig_pin(&rig);
    CHECK(direct_bytes >= bytes - 2 * PAGE - 48);
    CHECK(direct_bytes <= bytes - (0 - out_at) % PAGE - (out_at + bytes) % PAGE);
    CHECK(direct_bytes <= bytes - (0 - in_at) % PAGE - (in_at + bytes) % PAGE);
    memcpy(want + out_at, rig.out, bytes);
    CHECK_BYTES(whole, want, sizeof want);
}

static void expect_any_part_pinned(const char *cipher, bool encrypt)
{
    static const size_t skews[][2] = {{1, 1},    {16, 16},  {0, 4095},
                                      {4095, 0}, {4081, 7}, {100, 3000}};
    struct test_random random = {3};

    prepare_for_pins();
    struct rig rig = rig_open(cipher, "");
    rig.stream.keying.encrypt = encrypt;
    for (size_t i = 0; i < COUNT(skews); i++) {
        rig.in = map_random(4 * BYTES);
        rig.out = map_random(4 * BYTES);
        expect_part_pinned(rig, BYTES + skews[i][0], 2 * BYTES + skews[i][1],
                           BYTES + 16 + test_random_below(&random, 2 * PAGE));
    }
    expect_part_pinned(rig, 0, 0, 4 * BYTES);
    for (int i = 0; i < 6; i++)
        expect_part_pinned(rig, test_random_below(&random, 2 * BYTES),
                           test_random_below(&random, 2 * BYTES),
                           BYTES + 16 + test_random_below(&random, BYTES - 16));
    CHECK(layer_is_pinned(rig.in) && layer_is_pinned(rig.in + 4 * BYTES - 1));
    rig_close(&rig);
}

static void any_alignment_and_part(void)
{
    expect_any_part_pinned("AES-128-CTR", true);
}

/* The hashes of the ragged ends join the device's. */
static void any_part_of_gcm(void)
{
    expect_any_part_pinned("AES-128-GCM", false);
}

/* Their pages can change with no event in this process. */
static void files_and_shared_memory(void)
{
    static const int kinds[] = {MAP_SHARED, MAP_PRIVATE, MAP_SHARED | MAP_ANONYMOUS};

    prepare_for_pins();
    struct rig rig = rig_open("AES-128-CTR", "");
    int file = memfd_create("buffer", MFD_CLOEXEC);
    CHECK(ftruncate(file, BYTES) == 0);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct rig other = rig_beside(&rig);
        uint8_t *buffer = i % 2 ? other.out : other.in;
        test_note("mapped with flags %#x", (unsigned)kinds[i]);
        rig_pin(&rig);
        for (int use = 0; use < 8; use++)
            (void)rig_update(&rig);
        CHECK(mmap(buffer, BYTES, PROT_READ | PROT_WRITE, kinds[i] | MAP_FIXED, file, 0) == buffer);
        expect_staging(&other);
    }
    rig_close(&rig);
}

static void watched_by_the_program(void)
{
    prepare_for_pins();
    struct rig rig = rig_open("AES-128-CTR", "");
    int own = watch_as_program(rig.in, BYTES);
    CHECK(own >= 0);
    expect_staging(&rig);
    rig_close(&rig);
    CHECK_EQUAL(watch_as_program(rig.in, BYTES), -1);
}

static void expect_staging_under_filter(uint32_t verdict)
{
    static const uint32_t refused[] = {SYS_userfaultfd};

    confine(refused, COUNT(refused), verdict, SECCOMP_RET_ALLOW);
    struct rig rig = rig_open("AES-128-CTR", "");
    expect_staging(&rig);
    rig_close(&rig);
    CHECK_EQUAL(logged_lines(), 0);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
}

static void userfaultfd_refused(void)
{
    expect_staging_under_filter(SECCOMP_RET_ERRNO | EPERM);
}

/* A core dump of the child that tries the call would hold all of the program's memory. */
static void userfaultfd_kills(void)
{
    char folder[] = "/tmp/claes-cores-XXXXXX";
    struct rlimit core, after;

    CHECK(getrlimit(RLIMIT_CORE, &core) == 0);
    core.rlim_cur = core.rlim_max;
    CHECK(setrlimit(RLIMIT_CORE, &core) == 0 && mkdtemp(folder) != NULL && chdir(folder) == 0);
    expect_staging_under_filter(SECCOMP_RET_KILL_PROCESS);
    CHECK(chdir("/") == 0 && rmdir(folder) == 0);
    CHECK(getrlimit(RLIMIT_CORE, &after) == 0 && after.rlim_cur == core.rlim_cur);
}

static void userfaultfd_traps(void)
{
    CHECK(signal(SIGSYS, _exit) != SIG_ERR);
    expect_staging_under_filter(SECCOMP_RET_TRAP);
    CHECK(signal(SIGSYS, SIG_DFL) == _exit);
}

static void filter_allows_userfaultfd(void)
{
    static const uint32_t fatal[] = {SYS_reboot};

    prepare_for_pins();
    confine(fatal, COUNT(fatal), SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    struct rig rig = rig_open("AES-128-CTR", "");
    CHECK_EQUAL(rig_pin(&rig), BYTES);
    rig_close(&rig);
}

static void turned_off(void)
{
    static const char *const settings[] = {"pin = never", "pin_limit = 0", "pin_limit = 128K",
                                           "pin = auto"};

    prepare_for_pins();
    layer_reuse_context();
    layer_disguise((struct layer_disguise){.platform = "Another vendor"});
    for (size_t i = 0; i < COUNT(settings); i++) {
        test_note("%s", settings[i]);
        struct rig rig = rig_open("AES-128-CTR", settings[i]);
        expect_staging(&rig);
        rig_close(&rig);
    }
}

static void in_place_only_under_always(void)
{
    prepare_for_pins();
    layer_reuse_context();
    layer_disguise(
        (struct layer_disguise){.gpu = true, .discrete = true, .platform = "NVIDIA CUDA"});
    struct rig rig = rig_open("AES-128-CTR", "device = gpu");
    rig.out = rig.in;
    CHECK_EQUAL(rig_pin(&rig), BYTES);
    rig_close(&rig);

#ifdef __x86_64__
    rig = rig_open("AES-128-CTR", "device = gpu\npin = auto");
    struct rig in_place = rig_beside(&rig);
    in_place.out = in_place.in;
    expect_staging(&in_place);
    rig_pin(&rig);
    rig.out = rig.in;
    CHECK_EQUAL(rig_update(&rig), 0);
    rig_close(&rig);
#endif
}

/* The buffers that are used most are also the ones that were used longest ago. */
static void least_used_go_first(void)
{
    prepare_for_pins();
    struct rig often = rig_open("AES-128-CTR", "pin_limit = 1M");
    struct rig seldom = rig_beside(&often);
    struct rig last = rig_beside(&often);

    for (int i = 0; i < 12; i++) {
        (void)map_random(
            PAGE); /* A page fault has the pins made anew, which must keep the count. */
        rig_pin(&often);
    }
    rig_pin(&seldom);
    CHECK(layer_is_pinned(often.in) && layer_is_pinned(seldom.in));
    rig_pin(&last);
    CHECK(layer_is_pinned(often.in) && layer_is_pinned(often.out));
    CHECK(!layer_is_pinned(seldom.in) && !layer_is_pinned(seldom.out));
    rig_close(&often);
}

static void buffers_never_come_back(void)
{
    bool ever_watched = false;

    prepare_for_pins();
    struct rig rig = rig_open("AES-128-CTR", "");
    (void)rig_update(&rig);
    double start = seconds_now();
    for (int ignored = 0; ignored < 5; check_patience(start)) {
        (void)rig_update(&rig);
        (void)rig_update(&rig);
        int own = watch_as_program(rig.in, BYTES);
        ever_watched |= own < 0;
        ignored = own < 0 ? 0 : ignored + 1;
        CHECK(own < 0 || close(own) == 0);
        map_over(rig.in, BYTES);
        map_over(rig.out, BYTES);
        usleep(2000);
    }
    CHECK(ever_watched);
    rig_pin(&rig);
    rig_close(&rig);
}

static void no_start_for_fresh_buffers(void)
{
    const size_t bytes = 32 * MIB;
    int length;

    prepare_for_pins();
#ifdef __x86_64__
    if (!__builtin_cpu_supports("aes"))
#endif
        test_skip("staging may be faster than this host");
    struct rig rig = rig_open("AES-128-CTR", "route = auto\nchunk_size = auto");
    uint8_t *in = map_random(bytes);
    uint8_t *out = map_random(bytes);
    for (double spent = 0; spent < 1;) {
        map_over(in, bytes);
        map_over(out, bytes);
        double start = seconds_now();
        CHECK(EVP_CipherUpdate(rig.stream.context, out, &length, in, (int)bytes));
        spent += seconds_now() - start;
    }
    CHECK(!opencl_is_loaded());
    for (double start = seconds_now(); layer_all_calls() == 0; check_patience(start))
        CHECK(EVP_CipherUpdate(rig.stream.context, out, &length, in, (int)bytes));
    rig_close(&rig);
}

static void idle_pins_go(void)
{
    prepare_for_pins();
    struct rig busy = rig_open("AES-128-CTR", "");
    struct rig idle = rig_beside(&busy);

    rig_pin(&busy);
    double start = seconds_now(), last_used = seconds_for_claes();
    for (rig_pin(&idle); layer_is_pinned(idle.in) || layer_is_pinned(idle.out); usleep(100000)) {
        CHECK(layer_is_pinned(busy.in));
        (void)rig_update(&busy);
        skip_time(0.4);
        check_patience(start);
    }
    CHECK(seconds_for_claes() - last_used > 4);
    rig_pin(&idle);
    rig_close(&busy);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"by-the-third-update", by_the_third_update},
        {"any-alignment-and-part", any_alignment_and_part},
        {"any-part-of-gcm", any_part_of_gcm},
        {"files-and-shared-memory", files_and_shared_memory},
        {"watched-by-the-program", watched_by_the_program},
        {"userfaultfd-refused", userfaultfd_refused},
        {"userfaultfd-kills", userfaultfd_kills},
        {"userfaultfd-traps", userfaultfd_traps},
        {"filter-allows-userfaultfd", filter_allows_userfaultfd},
        {"turned-off", turned_off},
        {"in-place-only-under-always", in_place_only_under_always},
        {"least-used-go-first", least_used_go_first},
        {"buffers-never-come-back", buffers_never_come_back},
        {"no-start-for-fresh-buffers", no_start_for_fresh_buffers},
        {"idle-pins-go", idle_pins_go},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
