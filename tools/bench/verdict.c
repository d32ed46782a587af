#include "tools/bench/verdict.h"

#include "engine_core/base/clock.h"
#include "tools/bench/report.h"

#include <math.h>
#include <string.h>

static const char *const units[] = {
    [FIGURE_RATIO] = "x", [FIGURE_RATE] = "",       [FIGURE_SHARE] = "%",
    [FIGURE_CPU] = "",    [FIGURE_CPU_RATIO] = "x", [FIGURE_TAIL_RATIO] = "x",
    [FIGURE_ERROR] = "%", [FIGURE_PINNED_MIB] = "", [FIGURE_DEVICE_MIB] = "",
    [FIGURE_STARTED] = ""};

static bool less_is_better(const struct bench_goal *goal)
{
    return goal->figure >= FIGURE_CPU;
}

static double figure_of(enum bench_figure figure, const struct bench_point *point,
                        const struct bench_trial *rival, struct claes_engine *engine)
{
    const struct bench_result *subject = &point->subject;

    switch (figure) {
    case FIGURE_RATIO:
        return point->rival_seconds / subject->seconds;
    case FIGURE_RATE:
        return bench_gb_per_second(point->bytes, subject);
    case FIGURE_SHARE:
        return 100 * subject->device_share;
    case FIGURE_CPU:
        return subject->cpu_per_gb;
    case FIGURE_CPU_RATIO:
        return subject->cpu_per_gb / rival->result.cpu_per_gb;
    case FIGURE_TAIL_RATIO:
        return subject->tail_seconds / rival->result.tail_seconds;
    case FIGURE_ERROR:
        return 100 * (subject->predicted / subject->seconds - 1);
    case FIGURE_PINNED_MIB:
        return (double)claes_engine_footprint(engine).pinned / (double)CLAES_MIB;
    case FIGURE_DEVICE_MIB:
        return (double)claes_engine_footprint(engine).device / (double)CLAES_MIB;
    case FIGURE_STARTED:
        return *claes_engine_device_name(engine) != '\0';
    }
    return NAN;
}

void bench_outcome_add(struct bench_outcome *outcome, const struct bench_goal *goal, size_t bytes,
                       const struct bench_trial *const by_role[ROLE_COUNT])
{
    const struct bench_trial *subject = by_role[goal->subject];
    struct bench_point *point = &outcome->points[outcome->count++];

    *point = (struct bench_point){bytes, NAN, subject->result, NAN};
    outcome->skipped = subject->skipped;
    for (size_t i = 0; i < 2 && goal->rivals[i] != ROLE_NOBODY; i++) {
        const struct bench_trial *rival = by_role[goal->rivals[i]];
        double seconds = goal->paired && rival->result.pairs > 0
                             ? rival->result.paired * subject->result.seconds
                             : rival->result.seconds;

        point->rival_seconds = fmin(point->rival_seconds, seconds);
        if (rival->skipped != NULL)
            outcome->skipped = rival->skipped;
    }
    point->figure = figure_of(goal->figure, point, by_role[goal->rivals[0]],
                              subject->contender->builtin.engine);
}

/* The row's figure, and the point whose details stand beside it: the worst one. */
static struct bench_point decisive(const struct bench_goal *goal,
                                   const struct bench_outcome *outcome)
{
    struct bench_point worst = {goal->first, NAN, bench_no_result(), NAN};
    double figures[BENCH_GOAL_SIZES];

    if (outcome->skipped != NULL)
        return worst;
    for (size_t i = 0; i < outcome->count; i++) {
        figures[i] = fabs(outcome->points[i].figure);
        if (i == 0 || (figures[i] > worst.figure) == less_is_better(goal)) {
            worst = outcome->points[i];
            worst.figure = figures[i];
        }
    }
    if (goal->figure == FIGURE_ERROR)
        worst.figure = claes_median(figures, outcome->count);
    return worst;
}

struct row {
    const struct bench_goal *goal;
    const struct bench_outcome *outcome;
    struct bench_point point;
    double bound; /* NAN where the figure is only reported. */
    const char *verdict;
};

static struct row judge(const struct bench_goal *goal, const struct claes_cipher *cipher,
                        const struct bench_outcome *outcome, struct bench_tally *tally)
{
    struct row row = {goal, outcome, decisive(goal, outcome), NAN, ""};

    if ((goal->ciphers >> cipher->id & 1) != 0)
        row.bound = goal->bound;
    if (outcome->skipped != NULL) {
        row.verdict = "skipped";
        tally->skipped++;
    } else if (!isnan(row.bound)) {
        bool met =
            less_is_better(goal) ? row.point.figure <= row.bound : row.point.figure >= row.bound;

        row.verdict = met ? "met" : "MISSED";
        ++*(met ? &tally->met : &tally->missed);
    }
    return row;
}

static double rival_rate(const struct bench_point *point)
{
    return (double)point->bytes / point->rival_seconds / 1e9;
}

static const char *relation(const struct row *row)
{
    return isnan(row->bound) ? "" : less_is_better(row->goal) ? "<=" : ">=";
}

/* "16:1.02 64:1.10", where a row has several sizes. */
static struct bench_by_size {
    char text[BENCH_GOAL_SIZES * 40];
} by_size(const struct row *row)
{
    struct bench_by_size list = {""};

    for (size_t i = 0; row->outcome->count > 1 && i < row->outcome->count; i++) {
        const struct bench_point *point = &row->outcome->points[i];
        struct claes_text size = claes_format_size(point->bytes);
        int digits = (int)strcspn(size.text, " "), prefix = point->bytes >= CLAES_KIB;
        size_t used = strlen(list.text);

        snprintf(list.text + used, sizeof list.text - used,
                 row->goal->figure == FIGURE_ERROR ? "%s%.*s%.*s:%+.0f%%" : "%s%.*s%.*s:%.2f",
                 i > 0 ? " " : "", digits, size.text, prefix, size.text + digits + 1,
                 point->figure);
    }
    return list;
}

static void print_row(FILE *table, const struct row *row)
{
    const struct bench_point *point = &row->point;
    char bound[32] = "";

    if (!isnan(row->bound))
        snprintf(bound, sizeof bound, "%s%g", relation(row), row->bound);
    fprintf(table, " %-25s %7s %6s %-6s %-6s %5s %5s", row->goal->label,
            claes_format_size(point->bytes).text,
            bench_figure(point->figure, units[row->goal->figure]).text, bound, row->verdict,
            bench_figure(bench_gb_per_second(point->bytes, &point->subject), "").text,
            bench_figure(rival_rate(point), "").text);
    bench_table_costs(table, &point->subject);
    if (row->outcome->count > 1)
        fprintf(table, "   %s\n", by_size(row).text);
}

static void write_row(const struct bench *bench, const struct claes_cipher *cipher,
                      const struct row *row)
{
    const struct bench_point *point = &row->point;
    FILE *csv = bench->csv;

    fprintf(csv, "%s,%s,", cipher->name, row->goal->group);
    bench_csv_text(csv, row->goal->label + strspn(row->goal->label, " "));
    fprintf(csv, "%zu,", point->bytes);
    bench_csv_number(csv, point->figure);
    fprintf(csv, "%s,", relation(row));
    bench_csv_number(csv, row->bound);
    fprintf(csv, "%s,", row->verdict);
    bench_csv_text(csv, row->outcome->skipped != NULL ? row->outcome->skipped : "");
    bench_csv_text(csv, by_size(row).text);
    bench_csv_number(csv, bench_gb_per_second(point->bytes, &point->subject));
    bench_csv_number(csv, rival_rate(point));
    bench_csv_tail(bench, &point->subject, bench->device);
}

void bench_verdicts_head(const struct bench *bench)
{
    if (strncmp(claes_aes_routine(bench->settings.host)->name, "vaes", 4) != 0)
        bench_note(bench, "The goals were set for a CPU with VAES, and this run has none.");
    if (bench->csv != NULL)
        fputs("cipher,group,case,bytes,figure,relation,goal,verdict,skipped,by_size,gb_per_s,"
              "rival_gb_per_s," BENCH_CSV_TAIL,
              bench->csv);
    if (bench->table != NULL)
        fprintf(bench->table,
                "A / B is A's speed over B's. Of several sizes the worst is shown and judged, but\n"
                "for predictions, whose median error is. thr: threads. device: its share.\n\n"
                " %-25s %7s %6s %-6s %-6s %5s %5s %3s %8s %6s\n",
                "", "size", "figure", "goal", "", "GB/s", "rival", "thr", "CPU s/GB", "device");
}

static bool measured_any(const struct bench_outcome *outcomes, const char *group)
{
    for (size_t i = 0; i < bench_goal_count; i++) {
        if (outcomes[i].count > 0 && strcmp(bench_goals[i].group, group) == 0)
            return true;
    }
    return false;
}

/* One line names the groups that were skipped for want of a GPU. */
static void print_gpu_skips(FILE *table, const struct bench_outcome *outcomes)
{
    const char *last = NULL;

    for (size_t i = 0; i < bench_goal_count; i++) {
        if (outcomes[i].skipped != bench_no_gpu ||
            (last != NULL && strcmp(last, bench_goals[i].group) == 0))
            continue;
        fprintf(table, "%s%s%s", last == NULL ? " skipped without a GPU: " : ", ",
                measured_any(outcomes, bench_goals[i].group) ? "the rest of " : "",
                bench_goals[i].group);
        last = bench_goals[i].group;
    }
    if (last != NULL)
        fputc('\n', table);
}

void bench_verdicts(const struct bench *bench, const struct claes_cipher *cipher,
                    const struct bench_outcome *outcomes, struct bench_tally *tally)
{
    FILE *table = bench->table;

    if (table != NULL)
        fprintf(table, "%s\n", bench_title(cipher, &bench->options).text);
    for (size_t i = 0; i < bench_goal_count; i++) {
        if (!outcomes[i].chosen)
            continue;
        struct row row = judge(&bench_goals[i], cipher, &outcomes[i], tally);

        if (bench->csv != NULL)
            write_row(bench, cipher, &row);
        if (table != NULL && outcomes[i].skipped == NULL)
            print_row(table, &row);
        else if (table != NULL && outcomes[i].skipped != bench_no_gpu)
            fprintf(table, " %-25s skipped: %s\n", row.goal->label, outcomes[i].skipped);
    }
    if (table != NULL)
        print_gpu_skips(table, outcomes);
}
