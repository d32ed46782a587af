/* The last lines of a sweep: what claes gained on this machine, at a few sizes. */
#ifndef CLAES_BENCH_SUMMARY_H
#define CLAES_BENCH_SUMMARY_H

#include "tools/bench/bench.h"

/* Of one cipher. All zero is empty. */
struct bench_summary {
    const char *baseline;
    size_t count;
    struct bench_gain {
        size_t bytes;
        double speedup;
        struct bench_trial claes;
    } gains[BENCH_MAX_SIZES];
    struct bench_gain one_thread; /* On ordinary memory, at the largest size that it ran. */
    size_t largest; /* The largest size that anybody ran, and who was fastest there. */
    struct bench_trial fastest;
};

/* Takes sizes in rising order. The first trial is the baseline. Of the trials of `claes`, the first
 * counts, which is the one on ordinary memory if there is one. */
void bench_summary_add(struct bench_summary *summary, size_t bytes,
                       const struct bench_trial *trials, size_t count,
                       const struct bench_contender *claes,
                       const struct bench_contender *one_thread);

/* Prints nothing for an empty one. */
void bench_summary_print(FILE *table, const char *title, const struct bench_summary *summary);

#endif
