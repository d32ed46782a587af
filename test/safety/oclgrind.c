/* Runs kernels on Oclgrind's simulated device, whose reports oclgrind.sh collects. It drives the
 * device itself, as Oclgrind's check of uninitialised values crashes if a second thread does. */
#include "engine_core/device/device.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <stdlib.h>
#include <string.h>

static struct claes_device *device;
static struct claes_error error;

static void expect_ok(enum claes_status status)
{
    if (status != CLAES_OK)
        FAIL("%s", error.text);
}

/* The buffer is new and of the exact size, so any access outside the input is reported. */
static void run(const struct claes_algorithm *algorithm, enum claes_op op, bool has_input,
                size_t blocks)
{
    size_t bytes = blocks * algorithm->block_bytes;
    uint8_t *in = calloc(2, bytes);
    struct claes_key key = {0};
    struct claes_queue *queue;
    /* The counter's second byte wraps between the first two rows of 256 blocks. */
    struct claes_work work = {.algorithm = algorithm,
                              .routine = algorithm->routine(CLAES_HOST_REFERENCE),
                              .op = op,
                              .key = &key,
                              .counter = {.low = 0x1fffd},
                              .in = in,
                              .out = in,
                              .bytes = bytes};

    test_note("algorithm %d, operation %d", algorithm->id, op);
    CHECK(in != NULL);
    if (has_input)
        test_random_fill(&(struct test_random){op}, in, bytes);
    work.routine->expand(&key, algorithm->known.key, algorithm->key_bytes, op == CLAES_OP_DECRYPT);
    expect_ok(claes_queue_new(device, bytes, &queue, &error));
    claes_queue_start(queue, &(struct claes_transfer){.upload = has_input ? in : NULL,
                                                      .work = &work,
                                                      .download = in + bytes,
                                                      .bytes = bytes});
    expect_ok(claes_queue_wait(queue, &error) == CLAES_DONE ? CLAES_OK : error.status);
    claes_work_on_host(&work, false);
    CHECK_BYTES(in + bytes, in, bytes);
    claes_queue_free(queue);
    free(in);
}

static void run_every_kernel(void)
{
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        expect_ok(claes_device_build(device, &claes_algorithms[i], &error));
        for (enum claes_op op = 0; op < CLAES_OP_COUNT; op++)
            run(&claes_algorithms[i], op, true, 5);
        run(&claes_algorithms[i], CLAES_OP_CTR, false, 5);
    }
}

/* Two teams, one with two rows. Simulation is too slow to do that for every kernel, and they all
 * share the code that divides the rows. */
static void run_several_rows(void)
{
    const struct claes_algorithm *aes = &claes_algorithms[CLAES_AES_128];
    expect_ok(claes_device_build(device, aes, &error));
    run(aes, CLAES_OP_CTR, true, 2 * 256 + 3);
}

int main(int argc, char **argv)
{
    static struct claes_settings settings;
    const char *const unconfigured[CLAES_SETTINGS] = {NULL};

    /* As a GPU it gets as many copies of the table as its local memory holds. */
    layer_disguise((struct layer_disguise){.gpu = true});
    expect_ok(claes_settings_load(&settings, unconfigured, &error));
    expect_ok(claes_device_open(&settings, &device, &error));
    expect_layer();
    if (argc == 2 && strcmp(argv[1], "rows") == 0)
        run_several_rows();
    else
        run_every_kernel();
    claes_device_close(device);
    return 0;
}
