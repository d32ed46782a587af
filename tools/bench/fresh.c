#include "tools/bench/fresh.h"

#include "tools/bench/machine.h"
#include "tools/bench/progress.h"
#include "tools/common/format.h"

#include <stdlib.h>
#include <sys/mman.h>

/* What a trial's updates have given. */
struct record {
    double seconds[BENCH_MAX_RUNS]; /* The latest ones. */
    unsigned calls;
    double total_seconds, cpu_seconds;
    struct claes_counters before;
};

static uint8_t *map(size_t bytes, bool huge)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED)
        return NULL;
    if (huge) /* It only shortens the untimed work, so a refusal does no harm. */
        (void)madvise(start, bytes, MADV_HUGEPAGE);
    return start;
}

/* Returns what went wrong, or NULL. */
static const char *update(const struct bench_data *data, const struct bench_work *work,
                          const struct bench_contender *contender, uint8_t *in, uint8_t *out,
                          struct record *record)
{
    void *context = contender->api->open(contender->fetched[work->cipher->id], &data->key);

    bench_poison(data, in, work->bytes, true);
    if (work->shape == BENCH_FRESH_STREAK)
        bench_set_guard(out, work->bytes);
    else if (out != in)
        bench_poison(data, out, work->bytes, false);

    double cpu_start = bench_cpu_seconds(), start = claes_now();
    bool done = context != NULL && contender->api->repeat(context, in, out, work->bytes, 1);
    double seconds = claes_now() - start;

    record->cpu_seconds += bench_cpu_seconds() - cpu_start;
    record->total_seconds += seconds;
    record->seconds[record->calls++ % BENCH_MAX_RUNS] = seconds;
    contender->api->close(context);
    if (!done)
        return bench_call_failure(work->cipher);
    if (bench_contender_counters(contender).device_errors != 0)
        return "the device failed";
    return bench_first_wrong(data, out, work->bytes) != SIZE_MAX ? "WRONG OUTPUT" : NULL;
}

static bool take_turn(const struct bench_data *data, const struct bench_work *work,
                      const struct bench_trial *trial, struct record *record)
{
    size_t length = work->bytes + BENCH_GUARD;
    uint8_t *in = map(length, true);
    uint8_t *out = work->in_place ? in : map(length, work->shape != BENCH_FRESH_STREAK);
    const char *fault = in != NULL && out != NULL
                            ? update(data, work, trial->contender, in, out, record)
                            : "cannot map them";

    if (out != NULL && out != in)
        munmap(out, length);
    if (in != NULL)
        munmap(in, length);
    return fault == NULL ||
           bench_fail("%s, %s, fresh buffers of %s: %s", trial->name, work->cipher->name,
                      claes_format_size(work->bytes).text, fault);
}

static bool wants_turn(const struct bench_work *work, const struct record *record, unsigned round,
                       bool in_time)
{
    if (work->shape == BENCH_FRESH_STREAK)
        return record->total_seconds <= work->run_seconds;
    return round < work->slow_runs || (round < work->runs && in_time);
}

static void sum_up(const struct bench_work *work, struct bench_trial *trial, struct record *record)
{
    struct claes_engine *engine = trial->contender->builtin.engine;
    struct claes_counters after = bench_contender_counters(trial->contender);
    struct bench_result *result = &trial->result;
    double bytes = (double)record->calls * (double)work->bytes;

    bench_take_times(result, record->seconds,
                     record->calls < BENCH_MAX_RUNS ? record->calls : BENCH_MAX_RUNS);
    result->cpu_per_gb = record->cpu_seconds / bytes * 1e9;
    result->threads = 1;
    if (engine == NULL)
        return;
    claes_engine_settle(engine); /* A device that is still starting counts as started. */
    result->device_share = (double)(after.device_bytes - record->before.device_bytes) / bytes;

    struct claes_plan plan =
        claes_engine_plan(engine, work->cipher, !work->decrypt, work->bytes, false);
    result->threads = plan.host_lanes + plan.device_lanes;
}

bool bench_measure_fresh(struct bench_data *data, const struct bench_work *work,
                         struct bench_trial *trials, size_t count)
{
    bool fits = bench_memory_holds((work->bytes > data->known ? 4 : 2) * work->bytes);

    for (size_t i = 0; i < count; i++) {
        trials[i].result = bench_no_result();
        trials[i].skipped = fits ? NULL : "memory is short";
    }
    if (!fits)
        return true;

    struct record *records = calloc(count + 1, sizeof *records);
    if (records == NULL)
        return bench_fail("out of memory");
    for (size_t i = 0; i < count; i++)
        records[i].before = bench_contender_counters(trials[i].contender);
    bench_progress("%s, %s: fresh buffers", work->cipher->name,
                   claes_format_size(work->bytes).text);

    bool done = bench_data_prepare(data, work->cipher, work->decrypt, work->bytes), more = true;
    double end = claes_now() + work->run_seconds;
    for (unsigned round = 0; done && more; round++) {
        bool in_time = claes_now() < end;

        more = false;
        /* In one order, so that none gets the pages that its own threads have just written. */
        for (size_t i = 0; i < count && done; i++) {
            if (wants_turn(work, &records[i], round, in_time)) {
                done = take_turn(data, work, &trials[i], &records[i]);
                more = true;
            }
        }
    }
    for (size_t i = 0; i < count && done; i++)
        sum_up(work, &trials[i], &records[i]);
    free(records);
    bench_progress_clear();
    return done;
}
