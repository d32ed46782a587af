/* Processes that may not make system calls, may not start threads, or run with raised privileges.
 */
#include "test/safety/harness/harness.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static void report_system_call(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    FAIL("system call %d was made", info->si_syscall);
}

/* `write` is for failures' messages; the caller checks that claes logged nothing. */
static void allow_only_allocation(void)
{
    static const uint32_t allowed[] = {SYS_brk,     SYS_mmap,     SYS_munmap, SYS_mremap,
                                       SYS_madvise, SYS_mprotect, SYS_write,  SYS_exit_group};
    const struct sigaction trap = {.sa_sigaction = report_system_call, .sa_flags = SA_SIGINFO};

    CHECK(sigaction(SIGSYS, &trap, NULL) == 0);
    confine(allowed, COUNT(allowed), SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP);
}

/* Everything that a program does with a cipher, on `total` bytes for each key and IV. */
static void use_lightly(const struct test_claes *claes, const char *cipher, size_t update,
                        size_t total)
{
    struct test_stream stream = open_stream(claes, cipher);
    uint8_t last[32];
    int length;

    test_stream_feed(&stream, 16, false);
    while (stream.offset + update <= total)
        test_stream_feed(&stream, update, true);
    CHECK(test_stream_tag_is_right(&stream));
    stream.keying.encrypt = false;
    test_stream_restart(&stream, true);
    test_stream_feed(&stream, update, true);

    struct test_stream copy = test_stream_copy(&stream);
    test_stream_feed(&copy, 64, true);
    CHECK(copy.tagger != NULL || EVP_CipherFinal_ex(copy.context, last, &length));
    test_stream_close(&copy);
    test_stream_close(&stream);
}

/* The child is confined before its first use of claes, so no lazy set-up can hide. */
static void expect_no_system_call(struct test_claes claes, size_t update, size_t total)
{
    uint8_t block[16] = {0};
    struct test_random random = {1};
    struct test_keying keying = test_keying("AES-128-CTR", &random);

    /* OpenSSL has lazy set-up of its own. */
    test_oracle(&keying, 0, block, block, sizeof block);
    EVP_CIPHER_free(test_fetch(&claes, "AES-128-CTR"));

    pid_t child = fork_child();
    if (child == 0) {
        allow_only_allocation();
        for (size_t i = 0; i < TEST_ALL_CIPHERS; i++)
            use_lightly(&claes, test_ciphers[i].name, update, total);
        CHECK(test_counters(&claes).host_bytes > TEST_ALL_CIPHERS * (total - update));
        syscall(SYS_exit_group, 0);
    }
    expect_success(child);
    CHECK(!opencl_is_loaded());
    test_unload(&claes);
    CHECK_EQUAL(logged_lines(), 0);
}

static void small_operations(void)
{
    size_t threads = thread_count();
    struct test_claes claes = test_load("\n");

    CHECK_EQUAL(thread_count(), threads);
    expect_no_system_call(claes, 4 * KIB, 127 * KIB);
    expect_no_system_call(test_load("route = device"), 127 * KIB, 128 * KIB - 1);
    expect_no_system_call(test_load("route = device\nreadahead = on\nhost = ttable"), 48, 64 * KIB);
    expect_no_system_call(test_load("offload_threshold = 2M"), MIB, MIB + 16);
}

/* OpenSSH's sandboxed process may pass any amount of data in packets. */
static void long_stream_of_packets(void)
{
    expect_no_system_call(test_load("\n"), 32 * KIB, 4 * MIB);
}

/* As sshd's: opening fails, a few calls work, and all others kill. */
static void confine_as_sshd_does(void)
{
    static const uint32_t refused[] = {SYS_openat, SYS_newfstatat, SYS_statx};
    static const uint32_t harmless[] = {
        SYS_openat, SYS_newfstatat, SYS_statx,    SYS_brk,           SYS_mmap,          SYS_munmap,
        SYS_mremap, SYS_madvise,    SYS_mprotect, SYS_write,         SYS_exit_group,    SYS_close,
        SYS_futex,  SYS_getpid,     SYS_gettid,   SYS_clock_gettime, SYS_rt_sigprocmask};
    const struct sigaction trap = {.sa_sigaction = report_system_call, .sa_flags = SA_SIGINFO};

    CHECK(sigaction(SIGSYS, &trap, NULL) == 0);
    confine(refused, COUNT(refused), SECCOMP_RET_ERRNO | EACCES, SECCOMP_RET_ALLOW);
    confine(harmless, COUNT(harmless), SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP);
}

static void large_updates_in_sshd(void)
{
    static const char *const settings[] = {
        "\n",
        "offload_threshold = 0",
        "threads = 4\nlog = debug",
        "route = device\noffload_threshold = 1K",
        "readahead = on\ndevice = cpu",
        "host = reference\ndevice = gpu",
    };
    if (CLAES_SANITIZED)
        test_skip("the sanitizers make system calls of their own");
    for (size_t i = 0; i < COUNT(settings); i++) {
        test_note("%s", settings[i]);
        struct test_claes claes = test_load("%s", settings[i]);
        use_lightly(&claes, "AES-128-CTR", 16, 16);
        pid_t child = fork_child();
        if (child == 0) {
            confine_as_sshd_does();
            use_lightly(&claes, "AES-128-CTR", 4 * KIB, 512 * KIB);
            use_lightly(&claes, "AES-128-CTR", MIB, 4 * MIB);
            use_lightly(&claes, "AES-256-GCM", MIB, 2 * MIB);
            syscall(SYS_exit_group, 0);
        }
        expect_success(child);
        test_unload(&claes);
    }
}

/* As systemd's `SystemCallFilter=~@resources`, on a thread that is bound to one CPU. */
static void *forbid_scheduling_calls(void *unused)
{
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET((size_t)sched_getcpu(), &here);
    CHECK(sched_setaffinity(0, sizeof here, &here) == 0);

    static const uint32_t fatal[] = {SYS_sched_setaffinity, SYS_sched_setscheduler,
                                     SYS_setpriority};
    confine(fatal, COUNT(fatal), SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    size_t threads = thread_count();
    struct test_claes claes = test_load("route = host\nthreads = 8");
    use_lightly(&claes, "AES-128-CTR", 8 * MIB, 256 * MIB);
    CHECK(thread_count() > threads);
    test_unload(&claes);
    return unused;
}

static void scheduling_calls_kill(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, forbid_scheduling_calls, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void *do_nothing(void *argument)
{
    return argument;
}

static void forbid_threads(void)
{
    static const uint32_t refused[] = {SYS_clone, SYS_clone3};
    pthread_t thread;

    /* LeakSanitizer needs a thread too. */
    forgive_leaks();
    confine(refused, COUNT(refused), SECCOMP_RET_ERRNO | EAGAIN, SECCOMP_RET_ALLOW);
    CHECK(pthread_create(&thread, NULL, do_nothing, NULL) != 0);
}

static void no_threads_for_the_pool(void)
{
    forbid_threads();
    struct test_claes claes = test_load("route = host\nthreads = 8");
    struct test_stream stream = open_stream(&claes, "AES-256-CTR");
    for (int i = 0; i < 3; i++)
        test_stream_feed(&stream, 8 * MIB + 1, true);
    test_stream_close(&stream);
    test_unload(&claes);
}

/* A driver needs threads of its own, and may abort without them, so it must be left alone. */
static void expect_driver_left_alone(struct test_claes *claes)
{
    CHECK(!opencl_is_loaded());
    CHECK_EQUAL(test_counters(claes).device_errors, 1);
    test_unload(claes);
    CHECK_EQUAL(logged_lines(), 1);
}

static void no_threads_for_a_background_start(void)
{
    forbid_threads();
    struct test_claes claes = load_with_slow_host("");
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");
    for (double start = seconds_now(); logged_lines() == 0; check_patience(start))
        test_stream_feed(&stream, MIB, true);
    test_stream_feed(&stream, MIB, true);
    test_stream_close(&stream);
    expect_driver_left_alone(&claes);
}

static void no_threads_for_a_forced_start(void)
{
    forbid_threads();
    struct test_claes claes = load_on_device("");
    for (enum workload_id id = 0; id < WORKLOADS; id++)
        expect_on_host(&claes, id);
    expect_driver_left_alone(&claes);
}

/* Read-ahead starts the device but not the pool, so the caller has to run every lane. */
static void no_threads_once_the_device_runs(void)
{
    struct test_claes claes = load_on_device("threads = 4");
    expect_on_device(&claes, READ_AHEAD);

    forbid_threads();
    uint64_t before = test_counters(&claes).device_bytes;
    struct test_stream stream = open_stream(&claes, "AES-128-ECB");
    test_stream_feed(&stream, 4 * MIB, true);
    test_stream_close(&stream);
    /* Some drivers want a thread for each queue. */
    struct test_counters counters = test_counters(&claes);
    CHECK(counters.device_bytes - before == 4 * MIB || counters.device_errors == 1);
    test_unload(&claes);
}

static void log_a_line(void)
{
    struct test_claes claes = load_on_device("device = none\nlog = info");
    expect_on_host(&claes, STAGED_CTR);
    test_unload(&claes);
}

/* Each of these raises a fatal signal in a thread that writes to standard error. */
static void log_cannot_be_written(void)
{
    int ends[2];
    struct rlimit limit;

    log_a_line();
    CHECK_EQUAL(logged_lines(), 1);
    CHECK(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    struct test_claes claes = load_on_device("device = none\nlog = info");
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, limit.rlim_max}) == 0);
    test_unload(&claes);
    CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    CHECK_EQUAL(logged_lines(), 1);

    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR && pipe(ends) == 0 && close(ends[0]) == 0);
    CHECK(dup2(ends[1], STDERR_FILENO) == STDERR_FILENO);
    log_a_line();
}

static const char privileged_flag[] = "--privileged";

/* To the kernel, a program whose real and effective users differ is a set-uid program. */
static void set_uid(void)
{
    const uid_t nobody = 65534;

    CHECK(setenv("CLAES_TEST_DEVICE", test_device(), 1) == 0);
    CHECK(setenv("CLAES_ROUTE", "a value that would fail the load", 1) == 0);
    CHECK(setenv("XDG_CACHE_HOME", scratch_folder(), 1) == 0);
    if (geteuid() != 0 || setreuid(nobody, 0) != 0)
        test_skip("only root can run a set-uid program of its own");
    execl("/proc/self/exe", "sandbox", privileged_flag, (char *)NULL);
    FAIL("exec: %s", strerror(errno));
}

static void run_privileged(void)
{
    if (getauxval(AT_SECURE) == 0)
        test_skip("this kernel does not mark set-uid programs");
    struct test_claes claes = load_on_device("");
    for (enum workload_id id = 0; id < WORKLOADS; id++)
        expect_on_host(&claes, id);
    test_unload(&claes);
    CHECK(!opencl_is_loaded());

    const char *cache = getenv("XDG_CACHE_HOME");
    CHECK(cache != NULL && count_entries(cache) == 0);
    _exit(0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"small-operations", small_operations},
        {"long-stream-of-packets", long_stream_of_packets},
        {"large-updates-in-sshd", large_updates_in_sshd},
        {"scheduling-calls-kill", scheduling_calls_kill},
        {"no-threads-for-the-pool", no_threads_for_the_pool},
        {"no-threads-for-a-background-start", no_threads_for_a_background_start},
        {"no-threads-for-a-forced-start", no_threads_for_a_forced_start},
        {"no-threads-once-the-device-runs", no_threads_once_the_device_runs},
        {"log-cannot-be-written", log_cannot_be_written},
        {"set-uid", set_uid},
    };
    if (argc == 2 && strcmp(argv[1], privileged_flag) == 0)
        run_privileged();
    CHECK(setenv("CLAES_CIPHERS", "all", 1) == 0);
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
