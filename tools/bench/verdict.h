/* From measurements to a goal's figure, its verdict and its row. */
#ifndef CLAES_BENCH_VERDICT_H
#define CLAES_BENCH_VERDICT_H

#include "tools/bench/bench.h"
#include "tools/bench/goals.h"

enum { BENCH_GOAL_SIZES = 18 };

/* The sizes that goals may name, ascending: 16 B to 1 GiB in steps of 4x, and three more. */
static inline size_t bench_goal_size(size_t index)
{
    static const size_t sizes[BENCH_GOAL_SIZES] = {
        16,        64,        256,       512,     1 << 10, 1400,     4 << 10,  16 << 10,  64 << 10,
        128 << 10, 160 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20, 256 << 20, 1 << 30};

    return sizes[index];
}

/* What was found for one goal and one cipher. */
struct bench_outcome {
    bool chosen;
    const char *skipped; /* The reason, or NULL. */
    size_t count;
    struct bench_point {
        size_t bytes;
        double figure;
        struct bench_result subject;
        double rival_seconds;
    } points[BENCH_GOAL_SIZES];
};

struct bench_tally {
    unsigned met, missed, skipped;
};

/* Takes the goal's figure at one size from the trials that have just been measured. */
void bench_outcome_add(struct bench_outcome *outcome, const struct bench_goal *goal, size_t bytes,
                       const struct bench_trial *const by_role[ROLE_COUNT]);

void bench_verdicts_head(const struct bench *bench);

/* Reports `outcomes`, which are in the order of bench_goals, and adds them to `tally`. */
void bench_verdicts(const struct bench *bench, const struct claes_cipher *cipher,
                    const struct bench_outcome *outcomes, struct bench_tally *tally);

#endif
