/* The speed and memory goals of claes, as rows of data. */
#ifndef CLAES_BENCH_GOALS_H
#define CLAES_BENCH_GOALS_H

#include "tools/bench/measure.h"

/* Who can stand in a row. Those called _PINNED work on claes.h memory, the others on malloc's. */
enum bench_role {
    ROLE_NOBODY,
    ROLE_DEFAULT,
    ROLE_GCRYPT,
    ROLE_GOSTPROV,
    ROLE_AES_ENCRYPT,
    ROLE_AUTO,
    ROLE_AUTO_ONE,    /* threads = 1 */
    ROLE_BASELINE,    /* --baseline */
    ROLE_AUTO_STAGED, /* pin = never */
    ROLE_COLD,        /* Its device is not started for it, and it gets fresh buffers only. */
    ROLE_COLD_ONE,
    ROLE_HOST,
    ROLE_HOST_ONE,
    ROLE_TTABLE,
    ROLE_AESNI,
    ROLE_DEVICE, /* pin = never */
    ROLE_DEVICE_REUSED,
    ROLE_AUTO_PINNED,
    ROLE_AUTO_ONE_PINNED,
    ROLE_HOST_PINNED,
    ROLE_DEVICE_PINNED,
    ROLE_DEVICE_ONE_PINNED,
    ROLE_BUS,
    ROLE_COUNT
};

enum bench_figure {
    FIGURE_RATIO,      /* The subject's speed over that of the faster rival. */
    FIGURE_RATE,       /* GB/s. */
    FIGURE_SHARE,      /* The device's, in percent. */
    FIGURE_CPU,        /* s/GB. From here on, less is better. */
    FIGURE_CPU_RATIO,  /* The subject's CPU time over its one rival's. */
    FIGURE_TAIL_RATIO, /* Likewise, the 99th percentile of an update's time. */
    FIGURE_ERROR,      /* Of the prediction, in percent. Judged by its median over the sizes. */
    FIGURE_PINNED_MIB, /* What the instance holds after the runs, beyond the caller's buffers. */
    FIGURE_DEVICE_MIB,
    FIGURE_STARTED, /* 1 if the instance has started its device, else 0. */
};

/* Where a row has several sizes, the worst one counts. */
struct bench_goal {
    const char *group;
    const char *label;
    unsigned ciphers;   /* A bit for each claes_cipher_id that the bound applies to. */
    unsigned reported;  /* And for each that is measured without one. */
    size_t first, last; /* `first`, and the larger powers of 4 up to `last`, if that is not 0. */
    enum bench_role subject, rivals[2];
    enum bench_figure figure;
    double bound;
    enum bench_shape shape;
    struct bench_load load;
    bool decrypt;
    bool paired;   /* A rival may have the subject's own plan, so they are timed in pairs. */
    bool anywhere; /* It needs no GPU. */
};

extern const struct bench_goal bench_goals[];
extern const size_t bench_goal_count;

#endif
