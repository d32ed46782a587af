/* A job's pieces cover its request once each, or the job fails. */
#include "engine_core/schedule/job.h"
#include "test/support/support.h"

#include <stdlib.h>
#include <string.h>

#define BYTES (3 * MIB + 16)

/* A mode with a result, as an authenticated one has: the sum of its blocks' numbers, from 1. */
static void sum_on_host(struct claes_piece *piece, bool uncached)
{
    uint64_t sum = 0;
    for (size_t at = 0; at < piece->bytes; at += 16)
        sum += (piece->offset + at) / 16 + 1;
    memcpy(piece->result, &sum, sizeof sum);
    claes_piece_run_op(piece, uncached);
}

static void add(struct claes_request *request, const struct claes_piece *piece)
{
    uint64_t sums[2];
    memcpy(&sums[0], request->result, sizeof *sums);
    memcpy(&sums[1], piece->result, sizeof *sums);
    sums[0] += sums[1];
    memcpy(request->result, sums, sizeof *sums);
}

int main(void)
{
    static struct claes_pool pool;
    struct claes_mode summing = claes_ctr;
    struct claes_sample_keys keys;
    struct claes_error error;
    uint8_t *data = calloc(2, BYTES);

    CHECK(data != NULL);
    summing.on_host = sum_on_host;
    summing.fold = add;
    claes_pool_init(&pool, 4);
    struct claes_request whole =
        claes_sample_request(claes_algorithms, claes_aes_routine(CLAES_HOST_AUTO), &summing, &keys);
    whole.in = whole.out = data;
    whole.bytes = BYTES;
    struct claes_request split = whole;
    split.in = split.out = data + BYTES;

    claes_request_finish(&whole, 0);
    struct claes_job job = {.request = &split, .plan = {.host_lanes = 4}};
    CHECK_EQUAL(claes_job_run(&job, &pool, &error), CLAES_OK);
    CHECK_BYTES(split.out, whole.out, BYTES);
    const uint64_t blocks = BYTES / 16;
    const uint64_t sum = blocks * (blocks + 1) / 2;
    CHECK(memcmp(split.result, &sum, sizeof sum) == 0 &&
          memcmp(whole.result, &sum, sizeof sum) == 0);

    /* As if a lane had claimed one block and dropped it. */
    struct claes_job short_job = {.request = &split, .plan = {.host_lanes = 4}, .claimed = 16};
    CHECK_EQUAL(claes_job_run(&short_job, &pool, &error), CLAES_E_DEVICE);
    CHECK(strstr(error.text, "only 3145728 of") != NULL);
    claes_pool_stop(&pool);
    free(data);
    return 0;
}
