/* A measurement must fail for a contender that is wrong anywhere, however slightly. */
#include "test/support/support.h"
#include "tools/bench/measure.h"

static enum fault { NONE, IDLE, LAST_BIT, LAST_BLOCK_UNWRITTEN, OVERRUN, REFUSAL, FAULTS } fault;

static bool faulty_repeat(void *context, const uint8_t *in, uint8_t *out, size_t bytes,
                          size_t calls)
{
    if (fault == IDLE || calls == 0)
        return true;
    CHECK(bench_evp_api.repeat(context, in, out, fault == LAST_BLOCK_UNWRITTEN ? bytes - 16 : bytes,
                               calls));
    if (fault == LAST_BIT)
        out[bytes - 1] ^= 1;
    if (fault == OVERRUN)
        out[bytes] = 0;
    return fault != REFUSAL;
}

static void try_faults(struct bench_data *data, struct bench_contender *contender,
                       struct bench_work work)
{
    work.runs = work.slow_runs = 1;
    /* The sound run comes first, so that it leaves right bytes behind for the others. */
    for (fault = NONE; fault < FAULTS; fault++) {
        struct bench_trial trial = {"faulty", .contender = contender};

        test_note("shape %d, %zu bytes, fault %d", work.shape, work.bytes, fault);
        CHECK_EQUAL(bench_measure(data, &work, &trial, 1), fault == NONE);
    }
}

int main(void)
{
    const struct claes_cipher *cipher = &claes_ciphers[CLAES_AES_128_CTR];
    const struct bench_api faulty = {bench_evp_api.open, faulty_repeat, bench_evp_api.close};
    struct bench_contender contender = {"faulty", .kind = BENCH_DEFAULT};
    struct bench_options options = {0};
    struct bench_data data;

    CHECK(bench_data_init(&data, bench_capacity(9 * MIB)));
    CHECK(bench_contender_prepare(&contender, &options, cipher));
    contender.api = &faulty;
    try_faults(&data, &contender, (struct bench_work){cipher, BENCH_UPDATES, .bytes = 64});
    try_faults(&data, &contender, (struct bench_work){cipher, BENCH_UPDATES, .bytes = 9 * MIB});
    try_faults(&data, &contender,
               (struct bench_work){cipher, BENCH_UPDATES, MIB, .in_place = true});
    try_faults(&data, &contender, (struct bench_work){cipher, BENCH_NEW_CONTEXTS, .bytes = 64});
    try_faults(&data, &contender, (struct bench_work){cipher, BENCH_MANY_CALLERS, .bytes = 4096});
    bench_contender_close(&contender);
    bench_data_free(&data);
    return 0;
}
