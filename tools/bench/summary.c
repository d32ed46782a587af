#include "tools/bench/summary.h"

#include "tools/bench/report.h"

void bench_summary_add(struct bench_summary *summary, size_t bytes,
                       const struct bench_trial *trials, size_t count,
                       const struct bench_contender *claes,
                       const struct bench_contender *one_thread)
{
    const struct bench_trial *own = NULL;

    for (size_t i = 0; i < count; i++) {
        if (trials[i].contender == claes && own == NULL)
            own = &trials[i];
        if (trials[i].contender == one_thread && trials[i].pinner == NULL &&
            trials[i].skipped == NULL && trials[0].skipped == NULL) {
            summary->one_thread = (struct bench_gain){
                bytes, trials[0].result.seconds / trials[i].result.seconds, trials[i]};
        }
        if (trials[i].skipped == NULL &&
            (summary->largest < bytes ||
             trials[i].result.seconds < summary->fastest.result.seconds)) {
            summary->largest = bytes;
            summary->fastest = trials[i];
        }
    }
    summary->baseline = trials[0].name;
    if (own != NULL && own->skipped == NULL && trials[0].skipped == NULL)
        summary->gains[summary->count++] =
            (struct bench_gain){bytes, trials[0].result.seconds / own->result.seconds, *own};
}

static struct claes_text rate_of(size_t bytes, const struct bench_trial *trial)
{
    return claes_format_rate((double)bytes / trial->result.seconds);
}

static void print_gain(FILE *table, const struct bench_gain *gain, const char *remark)
{
    const struct bench_result *result = &gain->claes.result;

    fprintf(table, "%9s %7s %10s on %.0f thread%s", claes_format_size(gain->bytes).text,
            bench_figure(gain->speedup, "x").text, rate_of(gain->bytes, &gain->claes).text,
            result->threads, result->threads > 1 ? "s" : "");
    if (result->device_share > 0)
        fprintf(table, ", %.0f%% on the device", 100 * result->device_share);
    fprintf(table, "%s%s\n", gain->claes.pinner != NULL ? ", pinned" : "", remark);
}

/* Shows both ends, the size of a TLS record, 1 MiB, and the best and the worst size. */
void bench_summary_print(FILE *table, const char *title, const struct bench_summary *summary)
{
    const struct bench_gain *gains = summary->gains;
    size_t worst = 0, best = 0;

    if (summary->largest == 0)
        return;
    fprintf(table, "\nSummary of %s", title);
    if (summary->count > 0)
        fprintf(table, ": claes over %s (one thread), by size of update", summary->baseline);
    fputc('\n', table);
    for (size_t i = 0; i < summary->count; i++) {
        worst = gains[i].speedup < gains[worst].speedup ? i : worst;
        best = gains[i].speedup > gains[best].speedup ? i : best;
    }
    for (size_t i = 0; i < summary->count; i++) {
        if (i != best && i != worst && i != 0 && i + 1 != summary->count &&
            gains[i].bytes != 16 * CLAES_KIB && gains[i].bytes != CLAES_MIB)
            continue;
        print_gain(table, &gains[i],
                   best == worst ? ""
                   : i == best   ? " (best)"
                   : i == worst  ? " (worst)"
                                 : "");
    }
    if (summary->one_thread.bytes > 0) {
        char cost[sizeof(struct claes_text) + 16];

        fprintf(table, "  With threads = 1, on malloc buffers that are used again:\n");
        snprintf(cost, sizeof cost, ", %s CPU s/GB",
                 bench_figure(summary->one_thread.claes.result.cpu_per_gb, "").text);
        print_gain(table, &summary->one_thread, cost);
    }
    fprintf(table, "  Fastest at %s: %s%s, with %s.\n", claes_format_size(summary->largest).text,
            summary->fastest.name, summary->fastest.pinner != NULL ? " on pinned memory" : "",
            rate_of(summary->largest, &summary->fastest).text);
}
