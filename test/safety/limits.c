/* Devices with small limits or other drivers, and settings beyond claes's own. */
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <stdlib.h>
#include <string.h>

/* A CPU gets the smallest table and no map whatever it reports, so it has to pass for a GPU. */
static struct test_claes load_disguised(struct layer_disguise looks)
{
    looks.gpu = strcmp(test_device(), "cpu") == 0;
    layer_disguise(looks);
    CHECK(!looks.gpu || setenv("CLAES_DEVICE", "auto", 1) == 0);
    return load_on_device("chunk_size = auto");
}

/* The layer refuses a launch that breaks the limits. */
static void expect_right_bytes_within(struct layer_disguise limits, bool gcm_fits)
{
    static const char *const ciphers[] = {"AES-128-ECB", "AES-128-CTR", "MAGMA-ECB",
                                          "MAGMA-CTR",   "AES-128-XTS", "AES-128-GCM"};
    const size_t bytes = 600 * KIB + 48;
    struct test_random random = {3};

    struct test_claes claes = load_disguised(limits);
    for (size_t i = 0; i < 2 * COUNT(ciphers); i++) {
        struct test_keying keying = test_keying(ciphers[i / 2], &random);
        keying.encrypt = i % 2 == 0;
        test_note("%s", keying.cipher->name);
        struct test_stream stream = test_stream_open(&claes, keying);
        test_stream_feed(&stream, bytes, keying.encrypt);
        test_stream_close(&stream);
    }
    CHECK_EQUAL(test_counters(&claes).device_bytes, 2 * (COUNT(ciphers) - !gcm_fits) * bytes);
    CHECK_EQUAL(test_counters(&claes).device_errors, !gcm_fits);
    expect_layer();
    test_unload(&claes);
}

/* The least that OpenCL 1.2 allows a full-profile device. */
static void local_memory_32k(void)
{
    expect_right_bytes_within((struct layer_disguise){.local_bytes = 32 * KIB, .group_size = 96},
                              true);
}

static void local_memory_2k(void)
{
    expect_right_bytes_within((struct layer_disguise){.local_bytes = 2 * KIB, .group_size = 1},
                              false);
}

static void feed_once(const struct test_claes *claes)
{
    struct test_random random = {4};
    struct test_stream stream = test_stream_open(claes, test_keying("AES-128-CTR", &random));
    test_stream_feed(&stream, 600 * KIB, true);
    test_stream_close(&stream);
}

static void run_disguised(struct layer_disguise looks)
{
    struct test_claes claes = load_disguised(looks);
    feed_once(&claes);
    CHECK_EQUAL(test_counters(&claes).device_bytes, 600 * KIB);
    expect_layer();
    test_unload(&claes);
}

static void table_copies_need_dedicated_memory(void)
{
    run_disguised((struct layer_disguise){.local_bytes = 32 * KIB});
    CHECK(layer_kernel_local_bytes() >= 16 * KIB);
    run_disguised((struct layer_disguise){.local_bytes = 32 * KIB, .local_is_global = true});
    CHECK(layer_kernel_local_bytes() < 4 * KIB);
}

static void pins_are_mapped_where_needed(void)
{
    static const struct {
        struct layer_disguise looks;
        bool mapped;
    } drivers[] = {
        {{.platform = "AMD Accelerated Parallel Processing", .discrete = true}, true},
        {{.platform = "Intel(R) OpenCL Graphics", .discrete = true}, true},
        {{.platform = "Intel(R) OpenCL Graphics"}, true},
        {{.platform = "NVIDIA CUDA", .discrete = true}, false},
        {{.platform = "Portable Computing Language"}, false},
    };

    for (size_t i = 0; i < COUNT(drivers); i++) {
        test_note("%s", drivers[i].looks.platform);
        struct layer_pin_totals before = layer_pin_totals();
        run_disguised(drivers[i].looks);
        struct layer_pin_totals after = layer_pin_totals();
        uint64_t created = after.created - before.created;
        CHECK(created > 0);
        CHECK_EQUAL(after.mapped - before.mapped, drivers[i].mapped ? created : 0);
        CHECK_EQUAL(after.copied, 0);
        CHECK_EQUAL(layer_census().queues, 0);
    }
}

static void refused_map_leaves_nothing(void)
{
    struct test_claes claes = load_disguised((struct layer_disguise){.platform = "AMD"});
    layer_arm((struct layer_fault){LAYER_REFUSE, LAYER_MAP, 1});
    feed_once(&claes);
    expect_layer();
    CHECK(layer_fired());
    test_unload(&claes);
    CHECK_EQUAL(layer_census().buffers, 0);
    CHECK_EQUAL(layer_census().queues, 0);
}

static void settings_out_of_range(void)
{
    static const char *const refused[] = {
        "threads = 0",
        "threads = 257",
        "threads = -1",
        "threads = 4294967297",
        "chunk_size = 1023",
        "chunk_size = 65M",
        "device_timeout = 0",
        "device_timeout = 3601",
        "offload_threshold = -1",
        "offload_threshold = 18446744073709551616",
        "offload_threshold = 17179869184G",
    };
    struct test_claes claes;

    for (size_t i = 0; i < COUNT(refused); i++) {
        test_note("%s", refused[i]);
        CHECK(!test_try_load(&claes, refused[i]));
        CHECK_EQUAL(logged_lines(), i + 1);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"local-memory-32k", local_memory_32k},
        {"local-memory-2k", local_memory_2k},
        {"table-copies-need-dedicated-memory", table_copies_need_dedicated_memory},
        {"pins-are-mapped-where-needed", pins_are_mapped_where_needed},
        {"refused-map-leaves-nothing", refused_map_leaves_nothing},
        {"settings-out-of-range", settings_out_of_range},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
