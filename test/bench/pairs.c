/* Paired timing: who goes when, and how the ratios are summed up. */
#include "test/support/support.h"
#include "tools/bench/measure.h"

#include <string.h>
#include <time.h>

static char turns[64]; /* A letter for each context that was opened. */

static void *open_as(char letter, const EVP_CIPHER *fetched, const struct bench_key *key)
{
    size_t used = strlen(turns);

    CHECK(used + 1 < sizeof turns);
    turns[used] = letter;
    return bench_evp_api.open(fetched, key);
}

static void *open_a(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    return open_as('a', fetched, key);
}

static void *open_b(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    return open_as('b', fetched, key);
}

/* Makes the subject the slower side on any machine, so that its rival is never far behind. */
static bool slow_repeat(void *context, const uint8_t *in, uint8_t *out, size_t bytes, size_t calls)
{
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    return bench_evp_api.repeat(context, in, out, bytes, calls);
}

static void pairs_alternate_and_give_the_rivals_time_over_the_subjects(void)
{
    const struct bench_api apis[] = {{open_a, slow_repeat, bench_evp_api.close},
                                     {open_b, bench_evp_api.repeat, bench_evp_api.close}};
    const struct bench_work work = {&claes_ciphers[CLAES_AES_128_CTR],
                                    .bytes = 8192,
                                    .runs = 3,
                                    .slow_runs = 3,
                                    .pairs = 3,
                                    .deadline = INFINITY};
    struct bench_contender contenders[] = {{"a", .kind = BENCH_DEFAULT},
                                           {"b", .kind = BENCH_DEFAULT}};
    struct bench_trial trials[] = {{"a", .contender = &contenders[0]},
                                   {"b", .contender = &contenders[1], .versus = &trials[0]}};
    const char *expected = "baabbaabbaab";
    struct bench_options options = {0};
    struct bench_data data;

    CHECK(bench_data_init(&data, bench_capacity(work.bytes)));
    for (size_t i = 0; i < 2; i++) {
        CHECK(bench_contender_prepare(&contenders[i], &options, work.cipher));
        contenders[i].api = &apis[i];
    }
    CHECK(bench_measure(&data, &work, trials, 2));
    CHECK_EQUAL(trials[0].result.pairs, 0);
    CHECK_EQUAL(trials[1].result.pairs, 6);
    CHECK(strcmp(turns + strlen(turns) - strlen(expected), expected) == 0);
    CHECK(trials[1].result.paired > 0 && trials[1].result.paired < 1);
    for (size_t i = 0; i < 2; i++)
        bench_contender_close(&contenders[i]);
    bench_data_free(&data);
}

/* The true ratio is 0.8. Going first costs a quarter more, and two pairs in five are disturbed. */
static void order_and_outliers_cancel_but_a_real_gap_stays(void)
{
    double first[] = {1, 7, 1, 3, 1}, second[] = {0.1, 0.64, 0.64, 5, 0.64};

    CHECK(fabs(bench_paired_ratio(first, second, 5) - 0.8) < 1e-9);
}

int main(void)
{
    pairs_alternate_and_give_the_rivals_time_over_the_subjects();
    order_and_outliers_cancel_but_a_real_gap_stays();
    return 0;
}
