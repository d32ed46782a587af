/* Measures what the chosen goals need, each contender once for each piece of work, and judges. */
#include "tools/bench/bench.h"
#include "tools/bench/fresh.h"
#include "tools/bench/goals.h"
#include "tools/bench/load.h"
#include "tools/bench/machine.h"
#include "tools/bench/progress.h"
#include "tools/bench/report.h"
#include "tools/bench/verdict.h"
#include "tools/common/messages.h"

#include <math.h>
#include <stdlib.h>

struct targets {
    struct bench *bench;
    struct bench_contender contenders[ROLE_COUNT]; /* Of the roles that have one of their own. */
    struct bench_trial roles[ROLE_COUNT];
    struct bench_outcome *outcomes; /* One for each goal, for the cipher at hand. */
    struct bench_tally tally;
};

static void cast(struct targets *targets)
{
    const struct claes_device_info *device = targets->bench->device;
    const struct claes_override on_device = {"route", "device"}, on_host = {"route", "host"},
                                strict = {"on_device_error", "fail"}, alone = {"threads", "1"},
                                staged = {"pin", "never"};
    struct bench_contender *all = targets->contenders;
    struct bench_trial *roles = targets->roles;

    all[ROLE_DEFAULT] = (struct bench_contender){"default", .kind = BENCH_DEFAULT};
    all[ROLE_GCRYPT] = (struct bench_contender){"libgcrypt", .kind = BENCH_GCRYPT};
    all[ROLE_GOSTPROV] = (struct bench_contender){"gostprov", .kind = BENCH_GOSTPROV};
    all[ROLE_AES_ENCRYPT] = (struct bench_contender){"AES_encrypt", .kind = BENCH_AES_ENCRYPT};
    all[ROLE_AUTO] = (struct bench_contender){"claes", .device = device};
    all[ROLE_AUTO_ONE] = (struct bench_contender){"threads=1", .fixed = {alone}, .device = device};
    all[ROLE_AUTO_STAGED] =
        (struct bench_contender){"pin=never", .fixed = {staged}, .device = device};
    all[ROLE_COLD] = (struct bench_contender){"cold", .unaided = true};
    all[ROLE_COLD_ONE] =
        (struct bench_contender){"cold, threads=1", .fixed = {alone}, .unaided = true};
    all[ROLE_BASELINE] = (struct bench_contender){"baseline", BENCH_BASELINE, .device = device};
    if (targets->bench->options.baseline == NULL)
        all[ROLE_BASELINE].absence = "it needs --baseline, an earlier claes.so";
    all[ROLE_HOST] = (struct bench_contender){"route=host", .fixed = {on_host}};
    all[ROLE_HOST_ONE] = (struct bench_contender){"host, threads=1", .fixed = {on_host, alone}};
    all[ROLE_TTABLE] =
        (struct bench_contender){"host=ttable", .fixed = {{"host", "ttable"}, on_host, alone}};
    all[ROLE_AESNI] =
        (struct bench_contender){"host=aesni", .fixed = {{"host", "aesni"}, on_host, alone}};
    if (claes_aes_routine(CLAES_HOST_AESNI) == NULL ||
        claes_aes_gcm_routine(CLAES_HOST_AESNI) != claes_aes_routine(CLAES_HOST_AESNI))
        all[ROLE_AESNI].absence = "claes has no AES-NI routine for GCM on this CPU";
    all[ROLE_DEVICE] = (struct bench_contender){
        "device, pin=never", .fixed = {on_device, strict, staged}, .device = device};
    all[ROLE_DEVICE_REUSED] =
        (struct bench_contender){"route=device", .fixed = {on_device, strict}, .device = device};
    all[ROLE_DEVICE_ONE_PINNED] = (struct bench_contender){
        "device, threads=1", .fixed = {on_device, strict, alone}, .device = device};

    for (size_t i = 0; i < ROLE_COUNT; i++)
        roles[i] = (struct bench_trial){all[i].name, .contender = &all[i]};
    roles[ROLE_AUTO].owner = roles[ROLE_HOST].owner = &all[ROLE_AUTO];
    roles[ROLE_AUTO_ONE].owner = roles[ROLE_HOST_ONE].owner = &all[ROLE_AUTO_ONE];
    roles[ROLE_DEVICE_REUSED].owner = &all[ROLE_DEVICE_REUSED];
    roles[ROLE_AUTO_PINNED] = roles[ROLE_AUTO];
    roles[ROLE_AUTO_PINNED].pinner = &all[ROLE_AUTO];
    roles[ROLE_AUTO_ONE_PINNED] = roles[ROLE_AUTO_ONE];
    roles[ROLE_AUTO_ONE_PINNED].pinner = &all[ROLE_AUTO_ONE];
    roles[ROLE_HOST_PINNED] = roles[ROLE_HOST];
    roles[ROLE_HOST_PINNED].pinner = &all[ROLE_AUTO]; /* The host does not care who pinned it. */
    roles[ROLE_DEVICE_PINNED] = roles[ROLE_DEVICE];
    roles[ROLE_DEVICE_PINNED].pinner = &all[ROLE_DEVICE];
    roles[ROLE_DEVICE_ONE_PINNED].pinner = &all[ROLE_DEVICE_ONE_PINNED];
    roles[ROLE_BUS] = (struct bench_trial){"bus, both ways", &all[ROLE_DEVICE], .bus = true};
}

static bool has_size(const struct bench_options *options, const struct bench_goal *goal,
                     size_t bytes)
{
    bool named = options->size_count == 0;
    size_t size = 16;

    for (size_t i = 0; i < options->size_count; i++)
        named = named || options->sizes[i] == bytes;
    while (size < bytes && size < goal->last)
        size *= 4;
    return named && (bytes == goal->first || (bytes > goal->first && size == bytes));
}

/* Whether the command line leaves anything of `goal` to be done for `cipher`. */
static bool is_chosen(const struct bench_options *options, const struct bench_goal *goal,
                      const struct claes_cipher *cipher)
{
    unsigned ciphers =
        (goal->ciphers | goal->reported) & (options->ciphers != 0 ? options->ciphers : ~0U);
    bool sized = false;

    for (size_t i = 0; i < BENCH_GOAL_SIZES; i++)
        sized = sized || has_size(options, goal, bench_goal_size(i));
    return sized && (ciphers >> cipher->id & 1) != 0 &&
           options->memory[goal->subject >= ROLE_AUTO_PINNED] &&
           bench_names_choose(&options->groups, goal->group);
}

int bench_targets_check(const struct bench *bench)
{
    const struct bench_options *options = &bench->options;

    for (size_t i = 0; i < options->groups.count; i++) {
        bool found = false;

        for (size_t j = 0; j < bench_goal_count; j++)
            found = found || bench_name_matches(options->groups.names[i], bench_goals[j].group);
        if (!found)
            return claes_usage_error("there is no group of targets '%s'", options->groups.names[i]);
    }
    for (size_t i = 0; i < bench_goal_count * CLAES_CIPHERS; i++) {
        if (is_chosen(options, &bench_goals[i / CLAES_CIPHERS], &claes_ciphers[i % CLAES_CIPHERS]))
            return CLAES_EXIT_OK;
    }
    return claes_usage_error("no target has that group, cipher, size and memory; name fewer");
}

/* Readies those who stand in a goal's row. If one is absent, the row is skipped. */
static bool prepare(struct targets *targets, const struct bench_goal *goal,
                    const struct claes_cipher *cipher, struct bench_outcome *outcome)
{
    const enum bench_role roles[] = {goal->subject, goal->rivals[0], goal->rivals[1]};

    if (!goal->anywhere && targets->bench->device == NULL)
        outcome->skipped = bench_no_gpu;
    for (size_t i = 0; i < 3 && roles[i] != ROLE_NOBODY && outcome->skipped == NULL; i++) {
        struct bench_contender *contender = targets->roles[roles[i]].contender;

        if (goal->load.processes == 0 &&
            !bench_contender_prepare(contender, &targets->bench->options, cipher))
            return false;
        outcome->skipped = contender->absence;
    }
    return true;
}

static bool same_load(const struct bench_load *one, const struct bench_load *other)
{
    return one->processes == other->processes && one->neighbours == other->neighbours &&
           one->cores == other->cores && one->period == other->period &&
           one->reused == other->reused && one->no_vaes == other->no_vaes;
}

static bool needs(const struct targets *targets, size_t index, const struct bench_work *work)
{
    const struct bench_options *options = &targets->bench->options;
    const struct bench_goal *goal = &bench_goals[index];

    return targets->outcomes[index].chosen && targets->outcomes[index].skipped == NULL &&
           goal->shape == work->shape && (goal->decrypt || options->decrypt) == work->decrypt &&
           same_load(&goal->load, &work->load) && has_size(options, goal, work->bytes);
}

/* Quick work is disturbed by brief noise, so it gets many short runs. */
static void pace(struct bench_work *work, unsigned runs)
{
    bool quick = work->bytes < CLAES_LEAST_AUTO_THRESHOLD;

    work->runs = runs != 0 ? runs : quick ? 21 : 7;
    work->slow_runs = runs != 0 ? runs : 3;
    work->pairs = runs != 0 ? runs : 21;
    work->run_seconds = work->shape == BENCH_MANY_CALLERS ? 0.03 : quick ? 0.001 : 0.004;
    work->deadline = INFINITY;
    if (work->load.no_vaes) {
        work->run_seconds = 0.005; /* One process alone has no contention to settle. */
    } else if (work->load.processes > 0) {
        work->runs = work->slow_runs;
        /* With pauses, a coarse CPU clock needs longer to gather enough steps. */
        work->run_seconds = work->load.period > 0 ? 0.7 : 0.2;
    }
    if (work->shape == BENCH_FRESH_BUFFERS) {
        work->runs = runs != 0 ? runs : BENCH_MAX_RUNS;
        work->run_seconds = runs != 0 ? (double)INFINITY : 1.5;
    }
    if (work->shape == BENCH_FRESH_STREAK)
        work->run_seconds = 1;
}

static bool measure(struct bench *bench, const struct bench_work *work, struct bench_trial *trials,
                    size_t count)
{
    if (work->load.processes > 0)
        return bench_measure_load(&bench->options, work, trials, count);
    if (work->shape == BENCH_FRESH_BUFFERS || work->shape == BENCH_FRESH_STREAK)
        return bench_measure_fresh(&bench->data, work, trials, count);
    return bench_measure(&bench->data, work, trials, count);
}

static bool run_work(struct targets *targets, const struct bench_work *work)
{
    struct bench *bench = targets->bench;
    struct bench_trial trials[ROLE_COUNT];
    const struct bench_trial *by_role[ROLE_COUNT] = {NULL};
    bool wanted[ROLE_COUNT] = {false}, in_full[ROLE_COUNT] = {false};
    enum bench_role versus[ROLE_COUNT] = {ROLE_NOBODY};
    size_t count = 0;

    for (size_t i = 0; i < bench_goal_count; i++) {
        const struct bench_goal *goal = &bench_goals[i];

        if (!needs(targets, i, work))
            continue;
        wanted[goal->subject] = wanted[goal->rivals[0]] = wanted[goal->rivals[1]] = true;
        if (goal->paired)
            versus[goal->rivals[0]] = versus[goal->rivals[1]] = goal->subject;
        else
            in_full[goal->subject] = in_full[goal->rivals[0]] = in_full[goal->rivals[1]] = true;
    }
    for (size_t role = ROLE_NOBODY + 1; role < ROLE_COUNT; role++) {
        if (wanted[role]) {
            trials[count] = targets->roles[role];
            trials[count].brief = !in_full[role];
            trials[count].versus = by_role[versus[role]]; /* Subjects precede their rivals. */
            by_role[role] = &trials[count++];
        }
    }
    if (count == 0)
        return true;
    if (!measure(bench, work, trials, count))
        return false;
    if (bench->options.verbose) {
        static const char *const shapes[BENCH_SHAPES] = {NULL,
                                                         "new contexts",
                                                         "many callers",
                                                         "kernel alone",
                                                         "batch kernel alone",
                                                         "fresh buffers",
                                                         "a second of fresh buffers"};

        if (work->shape != BENCH_UPDATES && bench->table != NULL)
            bench_note(bench, "%s%s:", shapes[work->shape], work->decrypt ? ", decrypting" : "");
        if (work->load.processes > 0 && bench->table != NULL)
            bench_note(bench, "processes: %u, busy neighbours: %u, period: %g ms%s",
                       work->load.processes, work->load.neighbours, 1e3 * work->load.period,
                       work->load.no_vaes ? ", VAES hidden from OpenSSL" : "");
        bench_table_rows(bench, work, trials, count, by_role[ROLE_DEFAULT]);
    }
    for (size_t i = 0; i < bench_goal_count; i++) {
        if (needs(targets, i, work))
            bench_outcome_add(&targets->outcomes[i], &bench_goals[i], work->bytes, by_role);
    }
    return true;
}

static bool run_sizes(struct targets *targets, struct bench_work work)
{
    for (size_t i = 0; i < BENCH_GOAL_SIZES; i++) {
        work.bytes = bench_goal_size(i);
        pace(&work, targets->bench->options.runs);
        if (!run_work(targets, &work))
            return false;
    }
    return true;
}

static bool first_with_its_load(const struct bench_goal *goal)
{
    const struct bench_goal *first = bench_goals;

    while (!same_load(&first->load, &goal->load))
        first++;
    return first == goal;
}

static bool run_cipher(struct targets *targets, const struct claes_cipher *cipher)
{
    const struct bench *bench = targets->bench;
    const struct bench_options *options = &bench->options;
    bool any = false;

    for (size_t i = 0; i < bench_goal_count; i++) {
        struct bench_outcome *outcome = &targets->outcomes[i];

        *outcome = (struct bench_outcome){.chosen = is_chosen(options, &bench_goals[i], cipher)};
        if (outcome->chosen && !prepare(targets, &bench_goals[i], cipher, outcome))
            return false;
        any = any || outcome->chosen;
    }
    bench_progress_clear();
    if (any && options->verbose && bench->table != NULL) {
        bench_note(bench, "Measurements of %s", bench_title(cipher, options).text);
        bench_table_head(bench);
    }
    for (size_t i = 0; i < bench_goal_count; i++) {
        if (!first_with_its_load(&bench_goals[i]))
            continue;
        for (unsigned kind = 0; kind < 2 * BENCH_SHAPES; kind++) {
            struct bench_work work = {cipher, (enum bench_shape)(kind / 2),
                                      .decrypt = kind % 2 != 0, .in_place = options->in_place,
                                      .load = bench_goals[i].load};

            if (!run_sizes(targets, work))
                return false;
        }
    }
    if (any)
        bench_verdicts(bench, cipher, targets->outcomes, &targets->tally);
    return true;
}

int bench_targets(struct bench *bench)
{
    struct targets targets = {bench,
                              .outcomes = calloc(bench_goal_count, sizeof *targets.outcomes)};
    double start = claes_now();
    bool done = true;

    if (targets.outcomes == NULL)
        return claes_complain("out of memory");
    cast(&targets);
    bench_verdicts_head(bench);
    for (size_t i = 0; i < CLAES_CIPHERS && done; i++)
        done = run_cipher(&targets, &claes_ciphers[i]);
    if (done)
        bench_note(bench, "%u met, %u missed, %u skipped, in %s. Every run's output was checked.",
                   targets.tally.met, targets.tally.missed, targets.tally.skipped,
                   claes_format_seconds(claes_now() - start).text);
    for (size_t i = 0; i < ROLE_COUNT; i++)
        bench_contender_close(&targets.contenders[i]);
    free(targets.outcomes);
    return done ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;
}
