/* Goals are judged rightly, given made-up measurements. */
#include "test/support/support.h"
#include "tools/bench/verdict.h"

#include <stdlib.h>
#include <string.h>

struct sample {
    double subject, rivals[2];                  /* Seconds. */
    double predicted, cpu_per_gb, tail_seconds; /* The first rival's last two are 2. */
    double paired; /* The first rival's time over the subject's, or 0 for no pairs. */
};

static bool is_met(const char *label, enum claes_cipher_id cipher, const struct sample *samples,
                   size_t count)
{
    struct bench_outcome *outcomes = calloc(bench_goal_count, sizeof *outcomes);
    struct bench_contender contender = {0};
    struct bench_tally tally = {0};
    struct bench bench = {.table = stdout};
    size_t index = 0;

    CHECK(outcomes != NULL);
    while (strcmp(bench_goals[index].label, label) != 0 ||
           (bench_goals[index].ciphers >> cipher & 1) == 0)
        CHECK(++index < bench_goal_count);
    const struct bench_goal *goal = &bench_goals[index];

    outcomes[index].chosen = true;
    for (size_t i = 0; i < count; i++) {
        const struct bench_trial *by_role[ROLE_COUNT] = {NULL};
        struct bench_trial subject = {.contender = &contender,
                                      .result = {.seconds = samples[i].subject,
                                                 .predicted = samples[i].predicted,
                                                 .cpu_per_gb = samples[i].cpu_per_gb,
                                                 .tail_seconds = samples[i].tail_seconds}};
        struct bench_trial rivals[] = {{.result.seconds = samples[i].rivals[0]},
                                       {.result.seconds = samples[i].rivals[1]}};

        rivals[0].result.cpu_per_gb = rivals[0].result.tail_seconds = 2;
        rivals[0].result.pairs = samples[i].paired > 0 ? 10 : 0;
        rivals[0].result.paired = samples[i].paired;
        by_role[goal->subject] = &subject;
        by_role[goal->rivals[0]] = &rivals[0];
        by_role[goal->rivals[1]] = &rivals[1];
        bench_outcome_add(&outcomes[index], goal, goal->first << 2 * i, by_role);
    }
    bench_verdicts(&bench, &claes_ciphers[cipher], outcomes, &tally);
    free(outcomes);
    CHECK_EQUAL(tally.met + tally.missed, 1);
    return tally.met == 1;
}

static void bounds_follow_the_mode(void)
{
    const struct sample thrice = {1, .rivals = {3}};

    CHECK(is_met("malloc device / default", CLAES_AES_128_ECB, &thrice, 1));
    CHECK(!is_met("malloc device / default", CLAES_AES_128_CTR, &thrice, 1));
}

static void the_faster_rival_and_the_worst_size_count(void)
{
    const struct sample sizes[] = {
        {1, .rivals = {0.95, 9}}, {1, .rivals = {9, 0.85}}, {1, .rivals = {2, 2}}};

    CHECK(is_met("malloc auto / best forced", CLAES_AES_256_CTR, sizes, 1));
    CHECK(!is_met("malloc auto / best forced", CLAES_AES_256_CTR, sizes, 3));
}

static void pairs_overrule_medians_either_way(void)
{
    const char *label = "malloc auto / best forced";

    CHECK(is_met(label, CLAES_AES_128_CTR, &(struct sample){2, {1.6, 9}, .paired = 0.95}, 1));
    CHECK(!is_met(label, CLAES_AES_128_CTR, &(struct sample){2, {2.2, 9}, .paired = 0.85}, 1));
}

static void predictions_count_by_their_median_error(void)
{
    const struct sample sizes[] = {{1, .predicted = 1.05},
                                   {1, .predicted = 1.01},
                                   {1, .predicted = 3},
                                   {1, .predicted = 0.8},
                                   {1, .predicted = 0.7}};

    CHECK(is_met("pinned device prediction", CLAES_AES_128_CTR, sizes, 3));
    CHECK(!is_met("pinned device prediction", CLAES_AES_128_CTR, sizes, 5));
}

static void less_cpu_time_is_better(void)
{
    CHECK(is_met("  its CPU s/GB", CLAES_AES_128_CTR, &(struct sample){1, .cpu_per_gb = 0.03}, 1));
    CHECK(!is_met("  its CPU s/GB", CLAES_AES_128_CTR, &(struct sample){1, .cpu_per_gb = 0.05}, 1));
}

static void costs_count_against_the_rivals(void)
{
    const char *cpu = "  CPU time over default's", *tail = "busy p99 over threads=1's";

    CHECK(is_met(cpu, CLAES_AES_128_CTR, &(struct sample){1, .cpu_per_gb = 2.9}, 1));
    CHECK(!is_met(cpu, CLAES_AES_128_CTR, &(struct sample){1, .cpu_per_gb = 3.1}, 1));
    CHECK(is_met(tail, CLAES_AES_128_CTR, &(struct sample){1, .tail_seconds = 2.4}, 1));
    CHECK(!is_met(tail, CLAES_AES_128_CTR, &(struct sample){1, .tail_seconds = 2.6}, 1));
}

int main(void)
{
    bounds_follow_the_mode();
    the_faster_rival_and_the_worst_size_count();
    pairs_overrule_medians_either_way();
    predictions_count_by_their_median_error();
    less_cpu_time_is_better();
    costs_count_against_the_rivals();
    return 0;
}
