/* A measurement must fail for a contender that is wrong anywhere, however slightly. */
#include "test/support/support.h"
#include "tools/bench/fresh.h"
#include "tools/bench/measure.h"

#include <stdatomic.h>
#include <time.h>

static enum fault { NONE, IDLE, LAST_BIT, LAST_BLOCK_UNWRITTEN, OVERRUN, REFUSAL, FAULTS } fault;

static atomic_uint opened;
static unsigned sound_contexts; /* The fault shows only once more than these have been opened. */

static void *counted_open(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    opened++;
    return bench_evp_api.open(fetched, key);
}

static bool faulty_repeat(void *context, const uint8_t *in, uint8_t *out, size_t bytes,
                          size_t calls)
{
    if (opened <= sound_contexts)
        return bench_evp_api.repeat(context, in, out, bytes, calls);
    if (fault == IDLE || calls == 0)
        return true;
    if (!bench_evp_api.repeat(context, in, out, fault == LAST_BLOCK_UNWRITTEN ? bytes - 16 : bytes,
                              calls))
        return false;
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
        CHECK_EQUAL((work.shape >= BENCH_FRESH_BUFFERS ? bench_measure_fresh
                                                       : bench_measure)(data, &work, &trial, 1),
                    fault == NONE);
    }
}

/* The contender passes its check, which takes `contexts`, and goes wrong only when it is timed. */
static void try_late_faults(struct bench_data *data, struct bench_contender *contender,
                            struct bench_work work, unsigned contexts)
{
    work.runs = work.slow_runs = 1;
    work.run_seconds = 1e-4;
    for (fault = NONE; fault <= LAST_BLOCK_UNWRITTEN; fault++) {
        struct bench_trial trial = {"faulty", .contender = contender};

        test_note("late: shape %d, %zu bytes, fault %d", work.shape, work.bytes, fault);
        sound_contexts = opened + contexts;
        CHECK_EQUAL(bench_measure(data, &work, &trial, 1), fault == NONE);
        CHECK(opened > sound_contexts);
    }
}

static bool slow_repeat(void *context, const uint8_t *in, uint8_t *out, size_t bytes, size_t calls)
{
    nanosleep(&(struct timespec){.tv_nsec = 15000000}, NULL);
    return bench_evp_api.repeat(context, in, out, bytes, calls);
}

static void the_check_of_a_slow_rival_is_no_timed_run(struct bench_data *data,
                                                      struct bench_contender contender,
                                                      const struct claes_cipher *cipher)
{
    const struct bench_api slow = {counted_open, slow_repeat, bench_evp_api.close};
    const struct bench_work work = {cipher, .bytes = MIB, .runs = 2, .slow_runs = 2,
                                    .deadline = INFINITY};
    struct bench_trial trial = {"slow", .contender = &contender};

    contender.api = &slow;
    opened = 0;
    CHECK(bench_measure(data, &work, &trial, 1));
    CHECK_EQUAL(trial.result.runs, 2);
    CHECK_EQUAL(opened, 3);
}

/* Gives the right text under other AAD, so that only the tag is wrong. */
static void *other_aad_open(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    static struct bench_key other;

    other = *key;
    other.aad[BENCH_AAD_BYTES - 1] ^= 1;
    return bench_evp_api.open(fetched, &other);
}

static void try_messages(struct bench_data *data, struct bench_contender *contender)
{
    const struct bench_api other_aad = {other_aad_open, bench_evp_api.repeat, bench_evp_api.close};
    const struct bench_api *faulty = contender->api;
    const struct claes_cipher *cipher = &claes_ciphers[CLAES_AES_256_GCM];

    contender->api = &bench_evp_api;
    CHECK(bench_contender_prepare(contender, &(struct bench_options){0}, cipher));
    for (unsigned kind = 0; kind < 4; kind++) {
        struct bench_work work = {
            cipher,    BENCH_UPDATES, 1400, .decrypt = kind % 2 != 0, .in_place = kind >= 2,
            .runs = 1, .slow_runs = 1};
        struct bench_trial trial = {"other AAD", .contender = contender};

        contender->api = faulty;
        sound_contexts = 0;
        try_faults(data, contender, work);
        if (!work.in_place)
            try_late_faults(data, contender, work, 1);
        contender->api = &other_aad;
        CHECK(!bench_measure(data, &work, &trial, 1));
    }
}

int main(void)
{
    const struct claes_cipher *cipher = &claes_ciphers[CLAES_AES_128_CTR];
    const struct bench_api faulty = {counted_open, faulty_repeat, bench_evp_api.close};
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
    try_faults(&data, &contender, (struct bench_work){cipher, BENCH_FRESH_BUFFERS, .bytes = MIB});
    try_faults(&data, &contender, (struct bench_work){cipher, BENCH_FRESH_STREAK, .bytes = MIB});
    try_late_faults(&data, &contender, (struct bench_work){cipher, BENCH_UPDATES, .bytes = 64}, 1);
    try_late_faults(&data, &contender, (struct bench_work){cipher, BENCH_UPDATES, .bytes = 9 * MIB},
                    1);
    try_late_faults(&data, &contender,
                    (struct bench_work){cipher, BENCH_UPDATES, MIB, .in_place = true}, 1);
    try_late_faults(&data, &contender, (struct bench_work){cipher, BENCH_NEW_CONTEXTS, .bytes = 64},
                    2);
    try_late_faults(&data, &contender,
                    (struct bench_work){cipher, BENCH_MANY_CALLERS, .bytes = 4096}, BENCH_CALLERS);
    the_check_of_a_slow_rival_is_no_timed_run(&data, contender, cipher);
    try_messages(&data, &contender);
    bench_contender_close(&contender);
    bench_data_free(&data);
    return 0;
}
