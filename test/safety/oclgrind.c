/* Runs kernels on Oclgrind's simulated device, whose reports oclgrind.sh collects. It makes the
 * driver's calls itself, as Oclgrind's check of uninitialised values crashes if a second thread
 * does. */
#include "engine_core/device/opencl/kernel.h"
#include "engine_core/settings.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct claes_cl_context *context;
static struct claes_error error;
static atomic_bool compiling;

static void expect_ok(enum claes_status status)
{
    if (status != CLAES_OK)
        FAIL("%s", error.text);
}

/* The buffer is new and of the exact size, so any access outside the input is reported. */
static void run(const struct claes_algorithm *algorithm, const struct claes_mode *mode,
                bool has_input, size_t blocks)
{
    size_t bytes = blocks * algorithm->block_bytes;
    uint8_t *data = calloc(2, bytes);
    struct claes_kernel_object kernel = {0};
    struct claes_launch launch = {0};
    struct claes_sample_keys keys;
    struct claes_request request =
        claes_sample_request(algorithm, algorithm->routine(CLAES_HOST_REFERENCE), mode, &keys);

    test_note("algorithm %d, %s", algorithm->id, mode->name);
    CHECK(data != NULL);
    /* The counter's second byte wraps between the first two rows of 256 blocks. */
    request.counter = (struct claes_counter){.low = 0x1fffd};
    request.in = request.out = data;
    request.bytes = bytes;
    struct claes_piece piece = claes_piece_of(&request, 0, bytes);
    claes_launch_describe(&launch, &context->info, &piece, false);
    size_t sums_bytes = mode->join != NULL ? launch.teams.sums_bytes : 1;
    launch.sums =
        claes_cl.clCreateBuffer(context->handle, CL_MEM_READ_WRITE, sums_bytes, NULL, NULL);
    launch.queue = claes_cl.clCreateCommandQueue(context->handle, context->info.handle, 0, NULL);
    launch.out = claes_cl.clCreateBuffer(context->handle, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    CHECK(launch.queue != NULL && launch.out != NULL);
    if (has_input) {
        test_random_fill(&(struct test_random){mode->place}, data, bytes);
        launch.in = launch.out;
        CHECK(claes_cl.clEnqueueWriteBuffer(launch.queue, launch.in, CL_TRUE, 0, bytes, data, 0,
                                            NULL, NULL) == CL_SUCCESS);
    }
    expect_ok(claes_kernel_launch(context, &kernel, &launch, NULL, &error));
    CHECK(claes_cl.clEnqueueReadBuffer(launch.queue, launch.out, CL_TRUE, 0, bytes, data + bytes, 0,
                                       NULL, NULL) == CL_SUCCESS);
    claes_request_finish(&request, 0);
    CHECK_BYTES(data + bytes, data, bytes);
    if (mode->join != NULL) {
        static uint8_t sums[CLAES_MOST_SUMS * CLAES_SUM_BYTES];
        CHECK(claes_cl.clEnqueueReadBuffer(launch.queue, launch.sums, CL_TRUE, 0, sums_bytes, sums,
                                           0, NULL, NULL) == CL_SUCCESS);
        CHECK(mode->join(&piece, &launch.teams, sums));
        CHECK_BYTES(piece.result, request.result, sizeof piece.result);
    }
    claes_cl.clReleaseMemObject(launch.sums);
    claes_cl.clReleaseKernel(kernel.handle);
    claes_cl.clReleaseMemObject(launch.out);
    claes_cl.clReleaseCommandQueue(launch.queue);
    free(data);
}

static void run_every_kernel(void)
{
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        /* GCM and XTS are slow to simulate, and the key's size changes only their AES. The
         * kernel for chunks has a run of its own. */
        if (i == CLAES_AES_192_FOR_GCM || i == CLAES_AES_256_FOR_GCM ||
            i == CLAES_AES_256_FOR_XTS || i >= CLAES_AES_128_FOR_CHUNKS)
            continue;
        expect_ok(claes_program_build(context, &claes_algorithms[i], &compiling, &error));
        for (const struct claes_mode *const *mode = claes_algorithms[i].modes; *mode != NULL;
             mode++) {
            run(&claes_algorithms[i], *mode, true, 5);
            if ((*mode)->keystream_only)
                run(&claes_algorithms[i], *mode, false, 5);
        }
    }
}

/* Two teams, one with two rows. Simulation is too slow to do that for every kernel, and they all
 * share the code that divides the rows. */
static void run_several_rows(void)
{
    const struct claes_algorithm *aes = &claes_algorithms[CLAES_AES_128];
    expect_ok(claes_program_build(context, aes, &compiling, &error));
    run(aes, &claes_ctr, true, 2 * 256 + 3);
}

/* Runs a hashing kernel that is followed by a look at what it leaves in local memory. */
static void run_inspected(enum claes_algorithm_id id, const char *call, const char *secret_words,
                          size_t blocks)
{
    struct claes_algorithm aes = claes_algorithms[id];
    struct claes_mode mode = *aes.modes[0];
    char *source;

    CHECK(asprintf(
              &source,
              "%s"
              "kernel void inspect(global const block *in, global block *out, struct schedule key,"
              "    uint blocks, uint share, uint has_input, ulong high, ulong low,"
              "    struct constants constants, global block *sums) {"
              "  local uint words[256 * COPIES], secrets[%s];"
              "  %s in, out, &key, blocks, share, high, low, &constants, sums, words, "
              "secrets);"
              "  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
              "  for (uint i = get_local_id(0); i < sizeof secrets / 4; i += get_local_size(0))"
              "    if (secrets[i] != 0) out[0] = 0;"
              "}",
              aes.kernel_source[0], secret_words, call) > 0);
    aes.kernel_source[0] = source;
    mode.kernel = "inspect";
    expect_ok(claes_program_build(context, &aes, &compiling, &error));
    run(&aes, &mode, true, blocks);
    free(source);
}

int main(int argc, char **argv)
{
    static struct claes_settings settings;
    const char *const unconfigured[CLAES_SETTINGS] = {NULL};

    /* As a GPU it gets as many copies of the table as its local memory holds. */
    layer_disguise((struct layer_disguise){.gpu = true});
    expect_ok(claes_settings_load(&settings, unconfigured, &error));
    expect_ok(claes_cl_open(&settings, &context, &error));
    expect_layer();
    if (argc == 2 && strcmp(argv[1], "rows") == 0)
        run_several_rows();
    else if (argc == 2 && strcmp(argv[1], "gcm") == 0)
        run_inspected(CLAES_AES_128_FOR_GCM, "gcm(false,", "HASH_TABLE_WORDS + 4", 2 * 256 + 3);
    else if (argc == 2 && strcmp(argv[1], "chunks") == 0)
        run_inspected(CLAES_AES_128_FOR_CHUNKS, "cipher_chunks(", "SECRET_WORDS", 35);
    else
        run_every_kernel();
    CHECK(claes_cl_close(context));
    return 0;
}
