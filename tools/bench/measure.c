#include "tools/bench/measure.h"

#include "tools/bench/machine.h"
#include "tools/bench/progress.h"
#include "tools/common/format.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const size_t long_stream = CLAES_MIB;

static const double warm_below = 0.01; /* Longer calls gain nothing from a warm-up. */
static const double slow_above = 0.1;
static const double pins_last = 4; /* Seconds. claes releases a pin that has been idle for 5. */

/* The slower rival is not paired if its fastest run took this many times the subject's median. */
static const double far_behind = 1.3;
/* The two halves of a pair must be so short that they meet the same noise. */
static const double half_pair_seconds = 0.5e-3;
/* Pairing stops after this long, once each order has had LEAST_PAIRS. */
static const double pairing_seconds = 0.12;
enum { LEAST_PAIRS = 5 };

/* A trial while it is measured. */
struct runner {
    const struct bench_data *data;
    const struct bench_work *work;
    struct bench_trial *trial;
    struct claes_engine *engine; /* NULL for rivals. */
    const struct bench_pair *pair;
    unsigned callers;
    size_t span; /* How much each caller transforms in a checked pass. */

    double call_seconds; /* The latest estimate, as one caller sees it. */
    double seconds[BENCH_MAX_RUNS], predicted[BENCH_MAX_RUNS];
    unsigned predictions;
    double cpu_seconds, bytes; /* Summed over the runs, as the CPU clock may be coarse. */
    struct claes_counters counted;
    double last_turn; /* When it last used its `reused` pair, or 0. */
    bool direct;      /* Its last batch found its buffers pinned. */
};

/* One go of all callers: `warm` updates, and then `calls` timed ones. */
struct pass {
    const struct runner *runner;
    size_t warm, calls;
    bool advance; /* Each update follows the last in the buffers, where else it would repeat it. */
    struct caller {
        void *context;
        double start, end;
        bool done;
    } callers[BENCH_CALLERS];
    double seconds, cpu_seconds;
};

static bool may_read_ahead(const struct bench_contender *contender, const struct bench_work *work)
{
    if (contender->kind != BENCH_CLAES || contender->device == NULL ||
        work->cipher->family != CLAES_CTR)
        return false;

    const struct claes_settings *settings = claes_engine_settings(contender->builtin.engine);
    return settings->readahead != CLAES_READAHEAD_OFF && work->bytes < settings->offload_threshold;
}

/* Small updates are checked as a stream: a short one, or one that gets as far as read-ahead. */
static size_t span_of(const struct bench_contender *contender, const struct bench_work *work)
{
    if (work->shape != BENCH_UPDATES || work->bytes >= long_stream ||
        bench_whole_messages(work->cipher) || bench_data_units(work->cipher))
        return work->bytes;
    if (may_read_ahead(contender, work))
        return long_stream - long_stream % work->bytes;
    return work->bytes <= 4 * CLAES_KIB ? 8 * work->bytes : work->bytes;
}

size_t bench_capacity(size_t bytes)
{
    size_t many = BENCH_CALLERS * (CLAES_MIB + BENCH_GUARD);

    return bytes > many ? bytes : many;
}

bool bench_reuses(const struct bench_trial *trial, enum bench_shape shape, size_t bytes)
{
    return trial->pinner == NULL && trial->owner != NULL && trial->owner->device != NULL &&
           shape == BENCH_UPDATES && bytes >= CLAES_LEAST_AUTO_THRESHOLD;
}

static uint8_t *output_of(const struct runner *runner, unsigned caller)
{
    return runner->pair->out + caller * (runner->span + BENCH_GUARD);
}

static void *open_context(const struct runner *runner)
{
    const struct bench_contender *contender = runner->trial->contender;

    return contender->api->open(contender->fetched[runner->work->cipher->id], &runner->data->key);
}

static bool make_calls(const struct runner *runner, void *context, const uint8_t *in, uint8_t *out,
                       size_t calls)
{
    const struct bench_api *api = runner->trial->contender->api;
    bool done = true;

    if (runner->work->shape != BENCH_NEW_CONTEXTS)
        return api->repeat(context, in, out, runner->work->bytes, calls);
    for (; calls > 0 && done; calls--) {
        void *fresh = open_context(runner);

        if (fresh == NULL)
            return false;
        done = api->repeat(fresh, in, out, runner->work->bytes, 1);
        api->close(fresh);
    }
    return done;
}

static void call(void *argument, unsigned index)
{
    struct pass *pass = argument;
    const struct runner *runner = pass->runner;
    struct caller *caller = &pass->callers[index];
    uint8_t *out = output_of(runner, index);
    const uint8_t *in = runner->work->in_place ? out : runner->pair->in;
    bool done = make_calls(runner, caller->context, in, out, pass->warm);

    caller->start = claes_now();
    if (pass->advance) {
        for (size_t at = 0; at < runner->span && done; at += runner->work->bytes)
            done = make_calls(runner, caller->context, in + at, out + at, 1);
    } else {
        done = done && make_calls(runner, caller->context, in, out, pass->calls - 1);
        double paused = claes_now();
        bench_samples_reset(runner->data, out, runner->work->bytes, runner->work->in_place);
        caller->start += claes_now() - paused;
        done = done && make_calls(runner, caller->context, in, out, 1);
    }
    caller->end = claes_now();
    caller->done = done;
}

static bool fail_trial(const struct runner *runner, const char *what)
{
    return bench_fail("%s, %s, %s of %s memory: %s", runner->trial->name,
                      runner->work->cipher->name, claes_format_size(runner->work->bytes).text,
                      runner->trial->pinner != NULL ? "pinned" : "ordinary", what);
}

/* Workers spin for a moment after a call. Waiting that out charges it to the right contender. */
static void let_workers_rest(const struct runner *runner)
{
    const struct bench_contender *contender = runner->trial->contender;

    if ((contender->kind == BENCH_CLAES || contender->kind == BENCH_BASELINE) &&
        (contender->device != NULL || runner->work->bytes >= CLAES_LEAST_AUTO_THRESHOLD))
        nanosleep(&(struct timespec){.tv_nsec = 300000}, NULL);
}

/* A checked pass is compared in full. Of a timed one, samples of the last update are. */
static bool check_output(const struct pass *pass)
{
    const struct runner *runner = pass->runner;
    const struct bench_work *work = runner->work;
    uint64_t before = work->shape == BENCH_NEW_CONTEXTS ? 0 : pass->warm + pass->calls - 1;

    for (unsigned i = 0; i < runner->callers; i++) {
        const uint8_t *out = output_of(runner, i);
        size_t wrong = pass->advance
                           ? bench_first_wrong(runner->data, out, runner->span)
                           : bench_samples_first_wrong(runner->data, out, work->bytes,
                                                       before * work->bytes, work->in_place);
        char what[64];

        if (wrong != SIZE_MAX) {
            snprintf(what, sizeof what, "WRONG OUTPUT %s byte %zu",
                     pass->advance ? "from" : "in a timed run, near", wrong);
            return fail_trial(runner, what);
        }
    }
    return true;
}

static bool run_pass(struct pass *pass)
{
    const struct runner *runner = pass->runner;
    double start = INFINITY, end = 0;
    unsigned opened = 0;
    bool done = false;

    while (opened < runner->callers &&
           (pass->callers[opened].context = open_context(runner)) != NULL)
        opened++;
    if (opened == runner->callers) {
        double cpu_start = bench_cpu_seconds();

        done = bench_together(runner->callers, call, pass);
        let_workers_rest(runner);
        pass->cpu_seconds = bench_cpu_seconds() - cpu_start;
    }
    for (unsigned i = 0; i < opened; i++) {
        runner->trial->contender->api->close(pass->callers[i].context);
        start = fmin(start, pass->callers[i].start);
        end = fmax(end, pass->callers[i].end);
        done = done && pass->callers[i].done;
    }
    pass->seconds = fmax(end - start, 1e-9);
    if (runner->engine != NULL) {
        claes_engine_settle(runner->engine);
        if (claes_engine_counters(runner->engine).device_errors != 0)
            return fail_trial(runner, "the device failed");
    }
    return done || fail_trial(runner, bench_call_failure(runner->work->cipher));
}

static bool run_and_check(struct pass *pass)
{
    return run_pass(pass) && check_output(pass);
}

/* Lets an instance pin its own ordinary buffers: at first, and again after a long wait. */
static bool warm_pins(struct runner *runner)
{
    const struct bench_contender *contender = runner->trial->contender;
    struct pass pass = {runner, .calls = 1};

    if (runner->pair != &contender->reused ||
        (runner->last_turn > 0 && claes_now() < runner->last_turn + pins_last))
        return true;

    uint64_t before = bench_contender_counters(contender).direct_bytes;
    for (unsigned i = 0; i < BENCH_PINNING_UPDATES; i++) {
        if (!run_pass(&pass))
            return false;
    }
    runner->direct = bench_contender_counters(contender).direct_bytes > before;
    runner->last_turn = claes_now();
    return true;
}

static void poison(const struct runner *runner)
{
    for (unsigned i = 0; i < runner->callers; i++)
        bench_poison(runner->data, output_of(runner, i), runner->span, runner->work->in_place);
}

static bool check(struct runner *runner)
{
    struct pass pass = {runner, .calls = runner->span / runner->work->bytes, .advance = true};
    const struct bench_trial *trial = runner->trial;

    struct claes_error err;
    if (runner->work->decrypt && runner->engine != NULL && trial->contender->device != NULL &&
        claes_engine_prepare(runner->engine, runner->work->cipher, false, CLAES_RATED, &err) !=
            CLAES_OK)
        return fail_trial(runner, err.text);
    if (runner->work->in_place && bench_whole_messages(runner->work->cipher))
        poison(runner); /* Even the first message needs a text whose tag is known. */
    if (!warm_pins(runner))
        return false;
    /* The first update pins claes.h memory, and only later ones take the path that is timed. */
    if (trial->pinner != NULL && trial->contender->device != NULL && !run_pass(&pass))
        return false;
    poison(runner);
    if (!run_and_check(&pass))
        return false;
    runner->call_seconds = pass.seconds / (double)pass.calls;
    return true;
}

static bool time_bus(struct runner *runner, double *seconds)
{
    struct claes_error err;
    struct claes_bus bus;

    if (claes_engine_time_bus(runner->engine, runner->work->bytes, &bus, &err) != CLAES_OK)
        return fail_trial(runner, err.text);
    *seconds = (double)runner->work->bytes / bus.duplex;
    return true;
}

/* A large last-level cache takes several passes to hold a contender's own buffers. */
static size_t calls_to_fill_caches(double call_seconds)
{
    return (size_t)fmin(8, warm_below / call_seconds);
}

static bool time_batch(struct runner *runner, double *seconds)
{
    struct pass pass = {runner,
                        .calls = 1 + (size_t)(runner->work->run_seconds / runner->call_seconds)};

    pass.warm = pass.calls / 8 + calls_to_fill_caches(runner->call_seconds);
    if (!run_and_check(&pass))
        return false;
    runner->call_seconds = pass.seconds / (double)pass.calls;
    runner->cpu_seconds += pass.cpu_seconds;
    runner->bytes +=
        (double)(pass.warm + pass.calls) * (double)runner->work->bytes * runner->callers;
    *seconds = runner->call_seconds / runner->callers;
    return true;
}

/* The engine learns from the calls that it makes, so it is asked before each timed batch. */
static void predict(struct runner *runner)
{
    const struct bench_work *work = runner->work;
    const struct bench_trial *trial = runner->trial;
    struct bench_result *result = &runner->trial->result;

    if (work->shape != BENCH_UPDATES)
        return;

    result->calibrated = trial->contender->device != NULL;
    struct claes_plan plan =
        claes_engine_plan(runner->engine, work->cipher, !work->decrypt, work->bytes,
                          runner->direct || (trial->pinner != NULL && result->calibrated));
    if (plan.host_lanes + plan.device_lanes > 1)
        result->threads = plan.host_lanes + plan.device_lanes;
    if (plan.device_lanes > 0 || work->bytes >= CLAES_LEAST_AUTO_THRESHOLD)
        runner->predicted[runner->predictions++] = plan.seconds;
}

static bool reserve(const struct runner *runner)
{
    const struct bench_trial *trial = runner->trial;
    size_t bytes = runner->work->bytes;

    if (trial->pinner != NULL)
        return bench_pinned_reserve(&trial->pinner->pinned, runner->data,
                                    trial->pinner->builtin.provider,
                                    bytes > long_stream ? bytes : long_stream);
    return runner->pair == &runner->data->ordinary ||
           bench_ordinary_reserve(&trial->owner->reused, runner->data, runner->span);
}

static bool times_kernel(const struct bench_work *work)
{
    return work->shape == BENCH_KERNEL_ALONE || work->shape == BENCH_BATCH_KERNEL;
}

/* Everything before the rounds. The kernel alone takes no turns, so that is all done here. */
static bool start(struct runner *runner)
{
    const struct bench_work *work = runner->work;
    struct bench_trial *trial = runner->trial;
    struct claes_error err;
    double pilot;

    if (trial->bus) {
        runner->call_seconds = slow_above; /* Each turn sets up buffers of its own. */
        return true;
    }
    if (times_kernel(work)) {
        trial->result.runs = work->runs;
        return claes_engine_time_kernel(runner->engine, work->cipher, !work->decrypt,
                                        work->shape == BENCH_BATCH_KERNEL, work->bytes, work->runs,
                                        runner->seconds, &err) == CLAES_OK ||
               fail_trial(runner, err.text);
    }
    if (!reserve(runner)) {
        trial->skipped = "memory is short";
        return true;
    }
    if (!check(runner))
        return false;
    if (runner->call_seconds >= work->run_seconds)
        return true;
    if (!time_batch(runner, &pilot))
        return false;
    runner->cpu_seconds = runner->bytes = 0;
    return true;
}

/* A slow or brief trial's few runs are spread over all the rounds. */
static bool takes_turn(const struct runner *runner, unsigned round)
{
    const struct bench_work *work = runner->work;
    unsigned done = runner->trial->result.runs;
    bool few = runner->trial->brief || runner->call_seconds >= slow_above;

    return runner->trial->skipped == NULL && done < work->runs &&
           (!few || done * work->runs <= round * work->slow_runs);
}

static bool take_turn(struct runner *runner)
{
    struct bench_result *result = &runner->trial->result;
    double *seconds = &runner->seconds[result->runs++];

    if (runner->trial->bus)
        return time_bus(runner, seconds);
    if (runner->engine == NULL)
        return time_batch(runner, seconds);

    if (!warm_pins(runner))
        return false;
    predict(runner);
    /* Trials may share an engine, so the counters are read around each turn. */
    struct claes_counters before = claes_engine_counters(runner->engine);
    bool done = time_batch(runner, seconds);
    struct claes_counters after = claes_engine_counters(runner->engine);

    runner->counted.device_bytes += after.device_bytes - before.device_bytes;
    runner->counted.host_bytes += after.host_bytes - before.host_bytes;
    runner->direct = after.direct_bytes > before.direct_bytes;
    runner->last_turn = claes_now();
    return done;
}

void bench_take_times(struct bench_result *result, double seconds[], unsigned runs)
{
    unsigned quarter = runs / 4;

    result->runs = runs;
    result->seconds = claes_median(seconds, runs);
    if (runs > 1)
        result->spread = (seconds[runs - 1 - quarter] - seconds[quarter]) / (2 * result->seconds);
}

static void sum_up(struct runner *runner)
{
    const struct bench_work *work = runner->work;
    const struct bench_trial *trial = runner->trial;
    struct bench_result *result = &runner->trial->result;
    double on_device = (double)runner->counted.device_bytes;

    bench_take_times(result, runner->seconds, result->runs);
    if (trial->bus || times_kernel(work))
        return;
    result->cpu_per_gb = runner->cpu_seconds / runner->bytes * 1e9;
    result->threads = fmax(result->threads, runner->callers);
    if (runner->engine == NULL)
        return;
    if (runner->predictions > 0)
        result->predicted = claes_median(runner->predicted, runner->predictions);
    result->device_share = on_device / (on_device + (double)runner->counted.host_bytes);
}

double bench_paired_ratio(double one_order[], double other_order[], size_t count)
{
    return sqrt(claes_median(one_order, count) * claes_median(other_order, count));
}

/* Both sides make the same calls, in the order A B, B A, A B and so on. The two halves of a pair
 * thus follow the same contender, and inherit alike from it. */
static bool time_pairs(const struct runner *runner, const struct runner *versus)
{
    const struct runner *sides[2] = {runner, versus};
    struct bench_result *result = &runner->trial->result;
    double call_seconds = fmin(result->seconds, versus->trial->result.seconds);
    double ratios[2][BENCH_MAX_RUNS], end = claes_now() + pairing_seconds;
    size_t calls = 1 + (size_t)(half_pair_seconds / call_seconds);
    /* Shared buffers stay in the caches, which leaves only the workers to be woken. */
    size_t warm = call_seconds < 4 * half_pair_seconds ? (calls + 1) / 2 : 0;
    unsigned count = 0;

    if (runner->pair != versus->pair)
        warm += calls_to_fill_caches(call_seconds);
    /* An odd count has a true median. */
    for (; count < runner->work->pairs &&
           (count < LEAST_PAIRS || count % 2 == 0 || claes_now() < end);
         count++) {
        /* Each instance has its own workers, and a worker tends to wake where it last ran. If the
         * caller stayed put, one side could share its core with a worker in every pair. */
        bench_move_to_core(count);
        for (unsigned first = 0; first < 2; first++) {
            double seconds[2];

            for (unsigned i = 0; i < 2; i++) {
                struct pass pass = {sides[first ^ i], .warm = warm, .calls = calls};

                if (!run_and_check(&pass))
                    return false;
                seconds[first ^ i] = pass.seconds;
            }
            ratios[first][count] = seconds[0] / seconds[1];
        }
    }
    result->pairs = 2 * count;
    result->paired = bench_paired_ratio(ratios[0], ratios[1], count);
    return true;
}

/* The fastest rival is always paired. Follows sum_up, which leaves the fastest run first. */
static bool needs_pairs(const struct runner *runner, const struct runner *runners, size_t count)
{
    const struct bench_trial *trial = runner->trial;

    if (trial->versus == NULL || trial->versus->skipped != NULL || trial->skipped != NULL)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct bench_trial *other = runners[i].trial;

        if (other->versus == trial->versus && other->result.seconds < trial->result.seconds)
            return runner->seconds[0] <= far_behind * trial->versus->result.seconds;
    }
    return true;
}

static bool pair_all(const struct runner *runners, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct runner *runner = &runners[i];
        const struct bench_trial *versus = runner->trial->versus;

        if (!needs_pairs(runner, runners, count))
            continue;
        bench_progress("%s, %s: pairs of %s and %s", runner->work->cipher->name,
                       claes_format_size(runner->work->bytes).text, versus->name,
                       runner->trial->name);
        if (!time_pairs(runner, &runners[versus - runners[0].trial]))
            return false;
    }
    return true;
}

static bool run_all(struct runner *runners, size_t count, const struct bench_work *work)
{
    for (size_t i = 0; i < count; i++) {
        bench_progress("%s, %s: checking %s", work->cipher->name,
                       claes_format_size(work->bytes).text, runners[i].trial->name);
        if (runners[i].trial->skipped == NULL && !start(&runners[i]))
            return false;
    }
    for (unsigned round = 0; round < work->runs; round++) {
        if (round > 0 && claes_now() > work->deadline)
            break;
        bench_progress("%s, %s: run %u of %u", work->cipher->name,
                       claes_format_size(work->bytes).text, round + 1, work->runs);
        /* The order alternates, so that nobody always inherits the same neighbour's caches. */
        for (size_t i = 0; i < count; i++) {
            struct runner *runner = &runners[round % 2 == 0 ? i : count - 1 - i];

            if (takes_turn(runner, round) && !take_turn(runner))
                return false;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (runners[i].trial->skipped == NULL)
            sum_up(&runners[i]);
    }
    return pair_all(runners, count);
}

bool bench_measure(struct bench_data *data, const struct bench_work *work,
                   struct bench_trial *trials, size_t count)
{
    struct runner *runners = calloc(count + 1, sizeof *runners);
    size_t filled = data->ordinary.filled, longest = 0;
    bool fits = work->bytes <= filled || bench_memory_holds(3 * (work->bytes - filled));

    if (runners == NULL)
        return bench_fail("out of memory");
    for (size_t i = 0; i < count; i++) {
        struct bench_trial *trial = &trials[i];

        runners[i] = (struct runner){
            data,
            work,
            trial,
            trial->contender->builtin.engine,
            trial->pinner != NULL                           ? &trial->pinner->pinned
            : bench_reuses(trial, work->shape, work->bytes) ? &trial->owner->reused
                                                            : &data->ordinary,
            work->shape == BENCH_MANY_CALLERS ? BENCH_CALLERS : 1,
            .span = span_of(trial->contender, work),
        };
        trial->result = bench_no_result();
        if (trial->skipped == NULL && !fits)
            trial->skipped = "memory is short";
        if (trial->skipped == NULL && !times_kernel(work) && runners[i].span > longest)
            longest = runners[i].span;
    }

    bool done = bench_data_prepare(data, work->cipher, work->decrypt, longest) &&
                run_all(runners, count, work);
    free(runners);
    bench_progress_clear();
    return done;
}
