/* The speed and memory goals of claes, as rows of data. */
#ifndef CLAES_BENCH_GOALS_H
#define CLAES_BENCH_GOALS_H

#include "tools/bench/harness.h"

enum { BENCH_CAST = 4, BENCH_GOALS = 3 };

enum bench_trait {
    GPU = 1,    /* It is skipped without a device. */
    PINNED = 2, /* claes works on claes.h memory. */
    PAIRED = 4, /* A rival may have the subject's own plan, so they are timed in pairs. */
    BOTH_WAYS = 8,
    BUSY = 16 /* Its crowd has a neighbour for each core. */
};

struct bench_goal {
    const char *label;
    enum bench_figure {
        SPEEDUP,    /* The subject's speed over the rival's. */
        RATE,       /* GB/s. */
        SHARE,      /* The device's, in percent. */
        CPU,        /* s/GB. From here on, less is better. */
        OVER_SUM,   /* The subject's time over that of all rivals together. */
        CPU_RATIO,  /* The subject's CPU time over the rival's. */
        TAIL_RATIO, /* Likewise, the 99th percentile of an update's time. */
        ERROR,      /* Of the prediction, in percent. Over a range, its median counts. */
        PINNED_MIB, /* What the instance holds after the runs, beyond the caller's buffers. */
        DEVICE_MIB,
        STARTED /* 1 if the instance has started its device, else 0. */
    } figure;
    double bound;   /* NAN only reports the figure. */
    size_t rival;   /* Its place in the cast; 0 for the fastest. */
    size_t subject; /* Likewise, where it is not the first. */
};

/* One measurement for each cipher, direction and size, and the goals that it is held against. */
struct bench_case {
    const char *group;
    unsigned ciphers;  /* A bit for each claes_cipher_id that the goals apply to. */
    const char *sizes; /* As for --sizes. A range gives one verdict, on its worst size. */
    const char *cast[BENCH_CAST]; /* Names of trials: the subject, and then its rivals. */
    struct bench_goal goals[BENCH_GOALS];
    unsigned traits;
    enum bench_shape shape;
    unsigned reported; /* Further ciphers, which are measured without a verdict. */
    struct bench_crowd crowd;
};

extern const struct bench_case bench_cases[]; /* Up to one without a group. */

/* The goal's figure from a cast's trials at one size, and the time of its rival. */
double bench_figure_of(const struct bench_goal *goal, size_t bytes, const struct bench_trial *cast,
                       size_t count, double *rival_seconds);
/* Which of a range's figures counts. */
size_t bench_decisive(const struct bench_goal *goal, const double *figures, size_t count);
bool bench_is_met(const struct bench_goal *goal, double figure);

#endif
