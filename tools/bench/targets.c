/* Measures the chosen cases of goals.c, and says which goals are met. */
#include "tools/bench/bench.h"
#include "tools/bench/goals.h"

struct tally {
    unsigned met, missed, skipped;
};

/* What the sizes of one range gave for one goal. */
struct outcome {
    double figures[BENCH_MAX_ITEMS], rival_seconds[BENCH_MAX_ITEMS];
    struct bench_trial subjects[BENCH_MAX_ITEMS];
};

double bench_figure_of(const struct bench_goal *goal, size_t bytes, const struct bench_trial *cast,
                       size_t count, double *rival_seconds)
{
    const struct bench_result *subject = &cast[goal->subject].result, *rival = &bench_no_result;
    struct claes_engine *engine = cast[goal->subject].contender->builtin.engine;
    double sum = 0;

    *rival_seconds = NAN;
    for (size_t i = 1; i < count; i++) {
        const struct bench_result *other = &cast[i].result;
        double seconds = isnan(other->paired) ? other->seconds : other->paired * subject->seconds;

        sum += seconds;
        if (goal->rival == i || (goal->rival == 0 && (i == 1 || seconds < *rival_seconds))) {
            *rival_seconds = seconds;
            rival = other;
        }
    }
    switch (goal->figure) {
    case SPEEDUP:
        return *rival_seconds / subject->seconds;
    case RATE:
        return bench_rate(bytes, subject->seconds);
    case SHARE:
        return 100 * subject->device_share;
    case CPU:
        return subject->cpu_per_gb;
    case OVER_SUM:
        *rival_seconds = sum;
        return subject->seconds / sum;
    case CPU_RATIO:
        return subject->cpu_per_gb / rival->cpu_per_gb;
    case TAIL_RATIO:
        return subject->tail / rival->tail;
    case ERROR:
        return 100 * fabs(subject->predicted / subject->seconds - 1);
    case PINNED_MIB:
        return (double)claes_engine_footprint(engine).pinned / (double)CLAES_MIB;
    case DEVICE_MIB:
        return (double)claes_engine_footprint(engine).device / (double)CLAES_MIB;
    case STARTED:
        return *claes_engine_device_name(engine) != '\0';
    }
    return NAN;
}

bool bench_is_met(const struct bench_goal *goal, double figure)
{
    return goal->figure >= CPU ? figure <= goal->bound : figure >= goal->bound;
}

size_t bench_decisive(const struct bench_goal *goal, const double *figures, size_t count)
{
    double sorted[BENCH_MAX_ITEMS];
    size_t rank = goal->figure == ERROR ? count / 2 : goal->figure >= CPU ? count - 1 : 0, at = 0;

    (void)claes_median(memcpy(sorted, figures, count * sizeof *figures), count); /* Sorts them. */
    while (at + 1 < count && figures[at] != sorted[rank])
        at++;
    return at;
}

/* The sizes of `range` that the command line leaves of a case. */
static struct bench_sizes chosen_sizes(const struct bench_options *options,
                                       const struct bench_case *row, const char *range)
{
    struct bench_sizes all = {0}, chosen = {0};

    if (bench_chooses(&options->groups, row->group) && options->memory[(row->traits & PINNED) != 0])
        bench_add_range(&all, range);
    for (size_t i = 0; i < all.count; i++) {
        bool named = options->sizes.count == 0;

        for (size_t j = 0; j < options->sizes.count; j++)
            named = named || options->sizes.bytes[j] == all.bytes[i];
        if (named)
            chosen.bytes[chosen.count++] = all.bytes[i];
    }
    return chosen;
}

/* Empty unless the case has one of `ciphers`. */
static struct bench_names ranges_of(const struct bench_case *row, unsigned ciphers)
{
    struct bench_names ranges = {0};

    if (((row->ciphers | row->reported) & ciphers) != 0)
        bench_add_names(&ranges, "sizes", row->sizes);
    return ranges;
}

int bench_targets_check(const struct bench *bench)
{
    const struct bench_options *options = &bench->options;

    for (size_t i = 0; i < options->groups.count; i++) {
        const struct bench_case *row = bench_cases;

        while (row->group != NULL && !bench_matches(options->groups.names[i], row->group))
            row++;
        if (row->group == NULL)
            return claes_usage_error("there is no group of targets '%s'", options->groups.names[i]);
    }
    for (const struct bench_case *row = bench_cases; row->group != NULL; row++) {
        struct bench_names ranges = ranges_of(row, options->ciphers);

        for (size_t i = 0; i < ranges.count; i++) {
            if (chosen_sizes(options, row, ranges.names[i]).count > 0)
                return CLAES_EXIT_OK;
        }
    }
    return claes_usage_error("no target has that group, cipher, size and memory; name fewer");
}

/* Quick work is disturbed by brief noise, so it gets many short turns. */
static void pace(struct bench_work *work, unsigned runs, bool paired)
{
    bool quick = work->bytes < CLAES_LEAST_AUTO_THRESHOLD;
    bool crowded = work->crowd.processes > 0 && !work->crowd.no_vaes;

    work->runs = paired || crowded ? 3 : quick ? 21 : 7;
    work->turn_seconds = work->shape == BENCH_MANY_CALLERS ? 0.03 : quick ? 0.001 : 0.004;
    work->seconds = INFINITY;
    if (crowded) /* With pauses, a coarse CPU clock needs longer to gather enough steps. */
        work->turn_seconds = work->crowd.period > 0 ? 0.7 : 0.2;
    if (work->shape == BENCH_FRESH) {
        work->runs = BENCH_MAX_RUNS;
        work->seconds = 1.5;
    } else if (work->shape == BENCH_FRESH_STREAK) {
        work->runs = 3;
        work->turn_seconds = 0.25; /* With the check's turn, a second in all. */
    }
    work->runs = runs != 0 ? runs : work->runs;
    work->least_runs = runs != 0 ? runs : 3;
    work->pairs = !paired ? 0 : runs != 0 ? runs : 21;
}

static void judge(const struct bench *bench, const struct bench_case *row, struct bench_goal goal,
                  const struct bench_work *work, const struct bench_sizes *sizes,
                  const struct outcome *outcome, struct tally *tally)
{
    const struct bench_trial *subjects = outcome->subjects;
    const char *skipped = subjects->skipped, *verdict = "";
    size_t at = skipped != NULL ? 0 : bench_decisive(&goal, outcome->figures, sizes->count);
    double figure = skipped != NULL ? (double)NAN : outcome->figures[at];
    double rival =
        bench_rate(sizes->bytes[at], skipped != NULL ? (double)NAN : outcome->rival_seconds[at]);
    double rate = bench_rate(sizes->bytes[at], subjects[at].result.seconds);
    const char *relation = goal.figure >= CPU ? "<=" : ">=";
    char label[64], bound[32] = "", by_size[BENCH_MAX_ITEMS * 72] = "";

    snprintf(label, sizeof label, "%s%s", goal.label, work->decrypt ? ", dec." : "");
    if ((row->ciphers >> work->cipher & 1) == 0)
        goal.bound = NAN;
    if (skipped != NULL) {
        verdict = "skipped";
        tally->skipped++;
    } else if (!isnan(goal.bound)) {
        verdict = bench_is_met(&goal, figure) ? "met" : "MISSED";
        ++*(bench_is_met(&goal, figure) ? &tally->met : &tally->missed);
        snprintf(bound, sizeof bound, "%s%g", relation, goal.bound);
    }
    for (size_t i = 0, used = 0; i < sizes->count && sizes->count > 1 && skipped == NULL; i++)
        used += (size_t)snprintf(by_size + used, 72, "%s%s: %.3g", i > 0 ? ", " : "",
                                 claes_format_size(sizes->bytes[i]).text, outcome->figures[i]);

    bench_csv(bench, &subjects[at], "tttnntntttnn", claes_ciphers[work->cipher].name, row->group,
              label + strspn(label, " "), (double)sizes->bytes[at], figure,
              isnan(goal.bound) ? "" : relation, goal.bound, verdict, skipped, by_size, rate,
              rival);
    if (bench->table != NULL && skipped != NULL)
        bench_note(bench, "%-11s %-28s skipped: %s", claes_ciphers[work->cipher].name, label,
                   skipped);
    else if (bench->table != NULL)
        bench_note(bench, "%-11s %-28s %7s %6s %-7s %-6s %5s %5s %s",
                   claes_ciphers[work->cipher].name, label,
                   claes_format_size(sizes->bytes[at]).text, bench_figure(figure, "").text, bound,
                   verdict, bench_figure(rate, "").text, bench_figure(rival, "").text,
                   bench_costs(&subjects[at].result).text);
    if (bench->table != NULL && *by_size != '\0')
        bench_note(bench, "%13s %s", "", by_size);
}

static bool run_range(struct bench *bench, const struct bench_case *row, struct bench_work work,
                      const struct bench_sizes *sizes, struct tally *tally)
{
    struct bench_trial cast[BENCH_CAST] = {0};
    struct outcome outcomes[BENCH_GOALS] = {0};
    const char *skipped =
        (row->traits & GPU) && bench->harness.device == NULL ? bench_no_gpu : NULL;
    size_t count = 0, goals = 0;

    while (goals < BENCH_GOALS && row->goals[goals].label != NULL)
        goals++;
    for (; count < BENCH_CAST && row->cast[count] != NULL && skipped == NULL; count++) {
        struct bench_trial *trial = &cast[count];

        snprintf(trial->name, sizeof trial->name, "%s", row->cast[count]);
        if (!bench_enter(&bench->harness, trial, &claes_ciphers[work.cipher], work.decrypt))
            return false;
        skipped = trial->skipped;
        trial->pinned =
            skipped == NULL && (row->traits & PINNED) && trial->contender->builtin.engine != NULL;
    }
    for (size_t i = 0; i < sizes->count && skipped == NULL; i++) {
        work.bytes = sizes->bytes[i];
        pace(&work, bench->options.runs, row->traits & PAIRED);
        if (!bench_measure(&bench->harness, &work, cast, count))
            return false;
        for (size_t j = 0; j < count; j++) {
            skipped = cast[j].skipped != NULL ? cast[j].skipped : skipped;
            if (bench->options.verbose)
                bench_table_row(bench, &work, &cast[j], &cast[count - 1]);
        }
        for (size_t j = 0; j < goals; j++) {
            outcomes[j].subjects[i] = cast[row->goals[j].subject];
            outcomes[j].figures[i] = bench_figure_of(&row->goals[j], work.bytes, cast, count,
                                                     &outcomes[j].rival_seconds[i]);
        }
    }
    for (size_t j = 0; j < goals; j++) {
        if (skipped != NULL)
            outcomes[j].subjects[0] =
                (struct bench_trial){.skipped = skipped, .result = bench_no_result};
        judge(bench, row, row->goals[j], &work, sizes, &outcomes[j], tally);
    }
    return true;
}

static bool run_case(struct bench *bench, const struct bench_case *row, enum claes_cipher_id cipher,
                     struct tally *tally)
{
    const struct bench_options *options = &bench->options;
    struct bench_names ranges = ranges_of(row, options->ciphers & 1U << cipher);
    struct bench_work work = {cipher, row->shape, .crowd = row->crowd};

    if (row->traits & BUSY)
        work.crowd.neighbours = bench->cores;
    work.in_place = row->crowd.processes > 0 ? !row->crowd.started : options->in_place;
    for (size_t i = 0; i < 2 * ranges.count; i++) {
        struct bench_sizes sizes = chosen_sizes(options, row, ranges.names[i / 2]);

        work.decrypt = i % 2 != 0;
        if (sizes.count > 0 &&
            (work.decrypt == options->decrypt || (work.decrypt && (row->traits & BOTH_WAYS))) &&
            !run_range(bench, row, work, &sizes, tally))
            return false;
    }
    return true;
}

bool bench_targets(struct bench *bench)
{
    struct tally tally = {0};
    double start = claes_now();

    bench_note(bench,
               "A / B is A's speed over B's. The goals are for a CPU with VAES, and an H100.");
    if (bench->csv != NULL)
        fputs("cipher,group,case,bytes,figure,relation,goal,verdict,skipped,by_size,gb_per_s,"
              "rival_gb_per_s," BENCH_CSV_TAIL,
              bench->csv);
    if (bench->options.verbose)
        bench_table_head(bench);
    if (bench->table != NULL)
        bench_note(bench, "%48s figure %-14s  GB/s rival thr CPU s/GB device", "size", "goal");
    for (enum claes_cipher_id cipher = 0; cipher < CLAES_CIPHERS; cipher++) {
        for (const struct bench_case *row = bench_cases; row->group != NULL; row++) {
            if (!run_case(bench, row, cipher, &tally))
                return false;
        }
    }
    bench_note(bench, "%u met, %u missed, %u skipped, in %s.", tally.met, tally.missed,
               tally.skipped, claes_format_seconds(claes_now() - start).text);
    return true;
}
