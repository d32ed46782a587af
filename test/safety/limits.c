/* Devices with small limits, and settings beyond claes's own. */
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <stdlib.h>
#include <string.h>

/* The layer refuses a launch that breaks the limits. */
static void expect_right_bytes_within(struct layer_disguise limits)
{
    static const char *const ciphers[] = {"AES-128-ECB", "AES-128-CTR", "MAGMA-ECB", "MAGMA-CTR"};
    const size_t bytes = 600 * KIB + 48;
    struct test_random random = {3};

    /* A CPU gets the smallest table whatever it reports, so it has to pass for a GPU. */
    limits.gpu = strcmp(test_device(), "cpu") == 0;
    layer_disguise(limits);
    CHECK(!limits.gpu || setenv("CLAES_DEVICE", "auto", 1) == 0);
    struct test_claes claes = load_on_device("chunk_size = auto");
    for (size_t i = 0; i < 2 * COUNT(ciphers); i++) {
        struct test_keying keying = test_keying(ciphers[i / 2], &random);
        keying.encrypt = i % 2 == 0;
        test_note("%s", keying.cipher->name);
        struct test_stream stream = test_stream_open(&claes, keying);
        test_stream_feed(&stream, bytes, keying.encrypt);
        test_stream_close(&stream);
    }
    CHECK_EQUAL(test_counters(&claes).device_bytes, 2 * COUNT(ciphers) * bytes);
    expect_layer();
    test_unload(&claes);
}

/* The least that OpenCL 1.2 allows a full-profile device. */
static void local_memory_32k(void)
{
    expect_right_bytes_within((struct layer_disguise){.local_bytes = 32 * KIB, .group_size = 96});
}

static void local_memory_2k(void)
{
    expect_right_bytes_within((struct layer_disguise){.local_bytes = 2 * KIB, .group_size = 1});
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
        {"settings-out-of-range", settings_out_of_range},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
