/* The command line of `claes bench`. */
#ifndef CLAES_BENCH_OPTIONS_H
#define CLAES_BENCH_OPTIONS_H

#include "engine_core/settings.h"

#define BENCH_LARGEST (1024 * CLAES_MIB)

enum { BENCH_MAX_SIZES = 64, BENCH_MAX_RUNS = 99, BENCH_MAX_NAMES = 32 };

/* A comma-separated list, cut up in place. An empty one chooses everything. */
struct bench_names {
    const char *names[BENCH_MAX_NAMES];
    size_t count;
};

struct bench_options {
    bool help;
    bool targets;
    struct bench_names groups;
    struct bench_names contenders;
    unsigned ciphers;              /* A bit for each claes_cipher_id; 0 where none was named. */
    size_t sizes[BENCH_MAX_SIZES]; /* Ascending. */
    size_t size_count;             /* 0 where none was named. */
    bool memory[2];                /* Ordinary, pinned. */
    const char *device;            /* A setting's value, or NULL. */
    const char *threads;           /* Likewise. */
    const char *baseline;          /* The path of another build's module, or NULL. */
    bool in_place;
    bool decrypt;
    unsigned runs;       /* 0 leaves it to the view. */
    unsigned time_limit; /* Seconds for each cipher of the sweep; 0 for none. */
    bool csv;
    const char *csv_path; /* NULL for standard output. */
    const char *svg_path;
    bool verbose;
    bool quiet;
};

/* Returns an exit status, having told the user of any mistake. */
int bench_options_parse(struct bench_options *options, int argc, char **argv);

void bench_print_help(void);

/* From a flag, else from the environment, else `setting->standard` itself. */
const char *bench_setting_value(const struct bench_options *options,
                                const struct claes_setting *setting);

/* Whether `given` is `name`, or its part before a '=' or '@', in any letter case. */
bool bench_name_matches(const char *given, const char *name);

bool bench_names_choose(const struct bench_names *names, const char *name);

#endif
