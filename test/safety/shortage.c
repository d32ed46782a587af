/* A ready device that refuses a buffer, a pin or a queue has not failed. */
#include "provider/reasons.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <unistd.h>

#define STRICT "on_device_error = fail"

/* With the device running, and as few slots as that takes. */
static struct test_claes load_ready(const char *settings)
{
    struct test_claes claes = load_on_device(settings);
    struct test_stream stream = open_stream(&claes, "AES-128-ECB");
    test_stream_feed(&stream, CHUNK, true);
    test_stream_close(&stream);
    CHECK_EQUAL(test_counters(&claes).device_bytes, CHUNK);
    expect_layer();
    return claes;
}

static void unload_unharmed(struct test_claes *claes)
{
    CHECK_EQUAL(test_counters(claes).device_errors, 0);
    test_unload(claes);
    CHECK_EQUAL(logged_lines(), 0);
    expect_no_opencl_objects();
}

static void refuse_part_of_a_slot(enum workload_id id, enum layer_call call, const char *settings)
{
    test_note("%s, %s refused, \"%s\"", workloads[id].name, layer_call_name(call), settings);
    struct test_claes claes = load_ready(settings);
    struct job job = job_new(&claes, id);

    layer_arm((struct layer_fault){LAYER_REFUSE, call, 1});
    CHECK(job_run(&job) >= LARGE);
    CHECK(layer_fired());
    job_free(&job);
    expect_on_device(&claes, STAGED_CTR);
    unload_unharmed(&claes);
}

static void existing_slots_do_the_work(void)
{
    static const enum layer_call calls[] = {LAYER_CREATE_QUEUE, LAYER_CREATE_BUFFER, LAYER_PIN,
                                            LAYER_FILL};
    layer_reuse_context();
    for (size_t i = 0; i < COUNT(calls); i++) {
        refuse_part_of_a_slot(STAGED_ECB_IN_PLACE, calls[i], "");
        refuse_part_of_a_slot(STAGED_CTR, calls[i], STRICT);
        refuse_part_of_a_slot(PINNED_CTR_IN_PLACE, calls[i], STRICT);
        refuse_part_of_a_slot(READ_AHEAD, calls[i], "");
    }
}

/* The first of each is the new slot's own, and the second is for its sums. */
static void sums_are_refused(void)
{
    static const enum layer_call calls[] = {LAYER_CREATE_BUFFER, LAYER_PIN, LAYER_FILL};
    layer_reuse_context();
    for (size_t i = 0; i < COUNT(calls); i++) {
        test_note("%s refused", layer_call_name(calls[i]));
        struct test_claes claes = load_on_device(STRICT "\nthreads = 1");
        struct test_stream stream = open_stream(&claes, "AES-128-GCM");
        test_stream_feed(&stream, CHUNK, true);
        layer_arm((struct layer_fault){LAYER_REFUSE, calls[i], 2});
        test_stream_feed(&stream, LARGE, true);
        CHECK(layer_fired());
        CHECK_EQUAL(test_counters(&claes).device_bytes, CHUNK + LARGE);
        test_stream_close(&stream);
        unload_unharmed(&claes);
    }
}

/* One step of a loop that waits for claes to try again. */
static void wait_a_little(void)
{
    usleep(1000);
    skip_time(0.05);
}

static void no_sums_for_the_self_test(void)
{
    struct test_claes claes = load_ready("");
    struct job job = job_new(&claes, STAGED_GCM);

    layer_set_device_full(true);
    CHECK_EQUAL(job_run(&job), 0);
    expect_on_device(&claes, STAGED_ECB);
    layer_set_device_full(false);
    for (double start = seconds_now(); job_run(&job) == 0; wait_a_little())
        check_patience(start);
    job_free(&job);
    unload_unharmed(&claes);
}

static void slot_is_tried_again(void)
{
    struct test_claes claes = load_ready(STRICT);
    long queues = layer_census().queues;
    uint64_t bytes = layer_census().device_bytes;
    uint64_t attempts = layer_calls(LAYER_CREATE_BUFFER);

    layer_set_device_full(true);
    expect_on_device(&claes, STAGED_ECB);
    CHECK(layer_calls(LAYER_CREATE_BUFFER) > attempts);
    await_quiet(20);
    CHECK_EQUAL(layer_census().queues, queues);
    layer_set_device_full(false);
    for (double start = seconds_now(); layer_census().device_bytes == bytes; wait_a_little()) {
        expect_on_device(&claes, STAGED_ECB);
        check_patience(start);
    }
    unload_unharmed(&claes);
}

static void pin_is_tried_again(void)
{
    struct test_claes claes = load_ready(STRICT);
    struct job job = job_new(&claes, PINNED_ECB_IN_PLACE);
    double start = seconds_now(), refused_at = seconds_for_claes();

    layer_arm((struct layer_fault){LAYER_REFUSE, LAYER_PIN, 1});
    for (; !layer_is_pinned(job.in); wait_a_little()) {
        CHECK_EQUAL(job_run(&job), LARGE);
        check_patience(start);
    }
    CHECK(layer_fired());
    CHECK(seconds_for_claes() - refused_at > 0.9);
    CHECK_EQUAL(job_run(&job), LARGE);
    job_free(&job);
    unload_unharmed(&claes);
}

struct readers {
    struct test_stream streams[8];
    size_t count;
};

/* A stream makes a new slot only when it finds none free. */
static struct readers hold_every_slot(const struct test_claes *claes)
{
    struct readers readers = {0};
    for (long queues = layer_census().queues; layer_census().queues == queues;) {
        CHECK(readers.count < COUNT(readers.streams));
        readers.streams[readers.count++] = open_stream_reading_ahead(claes);
    }
    return readers;
}

static void close_readers(struct readers *readers)
{
    for (size_t i = 0; i < readers->count; i++) {
        test_stream_feed(&readers->streams[i], 3001, true);
        test_stream_close(&readers->streams[i]);
    }
}

static void host_works_without_a_slot(void)
{
    struct test_claes claes = load_ready("");
    struct readers readers = hold_every_slot(&claes);

    layer_set_device_full(true);
    expect_on_host(&claes, STAGED_ECB_IN_PLACE);
    expect_on_host(&claes, PINNED_CTR_IN_PLACE);
    expect_on_host(&claes, READ_AHEAD);
    close_readers(&readers);
    expect_on_device(&claes, STAGED_ECB_IN_PLACE);
    unload_unharmed(&claes);
}

static void call_fails_without_a_slot(void)
{
    struct test_claes claes = load_ready(STRICT);
    struct readers readers = hold_every_slot(&claes);
    struct job job = job_new(&claes, STAGED_ECB);

    layer_set_device_full(true);
    for (int attempt = 0; attempt < 2; attempt++)
        CHECK(!job_try(&job) && test_take_reason(CLAES_R_DEVICE_ERROR));
    CHECK_EQUAL(test_counters(&claes).device_errors, 0);

    layer_set_device_full(false);
    for (double start = seconds_now(); !job_try(&job); wait_a_little()) {
        CHECK(test_take_reason(CLAES_R_DEVICE_ERROR));
        check_patience(start);
    }
    CHECK_EQUAL(job_run(&job), LARGE);
    job_free(&job);
    close_readers(&readers);
    unload_unharmed(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"existing-slots-do-the-work", existing_slots_do_the_work},
        {"sums-are-refused", sums_are_refused},
        {"no-sums-for-the-self-test", no_sums_for_the_self_test},
        {"slot-is-tried-again", slot_is_tried_again},
        {"pin-is-tried-again", pin_is_tried_again},
        {"host-works-without-a-slot", host_works_without_a_slot},
        {"call-fails-without-a-slot", call_fails_without_a_slot},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
