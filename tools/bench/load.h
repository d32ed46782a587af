/* Times contenders under a load: in several processes at once, beside busy ones, or with pauses. */
#ifndef CLAES_BENCH_LOAD_H
#define CLAES_BENCH_LOAD_H

#include "tools/bench/measure.h"

/* As bench_measure, for work with a `load`. Every process makes its own instance of each contender,
 * so the trials' own need not be prepared. Updates are on ordinary memory, and in place
 * unless the load is `reused`. */
bool bench_measure_load(const struct bench_options *options, const struct bench_work *work,
                        struct bench_trial *trials, size_t count);

#endif
