/* Under `route = auto` the device starts in the background and shares calls with the host, and no
 * byte changes. The provider is linked in, so that the test can give it rates that favour sharing
 * on any machine. */
#include "test/conformance/rig.h"

#include "engine_core/engine.h"
#include "provider/claes.h"
#include "provider/provider.h"

#include <stdlib.h>
#include <time.h>

#define LARGEST (2 * MIB)

enum { PATIENCE_SECONDS = 30 };

struct subject {
    struct test_claes claes;
    OSSL_PROVIDER *beside; /* Left alone, claes would load the default provider for good. */
    struct claes_engine *engine;
    uint8_t *data[MEMORY_KINDS];
};

static struct subject load(void)
{
    struct subject subject = {.claes.library = OSSL_LIB_CTX_new()};
    CHECK(setenv("CLAES_DEVICE", test_device(), 1) == 0 && setenv("CLAES_THREADS", "3", 1) == 0);
    CHECK(setenv("CLAES_HOST", "ttable", 1) == 0 && setenv("CLAES_READAHEAD", "on", 1) == 0);
    CHECK(setenv("CLAES_CHUNK_SIZE", "16K", 1) == 0);
    CHECK(OSSL_PROVIDER_add_builtin(subject.claes.library, "claes", claes_provider_init));
    subject.claes.provider = OSSL_PROVIDER_load(subject.claes.library, "claes");
    subject.beside = OSSL_PROVIDER_load(subject.claes.library, "default");
    CHECK(subject.claes.provider != NULL && subject.beside != NULL);

    const struct claes_provider *provider = OSSL_PROVIDER_get0_provider_ctx(subject.claes.provider);
    subject.engine = provider->engine;
    subject.data[MEMORY_ORDINARY] = claes_alloc(NULL, LARGEST);
    subject.data[MEMORY_CLAES] = claes_alloc(subject.claes.provider, LARGEST);
    CHECK(subject.data[MEMORY_ORDINARY] != NULL && subject.data[MEMORY_CLAES] != NULL);
    return subject;
}

/* Returns the device's bytes in a new stream of at least `total` bytes, in updates of `step`. */
static uint64_t run_stream(const struct subject *subject, struct test_keying keying, uint8_t *data,
                           size_t step, size_t total)
{
    struct test_counters before = test_counters(&subject->claes);
    struct test_stream stream = test_stream_open(&subject->claes, keying);
    test_note("%s, encrypt %d, updates of %zu at %p", keying.cipher->name, keying.encrypt, step,
              (void *)data);
    while (stream.offset < total)
        test_stream_update(&stream, data, data, step);
    test_stream_close(&stream);

    struct test_counters after = test_counters(&subject->claes);
    uint64_t by_device = after.device_bytes - before.device_bytes;
    CHECK_EQUAL(by_device + after.host_bytes - before.host_bytes, stream.offset);
    CHECK_EQUAL(after.device_errors, 0);
    return by_device;
}

static void check_background_start(const struct subject *subject, struct test_keying keying)
{
    uint8_t *data = subject->data[MEMORY_ORDINARY];
    CHECK_EQUAL(run_stream(subject, keying, data, 256 * KIB, 1), 0);
    claes_engine_settle(subject->engine);
    CHECK(test_device_name(&subject->claes)[0] == '\0');

    /* Settling returns at once until the work has asked for the device. */
    for (time_t began = time(NULL); test_device_name(&subject->claes)[0] == '\0';) {
        CHECK(time(NULL) - began < PATIENCE_SECONDS);
        run_stream(subject, keying, data, LARGEST, 1);
        claes_engine_settle(subject->engine);
    }
    /* Nominal rates under `route = auto` have no device. */
    CHECK(
        claes_engine_rates(subject->engine, claes_cipher_named(keying.cipher->name), keying.encrypt)
            .kernel > 0);
}

/* A device as fast as all three host lanes, so that neither side wins alone. */
static void favour_sharing(struct claes_engine *engine, const struct claes_cipher *cipher)
{
    static const struct claes_routine host = {.nominal_rate = 1e8};
    struct claes_error err;
    struct claes_rates rates = claes_nominal_rates(&host, 3, true);
    rates.kernel = 3 * host.nominal_rate;
    if (claes_engine_prepare(engine, cipher, true, CLAES_TESTED, &err) != CLAES_OK)
        FAIL("%s", err.text);

    claes_engine_assume_rates(engine, cipher, true, &rates);
    claes_engine_assume_rates(engine, cipher, false, &rates);
    for (int pinned = 0; pinned <= 1; pinned++) {
        struct claes_plan plan = claes_engine_plan(engine, cipher, true, LARGEST / 2, pinned);
        CHECK(plan.host_lanes > 0 && plan.device_lanes > 0);
    }
}

/* Lanes race for chunks, so one call may miss; but soon a call has to be shared. */
static void run_until_shared(const struct subject *subject, struct test_keying keying,
                             uint8_t *data, size_t step, size_t total)
{
    for (time_t began = time(NULL);;) {
        uint64_t by_device = run_stream(subject, keying, data, step, total);
        if (by_device > 0 && by_device < total)
            return;
        CHECK(time(NULL) - began < PATIENCE_SECONDS);
    }
}

int main(void)
{
    static const char *const ciphers[] = {"AES-128-CTR", "AES-128-ECB", "MAGMA-CTR"};
    struct subject subject = load();
    struct test_random random = {6};
    check_background_start(&subject, test_keying(ciphers[0], &random));

    for (size_t i = 0; i < COUNT(ciphers); i++) {
        favour_sharing(subject.engine, claes_cipher_named(ciphers[i]));
        for (size_t round = 0; round < 4; round++) {
            struct test_keying keying = test_keying(ciphers[i], &random);
            size_t bytes = LARGEST - 16 * (1 + test_random_below(&random, 100));
            keying.encrypt = round < 2;
            counter_before_carry(keying.iv, 64, 1 + test_random_below(&random, bytes / 16));
            run_until_shared(&subject, keying, subject.data[round % 2] + round, bytes, bytes);
        }
    }
    run_until_shared(&subject, test_keying(ciphers[0], &random), subject.data[0], 4 * KIB, LARGEST);

    claes_free(subject.data[MEMORY_ORDINARY]);
    claes_free(subject.data[MEMORY_CLAES]);
    OSSL_PROVIDER_unload(subject.beside);
    test_unload(&subject.claes);
    return 0;
}
