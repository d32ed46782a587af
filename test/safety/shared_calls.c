/* Faults under `route = auto`, where the device shares a call with host lanes, or is being
 * measured. */
#include "provider/claes.h"
#include "test/safety/harness/builtin.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <inttypes.h>

#define BYTES (2 * MIB)

static struct test_claes load(void)
{
    struct test_claes claes;

    override_setting("host", "reference");
    override_setting("threads", "3");
    override_setting("ciphers", "all");
    override_setting("chunk_size", "64K");
    CHECK(try_load_builtin(&claes));
    return claes;
}

static enum claes_status prepare(const struct test_claes *claes, const char *cipher,
                                 enum claes_readiness readiness)
{
    struct claes_error error;
    return claes_engine_prepare(engine_of(claes), claes_cipher_named(cipher), true, readiness,
                                &error);
}

/* Measured rates depend on the machine and its load. These make the device as fast as two
 * host threads, so that both get a share. */
static void assume_rates(const struct test_claes *claes, const char *name)
{
    struct claes_engine *engine = engine_of(claes);
    const struct claes_cipher *cipher = claes_cipher_named(name);

    CHECK_EQUAL(prepare(claes, name, CLAES_TESTED), CLAES_OK);
    struct claes_rates rates =
        claes_nominal_rates(claes_engine_routine(engine, cipher->algorithm), 3, true);
    rates.staged_one = rates.kernel = 2 * rates.host_one;
    rates.staged_all = rates.staged_cached_all = 2 * rates.host_all;
    claes_engine_assume_rates(engine, cipher, true, &rates);
    struct claes_plan plan = claes_engine_plan(engine, cipher, true, BYTES, false);
    CHECK(plan.device_lanes > 0 && plan.host_lanes > 0);
}

static void run_trial(const char *cipher, struct layer_fault fault)
{
    size_t lines = logged_lines();
    struct test_claes claes = load();
    struct test_stream stream = open_stream(&claes, cipher);

    test_note("%s, %s %" PRIu64 " %s", cipher, layer_call_name(fault.call), fault.nth,
              layer_effect_name(fault.effect));
    assume_rates(&claes, cipher);
    layer_arm(fault);
    for (double start = seconds_now(); !layer_fired(); check_patience(start))
        test_stream_feed(&stream, BYTES, true);
    CHECK(test_counters(&claes).device_bytes > 0);

    uint64_t launches = layer_calls(LAYER_LAUNCH);
    test_stream_feed(&stream, BYTES / 4, true);
    CHECK_EQUAL(layer_calls(LAYER_LAUNCH), launches);
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    test_stream_close(&stream);
    test_unload(&claes);
    CHECK_EQUAL(logged_lines() - lines, 1);
    expect_no_opencl_objects();
}

static void in_an_update(void)
{
    layer_reuse_context();
    run_trial("AES-128-CTR", (struct layer_fault){LAYER_REFUSE, LAYER_LAUNCH, 4});
    run_trial("AES-128-CTR", (struct layer_fault){LAYER_CORRUPT, LAYER_READ, 4});
    run_trial("AES-128-ECB", (struct layer_fault){LAYER_FAIL_LATE, LAYER_WRITE, 4});
    run_trial("AES-128-ECB", (struct layer_fault){LAYER_DROP, LAYER_LAUNCH, 4});
    run_trial("AES-128-GCM", (struct layer_fault){LAYER_CORRUPT, LAYER_READ, 7});
}

/* Memory is pinned only for a plan that would use the pin, so the rates must not be left to chance.
 */
static void auto_does_without_a_pin(void)
{
    struct test_claes claes = load();
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");
    const struct claes_cipher *cipher = claes_cipher_named("AES-128-CTR");
    uint8_t *memory = claes_alloc(claes.provider, BYTES);

    assume_rates(&claes, "AES-128-CTR");
    test_stream_feed(&stream, BYTES, true); /* It makes the slots, which have pins too. */
    struct claes_rates rates = claes_engine_rates(engine_of(&claes), cipher, true);
    rates.kernel = 100 * rates.host_all;
    claes_engine_assume_rates(engine_of(&claes), cipher, true, &rates);
    CHECK(claes_engine_plan(engine_of(&claes), cipher, true, BYTES, true).device_lanes > 0);
    layer_arm((struct layer_fault){LAYER_REFUSE, LAYER_PIN, 1});
    for (double start = seconds_now(); !layer_is_pinned(memory); check_patience(start)) {
        CHECK(try_update(&stream, memory, memory, BYTES));
        skip_time(0.5);
    }
    CHECK(layer_fired() && test_counters(&claes).device_bytes > 0);
    CHECK_EQUAL(test_counters(&claes).device_errors, 0);
    CHECK_EQUAL(logged_lines(), 0);
    test_stream_close(&stream);
    claes_free(memory);
    test_unload(&claes);
}

/* The call stays blocked until the update, the wipe and the unload are all over. */
static void blocked_in_an_update(void)
{
    forgive_leaks();
    override_setting("device_timeout", "1");
    struct test_claes claes = load();
    struct test_stream stream = open_stream(&claes, "AES-128-ECB");

    assume_rates(&claes, "AES-128-ECB");
    arm_hang((struct layer_fault){LAYER_BLOCK, LAYER_FLUSH, 4});
    for (double start = seconds_now(); !layer_fired(); check_patience(start))
        test_stream_feed(&stream, BYTES, true);
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    test_stream_close(&stream);
    test_unload(&claes);
    end_hang();
}

static void in_calibration(void)
{
    layer_reuse_context();
    for (uint64_t nth = 1;; nth *= 4) {
        struct test_claes claes = load();
        CHECK_EQUAL(prepare(&claes, "AES-128-CTR", CLAES_TESTED), CLAES_OK);
        layer_arm((struct layer_fault){LAYER_FAIL_LATE, LAYER_READ, nth});
        enum claes_status status = prepare(&claes, "AES-128-CTR", CLAES_RATED_AFRESH);
        bool fired = layer_fired();
        layer_disarm();

        test_note("download %" PRIu64 " failing late", nth);
        CHECK_EQUAL(status, fired ? CLAES_E_DEVICE : CLAES_OK);
        struct test_stream stream = open_stream(&claes, "AES-128-CTR");
        test_stream_feed(&stream, BYTES / 4, true);
        test_stream_close(&stream);
        CHECK_EQUAL(test_counters(&claes).device_errors, fired);
        test_unload(&claes);
        expect_no_opencl_objects();
        CHECK(fired || nth > 1);
        if (!fired)
            return;
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"auto-does-without-a-pin", auto_does_without_a_pin},
        {"in-an-update", in_an_update},
        {"blocked-in-an-update", blocked_in_an_update},
        {"in-calibration", in_calibration},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
