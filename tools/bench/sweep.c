/* The sweep: every contender at every size, within a time limit, and a summary. */
#include "tools/bench/bench.h"

static const size_t pilot_bytes = CLAES_MIB; /* From this size on, time grows in step with bytes. */
static const char too_slow[] = "it would pass --time-limit";

static struct bench_names roster(const struct bench_harness *harness)
{
    struct bench_names all = {{"default", "libgcrypt", "ipsec-mb", "gostprov", "claes", "threads=1",
                               "route=host", "route=device"},
                              8};
    const char *choice = getenv("CLAES_DEVICE");
    bool every = choice == NULL || *choice == '\0' || strcasecmp(choice, "auto") == 0;

    for (enum claes_host host = CLAES_HOST_AUTO + 1; host < CLAES_HOST_COUNT; host++) {
        if (claes_aes_routine(host) != NULL)
            snprintf(all.names[all.count++], BENCH_NAME_BYTES, "host=%s", claes_host_names[host]);
    }
    for (size_t i = 0; i < 2 * harness->devices.count && all.count < BENCH_MAX_TRIALS / 2; i++) {
        const struct claes_device_info *device = &harness->devices.devices[i / 2];

        if (every || device == harness->device)
            snprintf(all.names[all.count++], BENCH_NAME_BYTES, "kernel=%s@%u:%u",
                     i % 2 == 0 ? "ttable" : "reference", device->platform, device->device);
    }
    return all;
}

int bench_sweep_check(const struct bench *bench)
{
    const struct bench_names *given = &bench->options.contenders, all = roster(&bench->harness);

    for (size_t i = 0; i < given->count; i++) {
        char known[sizeof all] = "";
        bool found = false;

        for (size_t j = 0, used = 0; j < all.count; j++) {
            found = found || bench_matches(given->names[i], all.names[j]);
            used += (size_t)snprintf(known + used, sizeof known - used, " %s", all.names[j]);
        }
        if (!found)
            return claes_usage_error("there is no contender '%s' here, only%s", given->names[i],
                                     known);
    }
    return CLAES_EXIT_OK;
}

/* The first trial is the rival that users would otherwise run, or claes's table-driven routine. */
static bool line_up(struct bench *bench, const struct bench_work *work, double start, double limit,
                    struct bench_trial *trials, size_t *count)
{
    static const struct bench_trial bases[] = {
        {.name = "default"}, {.name = "gostprov"}, {.name = "host=ttable"}};
    const struct claes_cipher *cipher = &claes_ciphers[work->cipher];
    const struct bench_options *options = &bench->options;
    const struct bench_names all = roster(&bench->harness);

    for (size_t i = 0; i == 0 || trials->skipped != NULL; i++) {
        *trials = bases[i];
        if (!bench_enter(&bench->harness, trials, cipher, work->decrypt))
            return false;
    }
    *count = 1;
    bench_note(bench, "%s", "");
    bench_note(bench, "%s, with speed-ups over %s", bench_title(work).text, trials->name);
    for (size_t i = 0; i < all.count; i++) {
        struct bench_trial trial = {0};

        memcpy(trial.name, all.names[i], sizeof trial.name);
        if (strcmp(trial.name, trials->name) == 0 ||
            !bench_chooses(&options->contenders, trial.name))
            continue;
        if (strcmp(trial.name, "threads=1") == 0 && bench->harness.device == NULL)
            trial.skipped = bench_no_gpu;
        if (strcmp(trial.name, "claes") != 0 && claes_now() > start + limit / 2)
            trial.skipped = too_slow; /* Starting a device may take seconds. */
        bench_progress(work, trial.name);
        if (!bench_enter(&bench->harness, &trial, cipher, work->decrypt))
            return false;
        if (trial.skipped != NULL) {
            if (trial.skipped != bench_no_cipher || options->contenders.count > 0)
                bench_note(bench, "Skipped %s: %s", trial.name, trial.skipped);
            continue;
        }
        if (options->memory[0])
            trials[(*count)++] = trial;
        /* Pinned memory makes a difference only to a device. */
        trial.pinned = true;
        if (options->memory[1] && trial.contender->builtin.engine != NULL &&
            (trial.contender->device != NULL || !options->memory[0]))
            trials[(*count)++] = trial;
    }
    return true;
}

/* Skips those who would take too long, going by their times for `known` bytes. The baseline and
 * claes may spend a quarter of the limit on a size. The others share half of what is `left`. */
static void admit(const struct bench_work *work, size_t known, double left, double limit,
                  struct bench_trial *trials, size_t count)
{
    double allowance = left / 2, bytes = (double)work->bytes;

    for (struct bench_trial *trial = trials; trial < trials + count; trial++) {
        bool leads = trial == trials || strcmp(trial->name, "claes") == 0;
        double calls = work->least_runs + (trial->contender->device != NULL ? 5 : 1);
        double cost = work->runs * work->turn_seconds + bytes * 2e-9 / sqrt(bench_cores());

        if (trial->skipped != NULL)
            continue;
        if (known >= pilot_bytes)
            cost += calls * trial->result.seconds * bytes / (double)known;
        if (cost > (leads ? limit / 4 : fmin(allowance, limit / 12)))
            trial->skipped = too_slow;
        else
            allowance -= cost;
    }
}

static void report(const struct bench *bench, const struct bench_work *work,
                   const struct bench_trial *trial, const struct bench_trial *base, bool ran_before)
{
    const struct bench_result *result = &trial->result;
    const char *memory = trial->pinned ? "pinned" : "ordinary";

    bench_table_row(bench, work, trial, base);
    if (trial->skipped != NULL && ran_before && bench->table != NULL)
        bench_note(bench, "%8s %-20s %-8s skipped from %s on: %s", "", trial->name, memory,
                   claes_format_size(work->bytes).text, trial->skipped);
    bench_csv(bench, trial, "ttnntttnnnnnnnt", claes_ciphers[work->cipher].name,
              work->decrypt ? "decrypt" : "encrypt", (double)work->in_place, (double)work->bytes,
              trial->name, memory, trial->skipped, (double)result->runs, result->seconds,
              result->spread, result->predicted, (double)(trial->contender->device != NULL),
              bench_rate(work->bytes, result->seconds), base->result.seconds / result->seconds,
              base->name);
}

/* Prints the first trial called `name` at each size, or only at the largest that it ran. */
static void print_gains(const struct bench *bench, const struct bench_grid *grid, const char *name,
                        const char *heading)
{
    const struct bench_sizes *sizes = &bench->options.sizes;
    size_t who = 1, count = 0, best = 0, worst = 0;
    double gains[BENCH_MAX_ITEMS];

    while (who < grid->count && strcmp(grid->at[0][who].name, name) != 0)
        who++;
    for (; who < grid->count && count < sizes->count; count++) {
        gains[count] = grid->at[count][0].result.seconds / grid->at[count][who].result.seconds;
        if (isnan(gains[count]))
            break;
        best = gains[count] > gains[best] ? count : best;
        worst = gains[count] < gains[worst] ? count : worst;
    }
    if (heading != NULL && count > 0)
        bench_note(bench, "  %s", heading);
    for (size_t i = 0; i < count; i++) {
        const struct bench_trial *trial = &grid->at[i][who];
        bool marked = heading == NULL && best != worst && (i == best || i == worst);
        bool usual = i == 0 || sizes->bytes[i] == 16 * CLAES_KIB || sizes->bytes[i] == CLAES_MIB;

        if (i + 1 == count || marked || (usual && heading == NULL))
            bench_note(bench, "%9s %7s %10s, threads: %.0f, %.0f%% on the device, %s CPU s/GB%s%s",
                       claes_format_size(sizes->bytes[i]).text, bench_figure(gains[i], "x").text,
                       claes_format_rate((double)sizes->bytes[i] / trial->result.seconds).text,
                       trial->result.threads, 100 * trial->result.device_share,
                       bench_figure(trial->result.cpu_per_gb, "").text,
                       trial->pinned ? ", pinned" : "",
                       marked ? (i == best ? " (best)" : " (worst)") : "");
    }
}

static void summarize(const struct bench *bench, const char *title, const struct bench_grid *grid)
{
    const struct bench_trial *fastest = NULL;
    size_t size = bench->options.sizes.count;

    while (fastest == NULL && size-- > 0) {
        for (const struct bench_trial *trial = grid->at[size]; trial < grid->at[size] + grid->count;
             trial++) {
            if (trial->skipped == NULL &&
                (fastest == NULL || trial->result.seconds < fastest->result.seconds))
                fastest = trial;
        }
    }
    if (fastest == NULL)
        return;
    bench_note(bench, "%s", "");
    bench_note(bench, "Summary of %s: claes over %s (one thread), by size of update", title,
               grid->at[0]->name);
    print_gains(bench, grid, "claes", NULL);
    print_gains(bench, grid, "threads=1", "With threads = 1, on buffers that are used again:");
    bench_note(bench, "  Fastest at %s: %s, on %s memory.",
               claes_format_size(bench->options.sizes.bytes[size]).text, fastest->name,
               fastest->pinned ? "pinned" : "ordinary");
}

static bool run_sizes(struct bench *bench, struct bench_work work, struct bench_grid *grid)
{
    const struct bench_options *options = &bench->options;
    double start = claes_now(),
           limit = options->time_limit != 0 ? options->time_limit : (double)INFINITY;
    struct bench_trial trials[BENCH_MAX_TRIALS];
    size_t known = 0;

    if (!line_up(bench, &work, start, limit, trials, &grid->count))
        return false;
    bench_table_head(bench);
    for (size_t i = 0; i < options->sizes.count; i++) {
        struct bench_work pilot = {work.cipher, .bytes = pilot_bytes, .decrypt = work.decrypt,
                                   .runs = 1, .least_runs = 1};

        work.bytes = options->sizes.bytes[i];
        work.seconds = start + limit - claes_now();
        if (known < pilot_bytes && work.bytes > pilot_bytes && options->time_limit != 0) {
            known = pilot_bytes;
            if (!bench_measure(&bench->harness, &pilot, trials, grid->count))
                return false;
        }
        for (size_t j = 0; j < grid->count; j++) {
            if (work.bytes > claes_cipher_largest_update(&claes_ciphers[work.cipher]))
                trials[j].skipped = "a data unit has at most 16 MiB";
        }
        if (options->time_limit != 0)
            admit(&work, known, work.seconds - limit / 4, limit, trials, grid->count);
        if (!bench_measure(&bench->harness, &work, trials, grid->count))
            return false;
        known = work.bytes;
        memcpy(grid->at[i], trials, grid->count * sizeof *trials);
        for (size_t j = 0; j < grid->count; j++)
            report(bench, &work, &trials[j], trials, i == 0 || grid->at[i - 1][j].skipped == NULL);
    }
    return true;
}

bool bench_sweep(struct bench *bench)
{
    static struct bench_grid grid;
    const struct bench_options *options = &bench->options;
    struct bench_work work = {.bytes = options->sizes.bytes[0],
                              .decrypt = options->decrypt,
                              .in_place = options->in_place,
                              .runs = options->runs != 0 ? options->runs : 7,
                              .least_runs = options->runs != 0 ? options->runs : 3,
                              .turn_seconds = 0.003};

    if (bench->csv != NULL)
        fputs("cipher,direction,in_place,bytes,contender,memory,skipped,runs,seconds,spread,"
              "predicted_seconds,calibrated,gb_per_s,speedup,baseline," BENCH_CSV_TAIL,
              bench->csv);
    for (int panel = 0; work.cipher < CLAES_CIPHERS; work.cipher++) {
        if ((options->ciphers >> work.cipher & 1) == 0)
            continue;
        if (!run_sizes(bench, work, &grid))
            return false;
        if (bench->table != NULL)
            summarize(bench, bench_title(&work).text, &grid);
        if (bench->svg != NULL)
            bench_chart(bench, bench_title(&work).text, &grid, panel++,
                        __builtin_popcount(options->ciphers));
    }
    return true;
}
