/* The sweep: every contender at every size, within a time limit. */
#include "tools/bench/bench.h"
#include "tools/bench/chart.h"
#include "tools/bench/machine.h"
#include "tools/bench/progress.h"
#include "tools/bench/report.h"
#include "tools/bench/summary.h"
#include "tools/common/messages.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CONTENDERS = 64, MAX_TRIALS = 2 * MAX_CONTENDERS };

/* Where the first ones stand in the roster. */
enum { DEFAULT, GCRYPT, GOSTPROV, CLAES, ONE_THREAD };

/* From this size on, time grows in step with bytes. */
static const size_t pilot_bytes = CLAES_MIB;

static const char too_slow[] = "it would pass --time-limit";

struct sweep {
    struct bench *bench;
    struct bench_contender roster[MAX_CONTENDERS];
    size_t contenders;
    struct bench_series series[CLAES_CIPHERS * MAX_TRIALS];
    size_t series_count;
    struct bench_summary summaries[CLAES_CIPHERS];

    /* For the cipher at hand. The first trial is the baseline. */
    struct bench_trial trials[MAX_TRIALS];
    double seconds_per_byte[MAX_TRIALS]; /* At the largest size so far, from pilot_bytes on. */
    size_t count;
    double deadline;
    double last_round; /* The deadline, put off by the time that starting the contenders took. */
    double leaders_budget; /* The seconds of the limit that their own bulk_cost has left. */
};

static void enter(struct sweep *sweep, struct bench_contender contender)
{
    if (sweep->contenders < MAX_CONTENDERS)
        sweep->roster[sweep->contenders++] = contender;
}

static void enter_kernels(struct sweep *sweep, const struct claes_device_info *device)
{
    static const char *const kernels[] = {"ttable", "reference"};

    for (size_t i = 0; i < sizeof kernels / sizeof kernels[0]; i++) {
        struct bench_contender contender = {
            .fixed = {{"route", "device"},
                      {"kernel", kernels[i]},
                      {"offload_threshold", "0"},
                      {"readahead", "off"},
                      {"on_device_error", "fail"}},
            .device = device,
            .absence = device->usable ? NULL : "the device lacks what claes needs"};

        snprintf(contender.name, sizeof contender.name, "kernel=%s@%u:%u", kernels[i],
                 device->platform, device->device);
        enter(sweep, contender);
    }
}

static struct sweep *sweep_new(struct bench *bench)
{
    struct sweep *sweep = calloc(1, sizeof *sweep);

    if (sweep == NULL)
        return NULL;
    sweep->bench = bench;
    enter(sweep, (struct bench_contender){"default", .kind = BENCH_DEFAULT});
    enter(sweep, (struct bench_contender){"libgcrypt", .kind = BENCH_GCRYPT});
    enter(sweep, (struct bench_contender){"gostprov", .kind = BENCH_GOSTPROV});
    enter(sweep, (struct bench_contender){"claes", .device = bench->device});
    enter(sweep, (struct bench_contender){"threads=1", .fixed = {{"threads", "1"}},
                                          .device = bench->device,
                                          .absence = bench->device != NULL ? NULL : bench_no_gpu});
    enter(sweep, (struct bench_contender){"route=host", .fixed = {{"route", "host"}}});
    enter(sweep,
          (struct bench_contender){
              "route=device", .fixed = {{"route", "device"}, {"on_device_error", "fail"}},
              .device = bench->device, .absence = bench->device != NULL ? NULL : bench_no_gpu});
    for (enum claes_host host = CLAES_HOST_AUTO + 1; host < CLAES_HOST_COUNT; host++) {
        struct bench_contender contender = {
            .fixed = {{"host", claes_host_names[host]}, {"route", "host"}, {"threads", "1"}}};

        snprintf(contender.name, sizeof contender.name, "host=%s", claes_host_names[host]);
        if (claes_aes_routine(host) != NULL)
            enter(sweep, contender);
    }
    for (size_t i = 0; i < bench->devices.count; i++) {
        if (bench->settings.device.kind == CLAES_DEVICE_AUTO ||
            &bench->devices.devices[i] == bench->device)
            enter_kernels(sweep, &bench->devices.devices[i]);
    }
    return sweep;
}

static int check_names(const struct sweep *sweep)
{
    const struct bench_names *given = &sweep->bench->options.contenders;

    for (size_t i = 0; i < given->count; i++) {
        char known[MAX_CONTENDERS * (sizeof sweep->roster->name + 2)] = "";
        bool found = false;

        for (size_t j = 0, used = 0; j < sweep->contenders; j++) {
            found = found || bench_name_matches(given->names[i], sweep->roster[j].name);
            used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", j > 0 ? ", " : "",
                                     sweep->roster[j].name);
        }
        if (!found)
            return claes_usage_error("there is no contender '%s' here, only %s", given->names[i],
                                     known);
    }
    return CLAES_EXIT_OK;
}

int bench_sweep_check(struct bench *bench)
{
    struct sweep *sweep = sweep_new(bench);
    int status = sweep != NULL ? check_names(sweep) : claes_complain("out of memory");

    free(sweep);
    return status;
}

/* False for a host routine that `cipher` lacks, where claes would only fall back on another. */
static bool takes_part(const struct bench_contender *contender, const struct claes_cipher *cipher)
{
    if (!bench_name_matches("host", contender->name))
        return bench_contender_offers(contender, cipher);
    for (enum claes_host host = CLAES_HOST_AUTO + 1; host < CLAES_HOST_COUNT; host++) {
        if (contender->fixed[0].value == claes_host_names[host])
            return strcmp(cipher->algorithm->routine(host)->name, claes_host_names[host]) == 0;
    }
    return false;
}

static void add_trial(struct sweep *sweep, const struct claes_cipher *cipher,
                      struct bench_contender *contender, bool pinned)
{
    sweep->seconds_per_byte[sweep->count] = 0;
    sweep->trials[sweep->count++] = (struct bench_trial){
        contender->name, contender, .pinner = pinned ? contender : NULL, .owner = contender};
    sweep->series[sweep->series_count++] = (struct bench_series){
        cipher, contender, (size_t)(contender - sweep->roster), .pinned = pinned};
}

/* The rival that users would otherwise run; failing that, claes's table-driven routine. */
static struct bench_contender *find_baseline(struct sweep *sweep, const struct claes_cipher *cipher)
{
    for (size_t i = 0; i < sweep->contenders; i++) {
        struct bench_contender *contender = &sweep->roster[i];

        if ((i != DEFAULT && i != GOSTPROV && strcmp(contender->name, "host=ttable") != 0) ||
            !takes_part(contender, cipher))
            continue;
        if (!bench_contender_prepare(contender, &sweep->bench->options, cipher))
            return NULL;
        if (contender->absence == NULL)
            return contender;
    }
    return NULL;
}

/* Pinned memory makes a difference only to a device, so only those who have one try it. */
static bool line_up(struct sweep *sweep, const struct claes_cipher *cipher)
{
    const struct bench_options *options = &sweep->bench->options;
    struct bench_contender *baseline = find_baseline(sweep, cipher);

    if (baseline == NULL)
        return false;
    sweep->count = 0;
    add_trial(sweep, cipher, baseline, false);
    bench_note(sweep->bench, "%s", "");
    bench_note(sweep->bench, "%s, with speed-ups over %s", bench_title(cipher, options).text,
               baseline->name);
    for (size_t i = 0; i < sweep->contenders; i++) {
        struct bench_contender *contender = &sweep->roster[i];

        if (contender == baseline || !bench_names_choose(&options->contenders, contender->name))
            continue;
        if (!takes_part(contender, cipher)) {
            if (options->contenders.count > 0)
                bench_note(sweep->bench, "Skipped %s: it has no %s", contender->name, cipher->name);
            continue;
        }
        /* Starting a device may take seconds, so none does in the limit's second half. */
        if (i != CLAES && contender->device != NULL &&
            claes_now() > sweep->deadline - options->time_limit / 2.0) {
            bench_note(sweep->bench, "Skipped %s: %s", contender->name, too_slow);
            continue;
        }
        if (!bench_contender_prepare(contender, options, cipher))
            return false;
        if (contender->absence != NULL) {
            bench_note(sweep->bench, "Skipped %s: %s", contender->name, contender->absence);
            continue;
        }
        if (options->memory[0])
            add_trial(sweep, cipher, contender, false);
        if (options->memory[1] &&
            (contender->device != NULL || (!options->memory[0] && contender->kind == BENCH_CLAES)))
            add_trial(sweep, cipher, contender, true);
    }
    return true;
}

/* A guess at the seconds for writing, and later reading, a byte of so many buffers on all cores. */
static double handling(unsigned buffers)
{
    return buffers * 0.8e-9 / sqrt(bench_cores());
}

/* The baseline and claes, who come first when time is short. */
static bool leads(const struct sweep *sweep, size_t index)
{
    return index == 0 || sweep->trials[index].contender == &sweep->roster[CLAES];
}

/* Seconds that grow with the size: the timed runs, the checks and the work on its buffers. */
static double bulk_cost(const struct sweep *sweep, size_t index, const struct bench_work *work,
                        size_t bytes)
{
    bool pinned = sweep->trials[index].pinner != NULL;
    bool reuses = bench_reuses(&sweep->trials[index], work->shape, bytes);
    unsigned untimed = 1U + pinned + (reuses ? BENCH_PINNING_UPDATES : 0U);
    unsigned buffers =
        (pinned || reuses ? 3U : 1U) + (index == 0 ? 5U : 0U); /* Five are shared by all. */

    return (double)bytes *
           (sweep->seconds_per_byte[index] * (work->slow_runs + untimed) + handling(buffers));
}

static double expected_cost(const struct sweep *sweep, size_t index, const struct bench_work *work,
                            size_t bytes)
{
    return bulk_cost(sweep, index, work, bytes) + work->runs * work->run_seconds;
}

/* Admits the leaders while their own costs keep within the limit, whatever the others have taken.
 * Returns the seconds that they will need for this size and for the larger ones that fit. */
static double admit_leaders(struct sweep *sweep, const struct bench_work *work)
{
    const struct bench_options *options = &sweep->bench->options;
    double budget = sweep->leaders_budget, needed = 0;

    for (const size_t *size = options->sizes; size < options->sizes + options->size_count; size++) {
        for (size_t i = 0; i < sweep->count && *size >= work->bytes; i++) {
            if (!leads(sweep, i) || sweep->trials[i].skipped != NULL)
                continue;
            double cost = bulk_cost(sweep, i, work, *size);
            if (cost <= budget) {
                budget -= cost;
                needed += expected_cost(sweep, i, work, *size);
            } else if (*size == work->bytes) {
                sweep->trials[i].skipped = too_slow;
            }
        }
        if (*size == work->bytes)
            sweep->leaders_budget = budget;
    }
    return needed;
}

/* Admits the others, from the quickest on, to the time that the leaders will leave. Large sizes
 * share it out, and the larger get the larger parts. */
static void admit(struct sweep *sweep, const struct bench_work *work)
{
    const struct bench_options *options = &sweep->bench->options;
    double allowance = sweep->deadline - claes_now() - admit_leaders(sweep, work), parts = 0;
    bool decided[MAX_TRIALS] = {false};

    for (size_t i = 0; i < options->size_count; i++)
        parts += options->sizes[i] >= work->bytes ? cbrt((double)options->sizes[i]) : 0;
    if (work->bytes > pilot_bytes)
        allowance *= cbrt((double)work->bytes) / parts;

    for (size_t turn = 0; turn < sweep->count; turn++) {
        double least = INFINITY;
        size_t best = 0;

        for (size_t i = 0; i < sweep->count; i++) {
            double cost = expected_cost(sweep, i, work, work->bytes);

            if (!decided[i] && cost < least) {
                least = cost;
                best = i;
            }
        }
        decided[best] = true;
        if (leads(sweep, best) || sweep->trials[best].skipped != NULL)
            continue;
        if (least <= allowance)
            allowance -= least;
        else
            sweep->trials[best].skipped = too_slow;
    }
}

static bool measure(struct sweep *sweep, const struct bench_work *work)
{
    if (!bench_measure(&sweep->bench->data, work, sweep->trials, sweep->count))
        return false;
    for (size_t i = 0; i < sweep->count && work->bytes >= pilot_bytes; i++)
        sweep->seconds_per_byte[i] = sweep->trials[i].skipped == NULL
                                         ? sweep->trials[i].result.seconds / (double)work->bytes
                                         : 0;
    return true;
}

static bool run_size(struct sweep *sweep, const struct claes_cipher *cipher, size_t index)
{
    const struct bench *bench = sweep->bench;
    const struct bench_options *options = &bench->options;
    struct bench_series *series = &sweep->series[sweep->series_count - sweep->count];
    struct bench_work work = {cipher,
                              BENCH_UPDATES,
                              options->sizes[index],
                              options->decrypt,
                              options->in_place,
                              .runs = options->runs != 0 ? options->runs : 7,
                              .slow_runs = options->runs != 0 ? options->runs : 3,
                              .run_seconds = 0.003,
                              .deadline = sweep->last_round};

    if (options->time_limit != 0) {
        struct bench_work pilot = work;

        pilot.bytes = pilot_bytes;
        pilot.runs = pilot.slow_runs = 1;
        if (index == 0 && options->sizes[options->size_count - 1] > pilot_bytes &&
            !measure(sweep, &pilot))
            return false;
        admit(sweep, &work);
    }
    if (!measure(sweep, &work))
        return false;
    bench_table_rows(bench, &work, sweep->trials, sweep->count, sweep->trials);
    bench_csv_rows(bench, &work, sweep->trials, sweep->count, sweep->trials);
    bench_summary_add(&sweep->summaries[cipher->id], work.bytes, sweep->trials, sweep->count,
                      &sweep->roster[CLAES], &sweep->roster[ONE_THREAD]);
    for (size_t i = 0; i < sweep->count; i++) {
        const struct bench_trial *trial = &sweep->trials[i];

        series[i].gb_per_second[index] = bench_gb_per_second(work.bytes, &trial->result);
        if (trial->skipped != NULL && bench->table != NULL &&
            (index == 0 || !isnan(series[i].gb_per_second[index - 1])))
            bench_note(bench, "%8s %-20s %-8s skipped from %s on: %s", "", trial->name,
                       trial->pinner != NULL ? "pinned" : "ordinary",
                       claes_format_size(work.bytes).text, trial->skipped);
    }
    return true;
}

static bool run_cipher(struct sweep *sweep, const struct claes_cipher *cipher)
{
    const struct bench_options *options = &sweep->bench->options;
    double limit = options->time_limit != 0 ? options->time_limit : (double)INFINITY;

    sweep->deadline = claes_now() + limit;
    sweep->leaders_budget = limit;
    if (!line_up(sweep, cipher))
        return false;
    sweep->last_round = claes_now() + limit;
    bench_progress_clear();
    bench_table_head(sweep->bench);
    for (size_t i = 0; i < options->size_count; i++) {
        for (size_t j = 0; j < sweep->count; j++) {
            if (options->sizes[i] > claes_cipher_largest_update(cipher))
                sweep->trials[j].skipped = "a data unit has at most 16 MiB";
        }
        if (!run_size(sweep, cipher, i))
            return false;
    }
    return true;
}

int bench_sweep(struct bench *bench)
{
    unsigned ciphers =
        bench->options.ciphers != 0 ? bench->options.ciphers : 1U << CLAES_AES_128_CTR;
    struct sweep *sweep = sweep_new(bench);
    bool done = true;

    if (sweep == NULL)
        return claes_complain("out of memory");
    bench_csv_head(bench);
    for (size_t i = 0; i < CLAES_CIPHERS && done; i++)
        done = (ciphers >> i & 1) == 0 || run_cipher(sweep, &claes_ciphers[i]);
    if (done && bench->table != NULL)
        fputs("\nTimes are medians for one update, +/- half the interquartile range; ~ marks a\n"
              "prediction from nominal rates. thr: threads at work on one update. device: its\n"
              "share of the bytes. A GB is 10^9 bytes. Every contender's output was checked.\n",
              bench->table);
    for (size_t i = 0; i < CLAES_CIPHERS && done && bench->table != NULL; i++)
        bench_summary_print(bench->table, bench_title(&claes_ciphers[i], &bench->options).text,
                            &sweep->summaries[i]);
    if (done && bench->svg != NULL)
        bench_chart(bench, sweep->series, sweep->series_count);
    for (size_t i = 0; i < sweep->contenders; i++)
        bench_contender_close(&sweep->roster[i]);
    free(sweep);
    return done ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;
}
