/* The thread that calls claes may have a small stack or a low priority. */
#include "test/safety/harness/harness.h"

#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static uint8_t data[8 * MIB];

static void on_thread(void *(*body)(void *), void *argument, size_t stack_bytes)
{
    pthread_attr_t attributes;
    pthread_t thread;

    CHECK(pthread_attr_init(&attributes) == 0);
    if (pthread_attr_setstacksize(&attributes, stack_bytes) != 0)
        test_skip("this system has no stacks of %zu bytes", stack_bytes);
    CHECK(pthread_create(&thread, &attributes, body, argument) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    pthread_attr_destroy(&attributes);
}

static void *use_and_close(void *argument)
{
    struct test_stream *stream = argument;
    for (int i = 0; i < 20; i++)
        test_stream_update(stream, data, data, 4 * KIB);
    for (int i = 0; i < 3; i++)
        test_stream_update(stream, data, data, MIB);
    test_stream_close(stream);
    return NULL;
}

static void small_stack(void)
{
    static const char *const settings[] = {"route = auto\nthreads = auto\nlog = debug",
                                           "log = debug", "device = no such device"};
    if (CLAES_SANITIZED)
        test_skip("the sanitizers need larger stacks");
    for (size_t i = 0; i < COUNT(settings); i++) {
        struct test_claes claes = load_on_device(settings[i]);
        for (size_t cipher = 0; cipher < TEST_CIPHERS; cipher += 3) {
            struct test_stream stream = open_stream(&claes, test_ciphers[cipher].name);
            test_stream_update(&stream, data, data, 16);
            on_thread(use_and_close, &stream, 16 * KIB);
        }
        CHECK(i != 1 || test_counters(&claes).device_bytes >= 9 * MIB);
        test_unload(&claes);
    }
}

/* How many workers run at `nice`. */
static size_t workers_at(int nice)
{
    size_t count = 0;
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads != NULL);
    for (const struct dirent *entry; (entry = readdir(threads)) != NULL;) {
        char path[300];
        char name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", entry->d_name);
        FILE *file = fopen(path, "r");
        if (file == NULL)
            continue;
        count += fgets(name, sizeof name, file) != NULL && strcmp(name, "claes-worker\n") == 0 &&
                 getpriority(PRIO_PROCESS, (id_t)strtol(entry->d_name, NULL, 10)) == nice;
        fclose(file);
    }
    closedir(threads);
    return count;
}

/* Only a little lower, or beside other tests it would hardly run. */
static int main_nice, low_nice;
static atomic_bool worker_seen;

static void *update_at_low_priority(void *stream)
{
    CHECK(setpriority(PRIO_PROCESS, 0, low_nice) == 0);
    while (!worker_seen)
        test_stream_update(stream, data, data, sizeof data);
    return NULL;
}

/* A worker that keeps the low priority may end before the update does, so this thread looks. */
static void start_workers_at_low_priority(struct test_stream *stream)
{
    pthread_t caller;
    CHECK(pthread_create(&caller, NULL, update_at_low_priority, stream) == 0);
    for (double start = seconds_now(); workers_at(low_nice) + workers_at(main_nice) == 0;
         check_patience(start))
        usleep(1000);
    worker_seen = true;
    CHECK(pthread_join(caller, NULL) == 0);
}

static void expect_priority_of_main(struct test_claes claes)
{
    main_nice = getpriority(PRIO_PROCESS, 0);
    low_nice = main_nice + 1;
    if (main_nice == 19)
        test_skip("this test runs at the lowest priority already");
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");
    start_workers_at_low_priority(&stream);
    for (double start = seconds_now(); workers_at(low_nice) > 0 || workers_at(main_nice) == 0;
         check_patience(start))
        test_stream_update(&stream, data, data, sizeof data);
    test_stream_close(&stream);
    test_unload(&claes);
}

static void low_priority(void)
{
    expect_priority_of_main(test_load("route = host\nthreads = 2"));
}

/* Without privileges, a thread cannot raise its priority again. */
static void low_priority_for_good(void)
{
    struct test_claes claes = test_load("route = host\nthreads = 2");
    forgive_leaks(); /* LeakSanitizer cannot trace a process that has changed its user. */
    CHECK(setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0}) == 0);
    CHECK(geteuid() != 0 || seteuid(65534) == 0);
    expect_priority_of_main(claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"small-stack", small_stack},
        {"low-priority", low_priority},
        {"low-priority-for-good", low_priority_for_good},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
