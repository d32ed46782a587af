/* Times updates whose buffers never come back: input and output are mapped anew for each call. */
#ifndef CLAES_BENCH_FRESH_H
#define CLAES_BENCH_FRESH_H

#include "tools/bench/measure.h"

/* As bench_measure, for the shapes BENCH_FRESH_BUFFERS and BENCH_FRESH_STREAK. Only the update is
 * timed, and each one's output is compared in full. */
bool bench_measure_fresh(struct bench_data *data, const struct bench_work *work,
                         struct bench_trial *trials, size_t count);

#endif
