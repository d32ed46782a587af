/* Throughput by size as SVG, with a panel for each cipher. */
#ifndef CLAES_BENCH_CHART_H
#define CLAES_BENCH_CHART_H

#include "tools/bench/bench.h"

struct bench_series {
    const struct claes_cipher *cipher; /* The series of one cipher lie side by side. */
    const struct bench_contender *contender;
    size_t colour; /* The same number for one contender in every panel. */
    bool pinned;
    double gb_per_second[BENCH_MAX_SIZES]; /* At each of the options' sizes; NAN where skipped. */
};

void bench_chart(const struct bench *bench, const struct bench_series *series, size_t count);

#endif
