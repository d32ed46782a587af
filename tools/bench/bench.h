/* One run of `claes bench`, and its two views. */
#ifndef CLAES_BENCH_H
#define CLAES_BENCH_H

#include "tools/bench/measure.h"

#include <stdio.h>

struct bench {
    struct bench_options options;
    struct claes_settings settings;         /* From the flags and the environment. */
    struct claes_device_list devices;       /* Empty where OpenCL is missing or not wanted. */
    const struct claes_device_info *device; /* What `settings` chooses, or NULL. */
    char cpu[CLAES_NAME_BYTES];
    struct bench_data data;
    FILE *table, *csv, *svg; /* Each NULL where it is not wanted. */
};

/* Each returns an exit status. The `_check` ones judge the names on the command line, before
 * anything is started or written. */
int bench_sweep_check(struct bench *bench);
int bench_sweep(struct bench *bench);
int bench_targets_check(const struct bench *bench);
int bench_targets(struct bench *bench);

#endif
