/* Loading, unloading and long use leave nothing behind. */
#include "provider/claes.h"
#include "test/safety/harness/harness.h"
#include "test/safety/harness/heap.h"
#include "test/safety/layer/layer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct usage {
    size_t threads, descriptors, heap;
    uint64_t resident;
    struct layer_census opencl;
};

static struct usage usage_now(void)
{
    return (struct usage){thread_count(), count_entries("/proc/self/fd"), heap_bytes(),
                          peak_resident_bytes(), layer_census()};
}

static void expect_no_growth(const struct usage *before)
{
    /* A thread that has been joined is still listed for a moment. */
    for (double start = seconds_now(); thread_count() > before->threads; usleep(1000))
        check_patience(start);

    struct usage now = usage_now();
    CHECK_EQUAL(now.descriptors, before->descriptors);
    CHECK_EQUAL(now.heap, before->heap);
    CHECK_EQUAL(now.opencl.contexts, before->opencl.contexts);
    CHECK_EQUAL(now.opencl.programs, before->opencl.programs);
    CHECK_EQUAL(now.opencl.kernels, before->opencl.kernels);
    CHECK_EQUAL(now.opencl.queues, before->opencl.queues);
    CHECK_EQUAL(now.opencl.buffers, before->opencl.buffers);
    CHECK_EQUAL(now.opencl.events, before->opencl.events);
}

static void live_once(void)
{
    struct test_claes claes = load_on_device("");
    for (enum workload_id id = 0; id < WORKLOADS; id++)
        expect_on_device(&claes, id);
    CHECK(heap_bytes() > 0);
    test_unload(&claes);
}

static void unload_and_reload(void)
{
    heap_follow((struct heap_hooks){0});
    live_once();
    struct usage after_first = usage_now();
    for (int i = 0; i < 3; i++)
        live_once();
    expect_no_growth(&after_first);
    expect_no_opencl_objects();
}

static void unload_during_background_start(void)
{
    struct test_claes claes = load_with_slow_host("");

    layer_arm((struct layer_fault){LAYER_DELAY, LAYER_BUILD, 1});
    provoke_background_start(&claes);
    await_fault();
    test_unload(&claes);
    expect_no_opencl_objects();
    CHECK_EQUAL(logged_lines(), 0);
}

static void instances_are_independent(void)
{
    struct test_claes host = test_load("route = host\nhost = ttable");
    struct test_claes first = load_on_device("");
    struct test_claes second = load_on_device("chunk_size = 8K\non_device_error = fail");
    struct test_stream stream = open_stream(&second, "AES-128-CTR");

    expect_on_device(&first, STAGED_CTR);
    expect_on_host(&host, STAGED_CTR);
    CHECK_EQUAL(test_counters(&second).device_bytes, 0);
    CHECK(test_device_name(&host)[0] == '\0' && test_device_name(&second)[0] == '\0');
    for (int i = 0; i < 30; i++)
        test_stream_feed(&stream, 3001, true);

    layer_arm((struct layer_fault){LAYER_REFUSE, LAYER_WRITE, 1});
    struct job job = job_new(&first, STAGED_ECB);
    CHECK(job_try(&job));
    job_free(&job);
    CHECK_EQUAL(test_counters(&first).device_errors, 1);
    test_unload(&first);

    for (int i = 0; i < 30; i++)
        test_stream_feed(&stream, 3001, true);
    test_stream_close(&stream);
    expect_on_device(&second, STAGED_ECB);
    test_unload(&second);
    expect_on_host(&host, STAGED_CTR);
    test_unload(&host);
    expect_no_opencl_objects();
}

static void claes_memory_outlives_its_provider(void)
{
    struct test_claes claes = load_on_device("");
    struct job job = job_new(&claes, PINNED_ECB);
    uint8_t *before = test_alloc(LARGE);

    CHECK(job_try(&job));
    memcpy(before, job.out, LARGE);
    test_unload(&claes);
    CHECK_BYTES(job.out, before, LARGE);

    claes = load_on_device("");
    CHECK(job_try(&job));
    CHECK_EQUAL(test_counters(&claes).device_bytes, LARGE);
    test_unload(&claes);
    job_free(&job);
    free(before);
    expect_no_opencl_objects();
}

/* New memory at an old address must not be taken for the pages that were pinned there. */
static void claes_memory_comes_and_goes(void)
{
    heap_follow((struct heap_hooks){0});
    struct test_claes claes = load_on_device("");
    expect_on_device(&claes, PINNED_ECB);
    expect_layer();
    struct usage before = usage_now();
    for (int i = 0; i < 50; i++)
        expect_on_device(&claes, PINNED_ECB);
    expect_no_growth(&before);
    test_unload(&claes);
}

/* Most lives of the context are short. Some reach the device, and some end during read-ahead. */
static void reinitialise(struct test_stream *stream, struct test_random *random, unsigned times)
{
    uint8_t data[20] = {0};
    int length;

    for (unsigned i = 0; i < times; i++) {
        stream->keying = test_keying("AES-128-CTR", random);
        stream->offset = 0;
        CHECK(EVP_CipherInit_ex2(stream->context, NULL, stream->keying.key, stream->keying.iv, 1,
                                 NULL));
        if (i % 200 == 0) {
            test_stream_feed(stream, LARGE, true);
        } else if (i % 200 == 100) {
            for (int update = 0; update < 8; update++)
                test_stream_feed(stream, 3001, true);
        } else {
            CHECK(EVP_CipherUpdate(stream->context, data, &length, data, sizeof data));
        }
    }
}

static void many_reinits(void)
{
    struct test_random random = {4};

    heap_follow((struct heap_hooks){0});
    struct test_claes claes = load_on_device("threads = 1");
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");
    reinitialise(&stream, &random, 5000);
    expect_layer();
    struct usage before = usage_now();
    reinitialise(&stream, &random, 100000);
    expect_no_growth(&before);
    /* The sanitizers hold on to freed memory. */
    CHECK(CLAES_SANITIZED || peak_resident_bytes() <= before.resident + 8 * MIB);
    CHECK(test_counters(&claes).device_bytes > 500 * LARGE);
    test_stream_close(&stream);
    test_unload(&claes);
}

/* By name, as sanitizers have threads of their own. */
static bool has_workers(void)
{
    return threads_with("(claes-worker)") > 0;
}

/* Else a program that ends by pthread_exit() would live on, deaf to signals. */
static void idle_workers_retire(void)
{
    struct test_claes claes = test_load("route = host\nthreads = 3");
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");

    for (int round = 0; round < 2; round++) {
        test_stream_feed(&stream, 8 * MIB, true);
        for (double start = seconds_now(); !has_workers(); usleep(1000))
            check_patience(start);
        for (double start = seconds_now(); has_workers(); usleep(20000))
            check_patience(start);
    }
    test_stream_close(&stream);
    test_unload(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"unload-and-reload", unload_and_reload},
        {"unload-during-background-start", unload_during_background_start},
        {"instances-are-independent", instances_are_independent},
        {"claes-memory-outlives-its-provider", claes_memory_outlives_its_provider},
        {"claes-memory-comes-and-goes", claes_memory_comes_and_goes},
        {"idle-workers-retire", idle_workers_retire},
        {"many-reinits", many_reinits},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
