/* Checks and times several contenders on one piece of work, taking turns. */
#ifndef CLAES_BENCH_MEASURE_H
#define CLAES_BENCH_MEASURE_H

#include "tools/bench/contender.h"

#include <math.h>

enum { BENCH_CALLERS = 16 };

/* claes pins an ordinary buffer during its third large update, and later ones find it pinned. */
enum { BENCH_PINNING_UPDATES = 4 };

enum bench_shape {
    BENCH_UPDATES,      /* One update after another on one context. */
    BENCH_NEW_CONTEXTS, /* Each update with a new context, key and free. */
    BENCH_MANY_CALLERS, /* BENCH_CALLERS threads with a context each, on ordinary memory. */
    BENCH_KERNEL_ALONE, /* From device buffer to device buffer. */
    BENCH_BATCH_KERNEL, /* The same for the kernel of sealed files. */
    /* Each update on new mappings, whose pages are present. Rounds beyond `slow_runs` stop after
     * `run_seconds`. */
    BENCH_FRESH_BUFFERS,
    /* The same with the output's pages still absent, until the updates have taken `run_seconds`. */
    BENCH_FRESH_STREAK,
    BENCH_SHAPES
};

/* Where `processes` is not 0, the work is done in processes of its own, by bench_measure_load. */
struct bench_load {
    unsigned processes;  /* Callers, each with one thread and its own instance of the provider. */
    unsigned neighbours; /* Further processes, which only keep a core busy. */
    unsigned cores;      /* How many all of them share; 0 for all that there are. */
    double period;       /* Seconds from the start of one update to the next; 0 for no pause. */
    bool reused;  /* Out of place, with the device started and rated before the load begins. */
    bool no_vaes; /* OpenSSL is told that the CPU lacks VAES, and so runs its AES-NI code. */
};

struct bench_work {
    const struct claes_cipher *cipher;
    enum bench_shape shape;
    size_t bytes; /* Of one update. */
    bool decrypt;
    bool in_place;
    unsigned runs;      /* Rounds. Each gives every trial one timed run. */
    unsigned slow_runs; /* Fewer may do for trials whose one call takes over 0.1 s. */
    double run_seconds; /* Quicker calls are timed in batches of about this length. */
    unsigned pairs;     /* The most, in each order, for a trial that has a `versus`. */
    double deadline;    /* On claes_now's clock: no round but the first starts later. */
    struct bench_load load;
};

/* Figures that do not apply are NAN. */
struct bench_result {
    unsigned runs;
    double seconds; /* Median, for one update; with many callers, the wall time over all updates. */
    double spread;  /* Half the interquartile range, as a fraction of the median. */
    double cpu_per_gb;
    double device_share;
    double predicted;
    bool calibrated;     /* `predicted` comes from measured rates, not from nominal ones. */
    double threads;      /* Under a load, a caller's CPU time over its wall time. */
    unsigned pairs;      /* How many were timed with `versus`, in both orders together. */
    double paired;       /* This trial's time over that of `versus`, by those pairs. */
    double tail_seconds; /* Under a load, the 99th percentile for one update. */
};

struct bench_trial {
    const char *name;
    struct bench_contender *contender; /* Prepared for the work's cipher. */
    struct bench_contender *pinner;    /* Whose claes.h memory it works on; NULL for ordinary. */
    bool bus;                          /* No cipher: the contender's bus, both ways at once. */
    const char *skipped;               /* Why it has no result. Set before or by bench_measure. */
    /* Another trial of the same measurement, or NULL. Unless another with the same `versus` is
     * faster and this one far behind after the rounds, the two are then timed in pairs. */
    const struct bench_trial *versus;
    bool brief; /* Only its pairs count, so `slow_runs` rounds do. */
    /* If it has a device, large updates on ordinary memory use its `reused` pair. One instance at a
     * time can pin a range, so each that may do so is its own `owner`. */
    struct bench_contender *owner;
    struct bench_result result;
};

/* The capacity that bench_data needs for any work with updates of up to `bytes`. */
size_t bench_capacity(size_t bytes);

/* Whether the trial's updates are on its owner's `reused` pair. */
bool bench_reuses(const struct bench_trial *trial, enum bench_shape shape, size_t bytes);

/* False for wrong output and any other failure, which the user was told of. */
bool bench_measure(struct bench_data *data, const struct bench_work *work,
                   struct bench_trial *trials, size_t count);

/* Sets the runs, the median and the spread. Sorts `seconds`. */
void bench_take_times(struct bench_result *result, double seconds[], unsigned runs);

/* One ratio from `count` ratios of pairs in each order: the geometric mean of the two medians. A
 * drift cancels within a pair, a disturbed pair is outvoted, and an advantage of going first
 * cancels between the orders. Sorts both arrays. */
double bench_paired_ratio(double one_order[], double other_order[], size_t count);

static inline struct bench_result bench_no_result(void)
{
    return (struct bench_result){0, NAN, NAN, NAN, NAN, NAN, false, NAN, 0, NAN, NAN};
}

static inline double bench_gb_per_second(size_t bytes, const struct bench_result *result)
{
    return (double)bytes / result->seconds / 1e9;
}

#endif
