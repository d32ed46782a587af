/* Turns: each trial is checked in full, and then all are timed in rounds. */
#include "tools/bench/harness.h"

#include <sys/mman.h>

static const double step_seconds = 50e-6; /* The clock is read about this often. */
static const double slow_above = 0.1;
static const double pins_last = 4; /* Seconds. claes releases a pin that has been idle for 5. */
static const double far_behind =
    1.3; /* A rival that takes this many times as long is not paired. */
static const double half_pair_seconds = 0.5e-3; /* So short that both halves meet the same noise. */
static const double pairing_seconds = 0.12;
/* claes pins an ordinary buffer during its third large update, and later ones find it pinned. */
enum { PINNING_UPDATES = 4, LEAST_PAIRS = 5, MAX_LATENCIES = 1 << 17 };

const struct bench_result bench_no_result = {0, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};

/* A trial while it is measured. */
struct runner {
    struct bench_data *data;
    const struct bench_work *work;
    struct bench_trial *trial;
    const struct bench_contender *contender;
    const struct bench_pair *pair;
    double call_seconds; /* The latest estimate, as one caller sees it. */
    double last_use;
    bool direct; /* Its last turn found its buffers pinned. */
    double seconds[BENCH_MAX_RUNS], tails[BENCH_MAX_RUNS], predicted[BENCH_MAX_RUNS];
    struct bench_turn sum; /* CPU time is summed over the runs, as its clock may be coarse. */
};

static bool fail(const struct runner *runner, const char *what)
{
    return bench_fail("%s, %s, %s%s: %s", runner->trial->name,
                      claes_ciphers[runner->work->cipher].name,
                      claes_format_size(runner->work->bytes).text,
                      runner->work->crowd.processes > 0 ? " in a process of its own" : "", what);
}

static bool has_output(const struct runner *runner)
{
    return runner->contender->api != &bench_floor_api;
}

static void *open_context(const struct runner *runner)
{
    const struct bench_contender *contender = runner->contender;

    return contender->api->open(contender->fetched[runner->work->cipher], &runner->data->key);
}

static bool call(const struct runner *runner, void *context, const uint8_t *in, uint8_t *out,
                 size_t calls)
{
    const struct bench_api *api = runner->contender->api;
    bool renew = runner->work->shape == BENCH_NEW_CONTEXTS, done = context != NULL;

    for (size_t i = 0; i < (renew ? calls : 1) && done; i++) {
        void *used = renew ? open_context(runner) : context;

        done = used != NULL && api->repeat(used, &runner->data->key, in, out, runner->work->bytes,
                                           renew ? 1 : calls);
        if (renew)
            api->close(used);
    }
    return done || fail(runner, "a call failed, or a tag was WRONG");
}

/* Updates `span` bytes as one stream on a new context, and compares them in full. */
static bool checked_pass(struct runner *runner, const uint8_t *in, uint8_t *out, size_t span,
                         struct bench_turn *turn)
{
    void *context = open_context(runner);
    double cpu = bench_cpu_seconds(), began = claes_now();
    bool done = true;

    for (size_t at = 0; at < span && done; at += runner->work->bytes) {
        done = call(runner, context, in + at, out + at, 1);
        turn->calls++;
    }
    turn->busy += claes_now() - began;
    turn->cpu_seconds += bench_cpu_seconds() - cpu;
    turn->bytes += (double)span;
    runner->contender->api->close(context);
    return done && (!has_output(runner) || bench_is_right(runner->data, out, span) ||
                    fail(runner, "WRONG OUTPUT"));
}

static bool fresh_update(struct runner *runner, struct bench_turn *turn)
{
    const struct bench_work *work = runner->work;
    size_t half = (work->bytes / (2 * CLAES_MIB) + 1) * 2 * CLAES_MIB;
    uint8_t *in = mmap(NULL, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (in == MAP_FAILED)
        return fail(runner, "cannot map fresh buffers");
    uint8_t *out = work->in_place ? in : in + half;
    /* Huge pages only shorten the untimed work. */
    (void)madvise(in, work->shape == BENCH_FRESH ? 2 * half : half, MADV_HUGEPAGE);
    bench_poison(runner->data, in, work->bytes, true);
    bench_set_guard(out, work->bytes);
    if (work->shape == BENCH_FRESH && out != in)
        bench_poison(runner->data, out, work->bytes, false);
    bool done = checked_pass(runner, in, out, work->bytes, turn);
    munmap(in, 2 * half);
    return done;
}

struct caller {
    const struct runner *runner;
    uint8_t *out;
    double start, end;
    uint64_t offset; /* Of the last update in its stream. */
    struct bench_turn turn;
    bool done;
};

/* Repeats the update until `end`, timed from `start`, and checks samples of the last one. */
static void *make_updates(void *argument)
{
    static double latencies[MAX_LATENCIES]; /* Only beside neighbours, where there is one caller. */
    struct caller *caller = argument;
    const struct runner *runner = caller->runner;
    const struct bench_work *work = runner->work;
    struct bench_turn *turn = &caller->turn;
    bool singly = work->crowd.neighbours > 0, last = false;
    size_t step = singly ? 1 : 1 + (size_t)(step_seconds / runner->call_seconds), made = 0;
    void *context = open_context(runner);

    for (caller->done = true; caller->done && !last;) {
        last = claes_now() + runner->call_seconds >= caller->end;
        if (last)
            bench_poison_samples(runner->data, caller->out, work->bytes, work->in_place);
        size_t calls = last ? 1 : step;
        double began = claes_now();
        caller->done = call(runner, context, work->in_place ? caller->out : runner->pair->in,
                            caller->out, calls);
        double ended = claes_now();

        made += calls;
        if (began >= caller->start || last) {
            if (singly)
                latencies[(size_t)turn->calls % MAX_LATENCIES] = ended - began;
            turn->first = turn->calls > 0 ? turn->first : began;
            turn->last = ended;
            turn->calls += (double)calls;
            turn->busy += ended - began;
        }
        bench_sleep(began + work->crowd.period - ended);
    }
    runner->contender->api->close(context);
    turn->callers = 1;
    turn->bytes = (double)made * (double)work->bytes;
    if (singly) {
        size_t count = claes_min((size_t)turn->calls, MAX_LATENCIES);

        (void)claes_median(latencies, count); /* Sorts them. */
        turn->tail = latencies[count * 99 / 100];
    }
    caller->offset = work->shape == BENCH_NEW_CONTEXTS ? 0 : (uint64_t)(made - 1) * work->bytes;
    return NULL;
}

static double seconds_of(const struct bench_turn *turn)
{
    return fmax(turn->callers > 1 ? turn->last - turn->first : turn->busy, 1e-9) / turn->calls;
}

static bool reused_updates(struct runner *runner, double start, double end, struct bench_turn *turn)
{
    const struct bench_work *work = runner->work;
    unsigned count = work->shape == BENCH_MANY_CALLERS ? BENCH_CALLERS : 1;
    struct caller callers[BENCH_CALLERS];

    for (unsigned i = 0; i < count; i++) {
        uint8_t *out = runner->pair->out + i * (work->bytes + BENCH_GUARD);

        callers[i] = (struct caller){runner, out, start, .end = end};
    }
    double cpu = bench_cpu_seconds();
    if (!bench_together(make_updates, callers, sizeof *callers, count))
        return false;
    /* Workers spin for a moment after a call. Waiting that out charges it to the right trial. */
    if (runner->contender->device != NULL || work->bytes >= CLAES_LEAST_AUTO_THRESHOLD)
        bench_sleep(300e-6);
    turn->cpu_seconds = bench_cpu_seconds() - cpu;
    for (const struct caller *caller = callers; caller < callers + count; caller++) {
        if (!caller->done)
            return false;
        if (has_output(runner) && !bench_samples_are_right(runner->data, caller->out, work->bytes,
                                                           caller->offset, work->in_place))
            return fail(runner, "WRONG OUTPUT in a timed run");
        bench_turn_add(turn, &caller->turn);
    }
    return true;
}

/* One turn in this process. */
static bool run(struct runner *runner, double start, double end, struct bench_turn *turn)
{
    const struct bench_work *work = runner->work;
    struct claes_counters before = bench_counters(runner->contender);
    bool done;

    *turn = (struct bench_turn){0};
    if (work->shape == BENCH_FRESH || work->shape == BENCH_FRESH_STREAK) {
        do
            done = fresh_update(runner, turn);
        while (done && work->shape == BENCH_FRESH_STREAK && turn->busy < work->turn_seconds);
    } else {
        done = reused_updates(runner, start, end, turn);
    }

    struct claes_counters after = bench_counters(runner->contender);
    turn->device_bytes = (double)(after.device_bytes - before.device_bytes);
    turn->host_bytes = (double)(after.host_bytes - before.host_bytes);
    runner->direct = after.direct_bytes > before.direct_bytes;
    runner->call_seconds = fmax(turn->busy, 1e-9) / turn->calls;
    runner->last_use = claes_now();
    return done && (after.device_errors == 0 || fail(runner, "the device failed"));
}

/* A device that is still starting, or pinning, would disturb the next turn. */
static bool settle(const struct runner *runner)
{
    if (runner->contender->builtin.engine != NULL)
        claes_engine_settle(runner->contender->builtin.engine);
    return true;
}

/* A large last-level cache takes several passes to hold a trial's buffers. Long calls need none. */
static bool run_for(struct runner *runner, double seconds, struct bench_turn *turn)
{
    double call = runner->call_seconds, warm = seconds / 8 + fmin(8 * call, 0.01);
    double start = claes_now() + (call < 0.01 ? warm : 0);

    return run(runner, start, start + seconds, turn) && settle(runner);
}

/* Lets an instance pin its buffers: at first, and again after a long wait. */
static bool warm_pins(struct runner *runner)
{
    const struct bench_contender *contender = runner->contender;
    struct bench_turn turn;

    if (runner->pair == &runner->data->shared || contender->device == NULL ||
        (runner->last_use > 0 && claes_now() < runner->last_use + pins_last))
        return true;
    /* Another build can only be brought to start its device by work. It may never choose to. */
    double end = claes_now() + (contender->builtin.engine == NULL ? 4 : 0);
    while (runner->work->bytes >= 256 * CLAES_MIB && claes_now() < end && !runner->direct) {
        if (!run(runner, 0, 0, &turn))
            return false;
    }
    for (unsigned i = 0; i < (runner->trial->pinned ? 1 : PINNING_UPDATES); i++) {
        if (!run(runner, 0, 0, &turn) || !settle(runner))
            return false;
    }
    return true;
}

/* Small updates are checked as a stream: a short one, or one that gets as far as read-ahead. */
static size_t span_of(const struct bench_work *work, const struct bench_contender *contender)
{
    const struct claes_cipher *cipher = &claes_ciphers[work->cipher];
    const struct claes_engine *engine = contender->builtin.engine;

    if (work->shape != BENCH_UPDATES || work->bytes >= CLAES_MIB || cipher->family == CLAES_GCM ||
        cipher->family == CLAES_XTS)
        return work->bytes;
    if (cipher->family == CLAES_CTR && engine != NULL && contender->device != NULL &&
        claes_engine_settings(engine)->readahead != CLAES_READAHEAD_OFF)
        return CLAES_MIB - CLAES_MIB % work->bytes;
    return work->bytes <= 4 * CLAES_KIB ? 8 * work->bytes : work->bytes;
}

static bool is_probe(const struct runner *runner)
{
    return runner->work->shape >= BENCH_KERNEL || strcmp(runner->trial->name, "bus") == 0;
}

/* Gives the trial its buffers and its full check. In pairs, the host shares the first trial's. */
static bool check(struct runner *runner, struct bench_contender *first)
{
    const struct bench_work *work = runner->work;
    struct bench_data *data = runner->data;
    struct bench_trial *trial = runner->trial;
    struct bench_contender *owner =
        work->pairs > 0 && trial->contender->device == NULL ? first : trial->contender;
    size_t span = span_of(work, trial->contender);
    struct bench_turn turn = {0};

    runner->contender = trial->contender;
    runner->call_seconds = slow_above;
    runner->pair = &data->shared;
    if (is_probe(runner))
        return true;
    if (!bench_expect(data, &claes_ciphers[work->cipher], work->decrypt, span))
        return false;
    if (work->shape == BENCH_FRESH || work->shape == BENCH_FRESH_STREAK)
        return run(runner, 0, 0, &turn);
    if (trial->pinned || (owner->device != NULL && work->shape == BENCH_UPDATES &&
                          work->bytes >= CLAES_LEAST_AUTO_THRESHOLD)) {
        runner->pair = &owner->own[trial->pinned];
        if (!bench_reserve(&owner->own[trial->pinned], data,
                           trial->pinned ? owner->builtin.provider : NULL, span)) {
            trial->skipped = "memory is short";
            return true;
        }
        bench_poison(data, runner->pair->out, span, true); /* A text whose tag is known. */
        if (!warm_pins(runner))
            return false;
    }
    for (unsigned i = 0; i < (work->shape == BENCH_MANY_CALLERS ? BENCH_CALLERS : 1); i++) {
        uint8_t *out = runner->pair->out + i * (span + BENCH_GUARD);

        bench_poison(data, out, span, work->in_place);
        if (!checked_pass(runner, work->in_place ? out : runner->pair->in, out, span, &turn))
            return false;
    }
    runner->call_seconds = seconds_of(&turn);
    return runner->call_seconds >= work->turn_seconds ||
           run_for(runner, fmin(work->turn_seconds, 1e-3), &turn);
}

/* The engine learns from the calls that it makes, so it is asked before each turn. */
static double predict(const struct runner *runner)
{
    const struct bench_work *work = runner->work;
    struct claes_engine *engine = runner->contender->builtin.engine;
    struct bench_result *result = &runner->trial->result;

    result->threads = work->shape == BENCH_MANY_CALLERS ? BENCH_CALLERS : 1;
    if (engine == NULL || work->shape == BENCH_MANY_CALLERS)
        return NAN;
    struct claes_plan plan = claes_engine_plan(engine, &claes_ciphers[work->cipher], !work->decrypt,
                                               work->bytes, runner->direct);
    result->threads = fmax(1, plan.host_lanes + plan.device_lanes);
    return plan.device_lanes > 0 || work->bytes >= CLAES_LEAST_AUTO_THRESHOLD ? plan.seconds
                                                                              : (double)NAN;
}

/* The engine times the bus and the kernels itself. One call gives all of a kernel's runs. */
static bool probe(struct runner *runner)
{
    const struct bench_work *work = runner->work;
    struct claes_engine *engine = runner->contender->builtin.engine;
    unsigned *runs = &runner->trial->result.runs;
    struct claes_error err;
    struct claes_bus bus;

    if (work->shape >= BENCH_KERNEL) {
        *runs = work->runs;
        return claes_engine_time_kernel(engine, &claes_ciphers[work->cipher], !work->decrypt,
                                        work->shape == BENCH_SEALED_KERNEL, work->bytes, *runs,
                                        runner->seconds, &err) == CLAES_OK ||
               fail(runner, err.text);
    }
    if (claes_engine_time_bus(engine, work->bytes, &bus, &err) != CLAES_OK)
        return fail(runner, err.text);
    runner->seconds[(*runs)++] = (double)work->bytes / bus.duplex;
    return true;
}

static bool take_turn(struct runner *runner, struct bench_processes *crowd, size_t index)
{
    const struct bench_work *work = runner->work;
    struct bench_result *result = &runner->trial->result;
    struct bench_turn turn = {0};

    if (is_probe(runner))
        return probe(runner);
    if (crowd->count > 0) {
        /* First every process wakes, and claes finds the cores taken. */
        double start = claes_now() + work->turn_seconds * (work->crowd.started ? 1 : 0.3);
        struct bench_order order = {index, start, start + work->turn_seconds};

        if (!bench_crowd_turn(crowd, order, &turn))
            return false;
        runner->predicted[result->runs] = NAN;
        result->threads = turn.cpu_seconds / (turn.last - turn.first + 1e-9) / turn.callers;
    } else {
        if (!warm_pins(runner))
            return false;
        runner->predicted[result->runs] = predict(runner);
        if (!run_for(runner, work->turn_seconds, &turn))
            return false;
    }
    bench_turn_add(&runner->sum, &turn);
    runner->tails[result->runs] = turn.tail;
    runner->seconds[result->runs++] = seconds_of(&turn);
    return true;
}

static void sum_up(struct runner *runner)
{
    struct bench_result *result = &runner->trial->result;
    const struct bench_turn *sum = &runner->sum;
    const double *sorted = runner->seconds;
    unsigned runs = result->runs;

    result->seconds = claes_median(runner->seconds, runs);
    if (runs > 1)
        result->spread = (sorted[runs - 1 - runs / 4] - sorted[runs / 4]) / (2 * result->seconds);
    if (is_probe(runner))
        return;
    result->tail = claes_median(runner->tails, runs);
    result->predicted = claes_median(runner->predicted, runs);
    result->cpu_per_gb = sum->cpu_seconds / sum->bytes * 1e9;
    result->device_share = sum->device_bytes / (sum->device_bytes + sum->host_bytes);
}

double bench_paired_ratio(double one_order[], double other_order[], size_t count)
{
    return sqrt(claes_median(one_order, count) * claes_median(other_order, count));
}

/* In the order A B, B A, A B and so on, the two halves of a pair follow the same contender. */
static bool time_pairs(struct runner *rival, struct runner *subject)
{
    struct runner *sides[2] = {rival, subject};
    double ratios[2][BENCH_MAX_RUNS], end = claes_now() + pairing_seconds;
    struct bench_turn turns[2];
    unsigned count = 0;

    for (;
         count < rival->work->pairs && (count < LEAST_PAIRS || count % 2 == 0 || claes_now() < end);
         count++) {
        /* A worker tends to wake where it last ran. If the caller stayed put, one side could share
         * its core with a worker in every pair. */
        bench_move(count, 1, false);
        for (unsigned first = 0; first < 2; first++) {
            if (!run_for(sides[first], half_pair_seconds, &turns[first]) ||
                !run_for(sides[!first], half_pair_seconds, &turns[!first]))
                return false;
            ratios[first][count] = seconds_of(&turns[0]) / seconds_of(&turns[1]);
        }
    }
    rival->trial->result.paired = bench_paired_ratio(ratios[0], ratios[1], count);
    return true;
}

static bool take_turns(const struct bench_work *work, struct runner *runners, size_t count,
                       struct bench_processes *crowd)
{
    double end = claes_now() + work->seconds;

    for (unsigned round = 0; round < work->runs; round++) {
        for (size_t i = 0; i < count; i++) {
            /* The order alternates, so that nobody always inherits the same neighbour's caches. On
             * fresh buffers that would give one the pages that it has just written. */
            size_t next = round % 2 == 0 || work->shape == BENCH_FRESH ? i : count - 1 - i;
            const struct bench_trial *trial = runners[next].trial;
            bool few = runners[next].call_seconds >= slow_above || claes_now() > end;

            /* A slow trial's few runs are spread over all the rounds. */
            if (trial->skipped != NULL || trial->result.runs == work->runs ||
                (few && trial->result.runs * work->runs > round * work->least_runs))
                continue;
            bench_progress(work, trial->name);
            if (!take_turn(&runners[next], crowd, next))
                return false;
        }
    }
    for (struct runner *runner = runners; runner < runners + count; runner++) {
        const struct bench_trial *trial = runner->trial;

        if (trial->skipped == NULL)
            sum_up(runner);
        if (work->pairs > 0 && runner != runners &&
            trial->result.seconds <= far_behind * runners->trial->result.seconds &&
            !time_pairs(runner, runners))
            return false;
    }
    return true;
}

/* For free(); NULL after a failure. */
static struct runner *line_up(struct bench_harness *harness, const struct bench_work *work,
                              struct bench_trial *trials, size_t count, bool checked)
{
    struct runner *runners = calloc(count + 1, sizeof *runners);
    bool done = runners != NULL || bench_fail("out of memory");

    for (size_t i = 0; runners != NULL && i < count && done; i++) {
        runners[i] = (struct runner){&harness->data, work, .trial = &trials[i]};
        trials[i].result = bench_no_result;
        bench_progress(work, trials[i].name);
        done = !checked || trials[i].skipped != NULL || check(&runners[i], trials->contender);
    }
    if (!done)
        free(runners);
    return done ? runners : NULL;
}

bool bench_measure(struct bench_harness *harness, const struct bench_work *work,
                   struct bench_trial *trials, size_t count)
{
    size_t processes = work->crowd.processes, ready = harness->data.shared.ready;
    size_t needed = processes > 0 ? processes * (3 * work->bytes + 16 * CLAES_MIB)
                                  : 3 * (work->bytes - claes_min(ready, work->bytes));
    bool fits = bench_memory_holds(needed + (work->shape == BENCH_FRESH ? 2 * work->bytes : 0));
    struct bench_processes crowd = {0};

    for (size_t i = 0; i < count && !fits; i++)
        trials[i].skipped = "memory is short";
    struct runner *runners = line_up(harness, work, trials, count, processes == 0);
    bool done =
        runners != NULL &&
        (processes == 0 || !fits || bench_crowd_start(&crowd, harness, work, trials, count)) &&
        take_turns(work, runners, count, &crowd);
    free(runners);
    return bench_crowd_stop(&crowd) && done;
}

/* Checks the trials, and then takes the turns that are ordered. */
static bool serve(struct bench_harness *harness, const struct bench_work *work,
                  struct bench_trial *trials, size_t count)
{
    struct runner *runners = line_up(harness, work, trials, count, true);
    struct bench_turn turn = {0};
    struct bench_order order;
    bool done = runners != NULL;

    while (done && bench_next_order(&turn, &order)) {
        struct runner *runner = &runners[count > 0 ? order.trial : 0];

        while (count == 0 && claes_now() < order.end)
            continue;
        done = count == 0 ||
               ((runner->trial->skipped == NULL || fail(runner, runner->trial->skipped)) &&
                run(runner, 0, order.start, &turn) && run(runner, 0, order.end, &turn) &&
                settle(runner));
    }
    free(runners);
    return done;
}

bool bench_process_main(struct bench_harness *harness)
{
    static struct bench_setup setup;
    const struct bench_work *work = &setup.work;

    bench_quiet = true;
    if (!bench_take_setup(&setup))
        return false;
    if (work->crowd.cores > 0)
        bench_move(0, work->crowd.cores, true);
    harness->baseline = setup.baseline;

    /* PoCL crashes if two builds of claes make the first call to it at once, so it is made here. */
    bool listed = setup.count > 0 && (work->crowd.started || *setup.baseline != '\0');
    bool done =
        bench_data_init(&harness->data, work->bytes) && (!listed || bench_find_devices(harness));
    if (!work->crowd.started)
        harness->device = NULL;
    for (size_t i = 0; i < setup.count && done; i++)
        done = bench_enter(harness, &setup.trials[i], &claes_ciphers[work->cipher], work->decrypt);
    done = done && serve(harness, work, setup.trials, setup.count);
    bench_harness_free(harness);
    return done;
}
