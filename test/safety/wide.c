/* Updates that have the bus to themselves, and so take slots with wide buffers. */
#include "engine_core/base/settings.h"
#include "engine_core/device/slots.h"
#include "provider/claes.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <stdatomic.h>
#include <string.h>

#define BYTES (72 * MIB)
#define SETTINGS "chunk_size = auto\nthreads = 1\n"

static atomic_size_t largest_upload, narrow_releases;

static void note_upload(enum layer_place place, const uint8_t *bytes, size_t size)
{
    (void)place;
    (void)bytes;
    if (size > largest_upload)
        largest_upload = size;
}

/* Only what was used is wiped, and these tests use the start of each. */
static void expect_wiped(enum layer_place place, const uint8_t *bytes, size_t size)
{
    if (place == LAYER_IN_BUFFER && size >= CLAES_AUTO_BATCH)
        CHECK(memcmp(bytes, (const uint8_t[64]){0}, 64) == 0);
    narrow_releases += place == LAYER_IN_BUFFER && size == CLAES_AUTO_BATCH;
}

/* Runs a small update, then `between`, and then a large one. Gives the device's bytes of that. */
static uint64_t run(const char *cipher, const char *settings, void (*between)(void))
{
    struct test_claes claes = load_on_device(settings);
    uint8_t *in = claes_alloc(claes.provider, BYTES), *out = claes_alloc(claes.provider, BYTES);
    CHECK(in != NULL && out != NULL);
    test_random_fill(&(struct test_random){1}, in, BYTES);
    struct test_stream stream = open_stream(&claes, cipher);
    CHECK(try_update(&stream, in, out, MIB));
    expect_layer();
    between();
    uint64_t before = test_counters(&claes).device_bytes;
    CHECK(try_update(&stream, in, out, BYTES));
    uint64_t by_device = test_counters(&claes).device_bytes - before;
    end_hang();
    test_stream_close(&stream);
    claes_free(in);
    claes_free(out);
    test_unload(&claes);
    return by_device;
}

static void watch(void)
{
    layer_watch_traffic(note_upload);
    layer_watch_releases(expect_wiped);
}

static void batches_widen_and_buffers_are_wiped(void)
{
    CHECK_EQUAL(run("AES-128-GCM", SETTINGS, watch), BYTES);
    CHECK(largest_upload > CLAES_AUTO_BATCH && narrow_releases > 0);
    expect_no_opencl_objects();
}

static void fill_the_device(void)
{
    watch();
    layer_set_device_full(true);
}

static void a_full_device_keeps_its_narrow_slots(void)
{
    CHECK_EQUAL(run("AES-128-CTR", SETTINGS, fill_the_device), BYTES);
    CHECK_EQUAL(largest_upload, CLAES_AUTO_BATCH);
    CHECK_EQUAL(logged_lines(), 0);
}

static void stall_an_upload(void)
{
    forgive_leaks();
    arm_hang((struct layer_fault){LAYER_STALL, LAYER_WRITE, 2});
}

static void the_host_redoes_a_hung_batch(void)
{
    CHECK(run("AES-128-CTR", SETTINGS "device_timeout = 2", stall_an_upload) < BYTES);
    CHECK(layer_fired() && was_logged("timed out"));
}

/* Wide batches that never begin, on slots whose last download went to their narrow staging. */
static void a_late_wipe_stays_within_staging(void)
{
    forgive_leaks();
    struct test_claes claes = load_on_device(SETTINGS "device_timeout = 2");
    uint8_t *pinned = claes_alloc(claes.provider, BYTES), *out = claes_alloc(claes.provider, BYTES);
    CHECK(pinned != NULL && out != NULL);
    memset(pinned, 1, BYTES);
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");
    CHECK(try_update(&stream, pinned, out, BYTES));
    test_stream_feed(&stream, MIB, true);
    CHECK_EQUAL(test_counters(&claes).device_bytes, BYTES + MIB);

    arm_hang((struct layer_fault){LAYER_BLOCK, LAYER_WRITE, 1});
    CHECK(try_update(&stream, pinned, out, BYTES));
    CHECK(layer_fired() && was_logged("timed out"));
    uint64_t downloads = layer_calls(LAYER_READ), fills = layer_calls(LAYER_FILL);
    end_hang();
    for (double start = seconds_now(); layer_calls(LAYER_FILL) - fills < CLAES_WIDE_SLOTS;) {
        check_patience(start);
        await_quiet(10);
    }
    await_quiet(100);
    CHECK_EQUAL(layer_calls(LAYER_READ), downloads);
    test_stream_close(&stream);
    claes_free(pinned);
    claes_free(out);
    test_unload(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"batches-widen-and-buffers-are-wiped", batches_widen_and_buffers_are_wiped},
        {"a-full-device-keeps-its-narrow-slots", a_full_device_keeps_its_narrow_slots},
        {"the-host-redoes-a-hung-batch", the_host_redoes_a_hung_batch},
        {"a-late-wipe-stays-within-staging", a_late_wipe_stays_within_staging},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
