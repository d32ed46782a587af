/* A device that has failed is started again after `device_retry` seconds. */
#include "provider/reasons.h"
#include "test/safety/harness/harness.h"
#include "test/safety/harness/heap.h"
#include "test/safety/layer/layer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define SOON "device_retry = 1\n"

static const struct layer_fault passing_faults[] = {
    {LAYER_REFUSE, LAYER_LAUNCH, 1},       {LAYER_FAIL_LATE, LAYER_READ, 2},
    {LAYER_REFUSE, LAYER_FLUSH, 3},        {LAYER_REFUSE, LAYER_EVENT_INFO, 2},
    {LAYER_REFUSE, LAYER_SET_ARGUMENT, 5}, {LAYER_REFUSE, LAYER_READ, 4},
    {LAYER_FAIL_LATE, LAYER_LAUNCH, 3},    {LAYER_DROP, LAYER_LAUNCH, 1},
    {LAYER_DROP, LAYER_READ, 2},           {LAYER_CORRUPT, LAYER_READ, 5},
    {LAYER_REFUSE, LAYER_WRITE, 2},
};

static void skip_first_rest(void)
{
    skip_time(1.2);
}

/* One step of a loop that waits for a rest to end. */
static void rest_a_little(void)
{
    usleep(1000);
    skip_time(0.05);
}

/* Only a failed download in place on claes.h memory may lose the call. */
static void fail_during(struct job *job, struct layer_fault fault)
{
    uint64_t errors = test_counters(job->claes).device_errors;
    size_t lines = logged_lines();

    test_note("%s, %s %s", job->workload->name, layer_call_name(fault.call),
              layer_effect_name(fault.effect));
    CHECK(job_run(job) >= LARGE);
    layer_arm(fault);
    if (!job_try(job))
        CHECK(job->workload->pinned && job->workload->in_place &&
              test_take_reason(CLAES_R_DEVICE_ERROR));
    CHECK(layer_fired());
    layer_disarm();
    CHECK_EQUAL(test_counters(job->claes).device_errors, errors + 1);
    CHECK_EQUAL(logged_lines(), lines + 1);
}

static void run_until_on_device(struct job *job)
{
    for (double start = seconds_now(); job_run(job) < LARGE; rest_a_little())
        check_patience(start);
}

static void unload_after(struct test_claes *claes, unsigned failures)
{
    CHECK_EQUAL(test_counters(claes).device_errors, failures);
    test_unload(claes);
    CHECK_EQUAL(logged_lines(), failures);
    expect_no_opencl_objects();
}

static void only_a_call_restarts(void)
{
    struct test_claes claes = load_on_device(SOON);
    struct job job = job_new(&claes, STAGED_CTR);
    struct job magma = job_new(&claes, MAGMA_CTR);

    CHECK(job_run(&magma) >= LARGE);
    fail_during(&job, passing_faults[0]);
    uint64_t contexts = layer_calls(LAYER_CREATE_CONTEXT);
    skip_first_rest();
    CHECK_EQUAL(layer_calls(LAYER_CREATE_CONTEXT), contexts);
    layer_arm((struct layer_fault){LAYER_BLOCK, LAYER_CREATE_CONTEXT, 1});
    CHECK_EQUAL(job_run(&job), 0); /* It does not wait for the restart. */
    await_fault();
    layer_disarm();
    run_until_on_device(&job);
    CHECK(job_run(&magma) >= LARGE);
    job_free(&job);
    job_free(&magma);
    unload_after(&claes, 1);
}

static void longer_rests_are_kept(void)
{
    static const char *const settings[] = {"device_retry = never", "device_retry = 86400", ""};
    struct test_claes instances[COUNT(settings)];

    layer_reuse_context();
    for (size_t i = 0; i < COUNT(settings); i++) {
        instances[i] = load_on_device(settings[i]);
        struct job job = job_new(&instances[i], STAGED_CTR);
        fail_during(&job, passing_faults[0]);
        job_free(&job);
    }
    uint64_t contexts = layer_calls(LAYER_CREATE_CONTEXT);
    skip_first_rest();
    for (size_t i = 0; i < COUNT(settings); i++) {
        expect_on_host(&instances[i], STAGED_CTR);
        expect_on_host(&instances[i], READ_AHEAD);
        CHECK_EQUAL(test_counters(&instances[i]).device_errors, 1);
        test_unload(&instances[i]);
    }
    CHECK_EQUAL(layer_calls(LAYER_CREATE_CONTEXT), contexts);
}

static void rest_doubles_and_starts_over(void)
{
    layer_reuse_context();
    struct test_claes claes = load_on_device(SOON);
    struct job job = job_new(&claes, STAGED_ECB);

    fail_during(&job, passing_faults[0]);
    skip_first_rest();
    double start = seconds_for_claes();
    layer_arm((struct layer_fault){LAYER_REFUSE, LAYER_CREATE_CONTEXT, 1});
    CHECK_EQUAL(job_run(&job), 0);
    await_fault();
    run_until_on_device(&job);
    CHECK(seconds_for_claes() - start > 1.9);

    fail_during(&job, passing_faults[0]);
    skip_first_rest();
    layer_arm((struct layer_fault){LAYER_DELAY, LAYER_CREATE_CONTEXT, 1});
    CHECK_EQUAL(job_run(&job), 0);
    await_fault();
    run_until_on_device(&job);
    job_free(&job);
    unload_after(&claes, 3);
}

static void full_at_first_start(void)
{
    struct test_claes claes = load_on_device(SOON "on_device_error = fail");
    struct job job = job_new(&claes, STAGED_ECB);

    layer_set_device_full(true);
    CHECK(!job_try(&job) && test_take_reason(CLAES_R_DEVICE_ERROR));
    layer_set_device_full(false);
    skip_first_rest();
    CHECK_EQUAL(job_run(&job), LARGE);
    job_free(&job);
    unload_after(&claes, 1);
}

/* The idle stream has slots of the failed device, and goes on with the new one. */
static void old_streams_and_memory_move_on(void)
{
    struct test_claes claes = load_on_device(SOON);
    struct test_stream idle = open_stream_reading_ahead(&claes);
    struct job job = job_new(&claes, PINNED_CTR);

    fail_during(&job, passing_faults[1]);
    run_until_on_device(&job);
    CHECK(layer_is_pinned(job.in) && layer_is_pinned(job.out));
    CHECK_EQUAL(layer_census().contexts, 1);

    uint64_t before = test_counters(&claes).device_bytes;
    for (int i = 0; i < 100; i++)
        test_stream_feed(&idle, 3001, true);
    CHECK(test_counters(&claes).device_bytes >= before + LARGE);
    test_stream_close(&idle);
    job_free(&job);
    unload_after(&claes, 1);
}

static void read_ahead_alone_restarts(void)
{
    struct test_claes claes = load_on_device(SOON);
    struct test_stream stream = open_stream_reading_ahead(&claes);

    layer_arm(passing_faults[1]);
    for (double start = seconds_now(); test_counters(&claes).device_errors == 0;
         check_patience(start))
        test_stream_feed(&stream, 3001, true);
    uint64_t before = test_counters(&claes).device_bytes;
    for (double start = seconds_now(); test_counters(&claes).device_bytes < before + 2 * LARGE;
         check_patience(start)) {
        test_stream_feed(&stream, 3001, true);
        rest_a_little();
    }
    test_stream_close(&stream);
    unload_after(&claes, 1);
}

/* The layer fails the case if an update waits for the blocked start. */
static void auto_does_not_wait(void)
{
    struct test_claes claes = load_auto_reading_ahead(SOON);
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");

    provoke_device_work(&claes);
    layer_arm(passing_faults[0]);
    for (double start = seconds_now(); test_counters(&claes).device_errors == 0;
         check_patience(start))
        test_stream_feed(&stream, 3001, true);
    layer_arm((struct layer_fault){LAYER_BLOCK, LAYER_CREATE_CONTEXT, 1});
    skip_first_rest();
    for (double start = seconds_now(); !layer_fired(); check_patience(start))
        test_stream_feed(&stream, 3001, true);
    expect_on_host(&claes, READ_AHEAD);
    expect_on_host(&claes, STAGED_CTR);
    layer_disarm();
    provoke_device_work(&claes);
    test_stream_close(&stream);
    unload_after(&claes, 1);
}

static atomic_bool stopping;

static void *repeat_job(void *job)
{
    for (; !stopping; usleep(2000))
        CHECK(job_try(job));
    return NULL;
}

static void await_device_work(const struct test_claes *claes, uint64_t contexts)
{
    double start = seconds_now();
    for (; layer_calls(LAYER_CREATE_CONTEXT) < contexts; rest_a_little())
        check_patience(start);
    uint64_t before = test_counters(claes).device_bytes;
    for (; test_counters(claes).device_bytes < before + 30 * LARGE; usleep(1000))
        check_patience(start);
}

static void on_many_threads(void)
{
    enum { FAILURES = 4 };
    static const enum workload_id ids[] = {STAGED_ECB_IN_PLACE, STAGED_CTR_IN_PLACE, PINNED_ECB,
                                           PINNED_CTR,          READ_AHEAD,          READ_AHEAD};
    struct job jobs[COUNT(ids)];
    pthread_t threads[COUNT(ids)];

    layer_reuse_context();
    struct test_claes claes = load_on_device(SOON);
    for (size_t i = 0; i < COUNT(ids); i++) {
        jobs[i] = job_new(&claes, ids[i]);
        CHECK(pthread_create(&threads[i], NULL, repeat_job, &jobs[i]) == 0);
    }
    await_device_work(&claes, 1);
    for (unsigned i = 0; i < FAILURES; i++) {
        uint64_t contexts = layer_calls(LAYER_CREATE_CONTEXT);
        layer_arm(passing_faults[i]);
        await_device_work(&claes, contexts + 1);
        CHECK_EQUAL(test_counters(&claes).device_errors, i + 1);
    }
    stopping = true;
    for (size_t i = 0; i < COUNT(ids); i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
        job_free(&jobs[i]);
    }
    unload_after(&claes, FAILURES);
}

enum { RESOURCES = 9 };

static const char *const resource_names[RESOURCES] = {"threads",  "descriptors", "heap bytes",
                                                      "contexts", "programs",    "kernels",
                                                      "queues",   "buffers",     "events"};

struct usage {
    long of[RESOURCES];
};

static struct usage usage_now(void)
{
    struct layer_census opencl = layer_census();
    return (struct usage){{(long)thread_count(), (long)count_entries("/proc/self/fd"),
                           (long)heap_bytes(), opencl.contexts, opencl.programs, opencl.kernels,
                           opencl.queues, opencl.buffers, opencl.events}};
}

/* Threads end in their own time, so this waits. */
static void expect_no_growth(const struct usage *before)
{
    double start = seconds_now();
    for (size_t i = 0; i < RESOURCES; i++) {
        for (long now; (now = usage_now().of[i]) > before->of[i]; usleep(1000)) {
            test_note("%ld %s have become %ld", before->of[i], resource_names[i], now);
            check_patience(start);
        }
    }
}

/* Consecutive numbers go through the pairs of an AES workload and a fault. */
static void fail_in_turn(const struct test_claes *claes, size_t number)
{
    struct layer_fault fault = passing_faults[number % COUNT(passing_faults)];
    bool uploads = fault.call == LAYER_WRITE;
    struct job job = job_new(claes, uploads ? STAGED_ECB_IN_PLACE : number % MAGMA_CTR);

    await_quiet(5); /* So that the fault does not hit another instance. */
    fail_during(&job, fault);
    job_free(&job);
}

/* One chunk, so that the same number of slots is made each time. */
static void recover(const struct test_claes *claes)
{
    struct test_stream stream = open_stream(claes, "AES-128-ECB");
    uint64_t before = test_counters(claes).device_bytes;

    for (double start = seconds_now();; rest_a_little()) {
        test_stream_feed(&stream, CHUNK, true);
        if (test_counters(claes).device_bytes > before)
            break;
        check_patience(start);
    }
    test_stream_close(&stream);
}

static void recover_often(struct test_claes *instances, size_t count, size_t rounds)
{
    struct usage first = {0};

    heap_follow((struct heap_hooks){0});
    layer_reuse_context();
    for (size_t i = 0; i < count; i++)
        instances[i] = load_on_device(SOON "threads = 1");
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < count; i++)
            fail_in_turn(&instances[i], round * count + i);
        for (size_t i = 0; i < count; i++)
            recover(&instances[i]);
        await_quiet(20);
        if (round == 0)
            first = usage_now();
    }
    expect_no_growth(&first);
    CHECK_EQUAL(layer_census().contexts, count);
    for (size_t i = 0; i < count; i++) {
        CHECK_EQUAL(test_counters(&instances[i]).device_errors, rounds);
        test_unload(&instances[i]);
    }
    expect_no_opencl_objects();
}

static void twenty_instances_five_times(void)
{
    struct test_claes instances[20];
    recover_often(instances, COUNT(instances), 5);
}

static void one_instance_100_times(void)
{
    struct test_claes claes;
    recover_often(&claes, 1, 100);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"only-a-call-restarts", only_a_call_restarts},
        {"longer-rests-are-kept", longer_rests_are_kept},
        {"rest-doubles-and-starts-over", rest_doubles_and_starts_over},
        {"full-at-first-start", full_at_first_start},
        {"old-streams-and-memory-move-on", old_streams_and_memory_move_on},
        {"read-ahead-alone-restarts", read_ahead_alone_restarts},
        {"auto-does-not-wait", auto_does_not_wait},
        {"on-many-threads", on_many_threads},
        {"twenty-instances-five-times", twenty_instances_five_times},
        {"one-instance-100-times", one_instance_100_times},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
