/* One run of `claes bench`: its options, its two views of the harness, and their output. */
#ifndef CLAES_BENCH_H
#define CLAES_BENCH_H

#include "tools/bench/harness.h"
#include "tools/common/messages.h"

enum { BENCH_MAX_ITEMS = 64 };

struct bench_names {
    char names[BENCH_MAX_ITEMS][BENCH_NAME_BYTES];
    size_t count;
};
struct bench_sizes {
    size_t bytes[BENCH_MAX_ITEMS]; /* Ascending. */
    size_t count;
};

/* An empty list, or no cipher, chooses everything; but the sweep is given its defaults. */
struct bench_options {
    struct bench_names groups, contenders;
    struct bench_sizes sizes;
    unsigned ciphers; /* A bit for each claes_cipher_id. */
    bool memory[2];   /* Ordinary, pinned. */
    bool help, targets, in_place, decrypt, verbose, csv;
    unsigned runs, time_limit;
    const char *csv_path, *svg_path, *baseline;
};

struct bench {
    struct bench_options options;
    struct bench_harness harness;
    char cpu[CLAES_NAME_BYTES];
    unsigned cores;
    FILE *table, *csv, *svg; /* Each NULL where it is not wanted. */
};

/* Those that give an int give an exit status. --device and --threads become CLAES_* variables. */
int bench_parse(struct bench_options *options, int argc, char **argv);
void bench_print_help(void);
int bench_add_names(struct bench_names *names, const char *option, const char *list);
int bench_add_range(struct bench_sizes *sizes, const char *range);
/* Whether `given` is `name`, or its part before a '=' or '@', in any letter case. */
bool bench_matches(const char *given, const char *name);
bool bench_chooses(const struct bench_names *names, const char *name);

/* The checks judge the names on the command line, before anything is started or written. */
int bench_sweep_check(const struct bench *bench);
int bench_targets_check(const struct bench *bench);
bool bench_sweep(struct bench *bench);
bool bench_targets(struct bench *bench);

/* A line of the table, or of standard error where CSV has taken the table's place. */
__attribute__((format(printf, 2, 3))) void bench_note(const struct bench *bench, const char *format,
                                                      ...);
void bench_report_machine(const struct bench *bench);
struct bench_text {
    char text[128];
};
struct bench_text bench_title(const struct bench_work *work);
/* Three significant digits, or more before the point; "-" for NAN. */
struct claes_text bench_figure(double value, const char *unit);
struct bench_text bench_costs(const struct bench_result *result); /* Both tables' last columns. */
void bench_table_head(const struct bench *bench);
/* Speed-ups are over the trial `base`. */
void bench_table_row(const struct bench *bench, const struct bench_work *work,
                     const struct bench_trial *trial, const struct bench_trial *base);
/* A line of CSV, which ends with BENCH_CSV_TAIL. In `kinds`, t is a text and n a double. Text is
 * defused if a spreadsheet would take it for a formula, and NAN is an empty field. */
void bench_csv(const struct bench *bench, const struct bench_trial *trial, const char *kinds, ...);
#define BENCH_CSV_TAIL "threads,cpu_s_per_gb,device_share,device,cpu,openssl\n"

static inline double bench_rate(size_t bytes, double seconds)
{
    return (double)bytes / seconds / 1e9;
}

/* The sweep of one cipher, by size. The first trial is the baseline. */
struct bench_grid {
    struct bench_trial at[BENCH_MAX_ITEMS][BENCH_MAX_TRIALS];
    size_t count;
};
/* Draws the SVG's panel `index` of `panels`. */
void bench_chart(const struct bench *bench, const char *title, const struct bench_grid *grid,
                 int index, int panels);

#endif
