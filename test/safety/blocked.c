/* A driver call that does not return. Each case gets past the blocked call before it lets that call
 * go, or else the layer fails it. */
#include "provider/claes.h"
#include "provider/reasons.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <stdlib.h>
#include <string.h>

#define IMPATIENT "device_timeout = 1\n"

/* What a hung device holds is never freed. */
static void prepare(void)
{
    forgive_leaks();
    layer_reuse_context();
    warm_up_driver();
}

static void block_next(enum layer_call call)
{
    arm_hang((struct layer_fault){LAYER_BLOCK, call, 1});
}

static void let_go(void)
{
    CHECK(layer_fired());
    end_hang();
    await_quiet(100);
}

static void unload_after_one_error(struct test_claes *claes, size_t lines_before)
{
    CHECK_EQUAL(test_counters(claes).device_errors, 1);
    test_unload(claes);
    CHECK_EQUAL(logged_lines() - lines_before, 1);
}

struct trial {
    enum workload_id workload;
    enum layer_call call;
    bool strict; /* on_device_error = fail */
};

static void run_trial(struct trial trial)
{
    size_t lines = logged_lines();

    test_note("%s, %s blocked", workloads[trial.workload].name, layer_call_name(trial.call));
    struct test_claes claes =
        load_on_device(trial.strict ? IMPATIENT "on_device_error = fail" : IMPATIENT);
    struct job job = job_new(&claes, trial.workload);
    struct test_stream first = open_stream(&claes, job.workload->cipher);
    test_stream_feed(&first, CHUNK, true); /* One chunk, so the job needs more slots. */
    test_stream_close(&first);
    CHECK_EQUAL(test_counters(&claes).device_bytes, CHUNK);

    block_next(trial.call);
    CHECK_EQUAL(job_try(&job), !trial.strict);
    CHECK(!trial.strict || test_take_reason(CLAES_R_DEVICE_ERROR));
    unload_after_one_error(&claes, lines);

    /* The input is gone, and the output has another use, when the call goes on. */
    void (*release)(void *) = job.workload->pinned ? claes_free : free;
    size_t bytes = job.workload->update_bytes;
    if (job.in != job.out)
        release(job.in);
    memset(job.out, 0x5c, bytes);
    let_go();
    /* Nothing can call back a download that is already bound for claes.h memory. */
    if (!job.workload->pinned || trial.call != LAYER_READ) {
        CHECK(job.out[0] == 0x5c);
        CHECK_BYTES(job.out + 1, job.out, bytes - 1);
    }
    release(job.out);
}

static void run_trials(const struct trial *trials, size_t count)
{
    prepare();
    for (size_t i = 0; i < count; i++)
        run_trial(trials[i]);
}

static void staged(void)
{
    static const struct trial trials[] = {
        {STAGED_CTR_IN_PLACE, LAYER_FLUSH, false}, {STAGED_ECB, LAYER_WRITE, false},
        {STAGED_ECB_IN_PLACE, LAYER_READ, false},  {STAGED_ECB, LAYER_CREATE_BUFFER, false},
        {STAGED_CTR, LAYER_EVENT_INFO, true},
    };
    run_trials(trials, COUNT(trials));
}

static void pinned(void)
{
    static const struct trial trials[] = {
        {PINNED_ECB, LAYER_WRITE, false},
        {PINNED_CTR_IN_PLACE, LAYER_LAUNCH, false},
        {PINNED_ECB_IN_PLACE, LAYER_EVENT_INFO, false},
        {PINNED_CTR, LAYER_READ, false},
    };
    run_trials(trials, COUNT(trials));
}

static void read_ahead(void)
{
    static const struct trial trials[] = {
        {READ_AHEAD, LAYER_FLUSH, false},
        {READ_AHEAD, LAYER_CREATE_QUEUE, false},
    };
    run_trials(trials, COUNT(trials));
}

static void wipe_at_context_free(void)
{
    prepare();
    struct test_claes claes = load_on_device(IMPATIENT);
    struct test_stream stream = open_stream_reading_ahead(&claes);
    block_next(LAYER_FILL);
    test_stream_close(&stream);
    expect_on_host(&claes, STAGED_CTR);
    unload_after_one_error(&claes, 0);
    let_go();
}

static void release_at_claes_free(void)
{
    prepare();
    struct test_claes claes = load_on_device(IMPATIENT);
    struct job job = job_new(&claes, PINNED_ECB);
    CHECK_EQUAL(job_run(&job), LARGE);
    await_quiet(20);
    block_next(LAYER_RELEASE);
    job_free(&job);
    await_fault();
    expect_on_host(&claes, STAGED_CTR);
    unload_after_one_error(&claes, 0);
    let_go();
}

static void release_that_returns_late(void)
{
    prepare();
    struct test_claes claes = load_on_device(IMPATIENT);
    struct job job = job_new(&claes, PINNED_CTR_IN_PLACE);
    CHECK_EQUAL(job_run(&job), LARGE);
    await_quiet(20);
    block_next(LAYER_RELEASE);
    job_free(&job);
    let_go();
    expect_on_host(&claes, STAGED_CTR);
    unload_after_one_error(&claes, 0);
}

static void release_at_unload(void)
{
    prepare();
    struct test_claes claes = load_on_device(IMPATIENT);
    expect_on_device(&claes, STAGED_CTR);
    await_quiet(20);
    block_next(LAYER_RELEASE);
    test_unload(&claes);
    let_go();
}

/* The call is never let go. */
static void exit_goes_on(void)
{
    prepare();
    struct test_claes claes = load_on_device(IMPATIENT);
    expect_on_device(&claes, STAGED_CTR);
    block_next(LAYER_FLUSH);
    expect_on_host(&claes, STAGED_CTR);
    CHECK(layer_fired());
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
}

static void hung_device_is_not_retried(void)
{
    prepare();
    struct test_claes claes = load_on_device(IMPATIENT "device_retry = 1");
    expect_on_device(&claes, STAGED_CTR);
    block_next(LAYER_FLUSH);
    expect_on_host(&claes, STAGED_CTR);
    let_go();

    uint64_t contexts = layer_calls(LAYER_CREATE_CONTEXT);
    skip_time(1.2);
    expect_on_host(&claes, STAGED_CTR);
    expect_on_host(&claes, READ_AHEAD);
    CHECK_EQUAL(layer_calls(LAYER_CREATE_CONTEXT), contexts);
    unload_after_one_error(&claes, 0);
}

/* Large updates until the fault has fired, and a few more. */
static void update_past_fault(const struct test_claes *claes, uint8_t *data)
{
    struct test_stream stream = open_stream(claes, "AES-128-CTR");
    for (double start = seconds_now(); !layer_fired(); check_patience(start))
        test_stream_update(&stream, data, data, MIB);
    for (int i = 0; i < 3; i++)
        test_stream_update(&stream, data, data, MIB);
    test_stream_close(&stream);
}

static uint8_t ordinary[MIB];

static void auto_in_an_update(void)
{
    prepare();
    struct test_claes claes = load_auto_reading_ahead(IMPATIENT);
    provoke_device_work(&claes);
    block_next(LAYER_FLUSH);
    expect_on_host(&claes, READ_AHEAD);
    update_past_fault(&claes, ordinary);
    unload_after_one_error(&claes, 0);
    let_go();
}

/* Calibration follows the self-test, whose launches are counted on another instance. */
static struct test_claes block_in_calibration(void)
{
    prepare();
    uint64_t before = layer_calls(LAYER_LAUNCH);
    struct test_claes claes = load_on_device("");
    expect_on_device(&claes, STAGED_CTR);
    test_unload(&claes);

    arm_hang((struct layer_fault){LAYER_BLOCK, LAYER_LAUNCH, layer_calls(LAYER_LAUNCH) - before});
    claes = load_with_slow_host(IMPATIENT "cache_dir = none");
    update_past_fault(&claes, ordinary);
    CHECK(test_device_name(&claes)[0] != '\0');
    CHECK_EQUAL(test_counters(&claes).device_bytes, 0);
    return claes;
}

static void auto_unload_in_calibration(void)
{
    struct test_claes claes = block_in_calibration();
    test_unload(&claes);
    let_go();
}

static void auto_exit_in_calibration(void)
{
    (void)block_in_calibration();
}

static void auto_in_the_build(void)
{
    layer_arm((struct layer_fault){LAYER_BLOCK, LAYER_BUILD, 1});
    struct test_claes claes = load_auto_reading_ahead("");
    update_past_fault(&claes, ordinary);
    let_go();
    provoke_device_work(&claes);
    CHECK_EQUAL(test_counters(&claes).device_errors, 0);
    test_unload(&claes);
}

static void auto_in_a_pin(void)
{
    prepare();
    struct test_claes claes = load_auto_reading_ahead(IMPATIENT);
    provoke_device_work(&claes);
    uint8_t *data = claes_alloc(claes.provider, MIB);
    CHECK(data != NULL);
    block_next(LAYER_PIN);
    update_past_fault(&claes, data);
    CHECK(!layer_is_pinned(data));
    let_go();
    claes_free(data);
    test_unload(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"staged", staged},
        {"pinned", pinned},
        {"read-ahead", read_ahead},
        {"wipe-at-context-free", wipe_at_context_free},
        {"release-at-claes-free", release_at_claes_free},
        {"release-that-returns-late", release_that_returns_late},
        {"release-at-unload", release_at_unload},
        {"exit-goes-on", exit_goes_on},
        {"hung-device-is-not-retried", hung_device_is_not_retried},
        {"auto-in-an-update", auto_in_an_update},
        {"auto-unload-in-calibration", auto_unload_in_calibration},
        {"auto-exit-in-calibration", auto_exit_in_calibration},
        {"auto-in-the-build", auto_in_the_build},
        {"auto-in-a-pin", auto_in_a_pin},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
