/* Runs every kernel of one flavour on Oclgrind's simulated device, whose reports fail the test.
 *
 *     safety_oclgrind ttable|reference */
#include "provider/claes.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <stdlib.h>
#include <string.h>

/* Not a multiple of any work-group's share, so that the last one has items to spare. */
#define BYTES (9 * KIB + 16)

static void run(const struct test_claes *claes, struct test_keying keying, uint8_t *memory)
{
    struct test_random random = {2};
    struct test_stream stream = test_stream_open(claes, keying);
    uint64_t before = test_counters(claes).device_bytes;

    test_random_fill(&random, memory, BYTES);
    test_stream_update(&stream, memory, memory, BYTES);
    test_stream_close(&stream);
    CHECK_EQUAL(test_counters(claes).device_bytes - before, BYTES);
}

int main(int argc, char **argv)
{
    /* As a GPU it gets the GPU's kernels, with a copy of the table in every bank. */
    CHECK(argc == 2);
    layer_disguise((struct layer_disguise){.gpu = true});
    struct test_random random = {1};
    struct test_claes claes =
        test_load("device = oclgrind\nroute = device\nkernel = %s\noffload_threshold = 0\n"
                  "threads = 1\nchunk_size = 64K\ncache_dir = none\ndevice_timeout = 300\n"
                  "on_device_error = fail",
                  argv[1]);
    uint8_t *ordinary = test_alloc(BYTES);
    uint8_t *pinned = claes_alloc(claes.provider, BYTES);

    CHECK(pinned != NULL);
    for (size_t i = 0; i < TEST_CIPHERS; i++) {
        struct test_keying keying = test_keying(test_ciphers[i].name, &random);
        test_note("%s", test_ciphers[i].name);
        run(&claes, keying, ordinary);
        keying.encrypt = false;
        run(&claes, keying, pinned);
    }
    expect_layer();
    claes_free(pinned);
    free(ordinary);
    test_unload(&claes);
    return 0;
}
