#include "engine_core/schedule/calibrate.h"

#include "engine_core/base/cache.h"
#include "engine_core/base/log.h"
#include "engine_core/base/util.h"
#include "engine_core/schedule/job.h"
#include "engine_core/schedule/probe.h"

#include <math.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Input and output are this large each. */
#define LARGE (64 * CLAES_MIB)
#define MEDIUM (CLAES_UNCACHED_BYTES / 2)

/* A run grows until it takes this long, so slow devices and routines calibrate quickly too. */
static const double long_enough = 4e-3;

enum { FEWEST_RUNS = 3, MOST_RUNS = 15 };
static const double sampling_seconds = 20e-3;

struct bench {
    struct claes_engine *engine;
    const struct claes_cipher *cipher;
    struct claes_key key;
    struct claes_work work;
    unsigned threads;
    uint8_t *memory;
    size_t filled;
};

struct sample {
    size_t bytes;
    double seconds;
};

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double seconds[], size_t runs)
{
    qsort(seconds, runs, sizeof *seconds, by_size);
    return seconds[runs / 2];
}

static void fill_to(struct bench *bench, size_t bytes)
{
    if (bytes <= bench->filled)
        return;
    for (size_t half = 0; half < 2 * LARGE; half += LARGE)
        claes_probe_fill(bench->memory + half + bench->filled, bytes - bench->filled);
    bench->filled = bytes;
}

enum path { ON_HOST, STAGED, DIRECT };

static struct claes_plan forced_plan(const struct bench *bench, const struct claes_rates *rates,
                                     enum path path, unsigned threads, size_t bytes)
{
    return claes_plan(rates, &(struct claes_call){
                                 .bytes = bytes,
                                 .mode = bench->cipher->family,
                                 .route = CLAES_ROUTE_DEVICE,
                                 .pinned = path == DIRECT,
                                 .threads = threads,
                                 .chunk_size = bench->engine->settings.chunk_size,
                             });
}

/* Times a job as an update would run it. */
static double time_job(struct bench *bench, enum path path, unsigned threads, size_t bytes)
{
    struct claes_job job = {.engine = bench->engine,
                            .owner = bench,
                            .work = claes_work_part(&bench->work, 0, bytes),
                            .plan = {.host_lanes = threads},
                            .direct = path == DIRECT,
                            .forced = path != ON_HOST};
    if (job.forced) {
        struct claes_rates rates = claes_nominal_rates(bench->work.routine, threads, true);
        job.plan = forced_plan(bench, &rates, path, threads, bytes);
    }
    fill_to(bench, bytes);
    claes_job_run(&job);
    double seconds = claes_now() - job.began;

    /* Large output bypasses the caches. As the next input it comes from memory, however large the
     * last level is. */
    if (bytes >= CLAES_UNCACHED_BYTES) {
        bench->work.in = job.work.out;
        bench->work.out = bench->memory + (job.work.out == bench->memory ? LARGE : 0);
    }
    return seconds;
}

/* The median time at `most` bytes, or at a smaller size that takes long enough. The runs that find
 * the size also warm up pages, threads and slots. */
static struct sample measure(struct bench *bench, enum path path, unsigned threads, size_t most)
{
    size_t bytes = claes_min(most, 64 * CLAES_KIB * threads);
    for (;;) {
        double first = time_job(bench, path, threads, bytes);
        if (bytes == most ||
            (first > long_enough && time_job(bench, path, threads, bytes) > long_enough))
            break;
        bytes = claes_min(most, 4 * bytes);
    }
    double seconds[MOST_RUNS];
    double end = claes_now() + sampling_seconds;
    size_t runs = 0;
    while (runs < FEWEST_RUNS || (runs < MOST_RUNS && claes_now() < end))
        seconds[runs++] = time_job(bench, path, threads, bytes);
    return (struct sample){.bytes = bytes, .seconds = median(seconds, runs)};
}

static double rate_of(struct sample sample)
{
    return (double)sample.bytes / sample.seconds;
}

static void measure_host(struct bench *bench, struct claes_rates *rates)
{
    unsigned all = bench->threads;
    size_t cached = claes_min(all * CLAES_MIB, MEDIUM);
    *rates = (struct claes_rates){.threads = all};
    rates->host_cached = rate_of(measure(bench, ON_HOST, 1, 256 * CLAES_KIB));
    rates->host_cached_all = rate_of(measure(bench, ON_HOST, all, cached));
    rates->host_all = rate_of(measure(bench, ON_HOST, all, LARGE));
    rates->host_one = rate_of(measure(bench, ON_HOST, 1, LARGE));
}

static enum claes_status measure_parts(struct bench *bench, struct claes_rates *rates,
                                       struct claes_error *err)
{
    struct claes_engine *engine = bench->engine;
    /* The staged rate is a floor for both, and so gives sizes that cannot take long. */
    size_t bytes = claes_clamp((size_t)(rates->staged_all * long_enough) / CLAES_LEAST_CHUNK, 1,
                               LARGE / CLAES_LEAST_CHUNK) *
                   CLAES_LEAST_CHUNK;
    struct claes_bus bus;
    size_t piece = claes_min(claes_min(engine->slots.capacity, CLAES_AUTO_CHUNK), bytes);
    if (claes_probe_bus(engine->device, claes_min(4 * bytes, 64 * piece), piece, false, &bus,
                        err) != CLAES_OK)
        return err->status;
    rates->write = bus.write;
    rates->read = bus.read;
    rates->duplex = bus.duplex;

    struct claes_work work = claes_work_part(&bench->work, 0, claes_min(bytes, 24 * CLAES_MIB));
    double seconds[FEWEST_RUNS];
    work.out = NULL;
    fill_to(bench, work.bytes);
    if (claes_probe_kernel(engine->device, &work, FEWEST_RUNS, seconds, err) != CLAES_OK)
        return err->status;
    rates->kernel = (double)work.bytes / median(seconds, FEWEST_RUNS);
    return CLAES_OK;
}

/* A measured rate includes the start and the end of its job, which the model adds again. This
 * moves `*rate`, one of `rates`, by up to a half until the model gives the sample's time.
 */
static void fit(const struct bench *bench, struct claes_rates *rates, double *rate, enum path path,
                unsigned threads, struct sample sample)
{
    double least = *rate / 1.5;
    double most = *rate * 1.5;
    for (int step = 0; step < 10; step++) {
        *rate = sqrt(least * most);
        bool too_slow =
            forced_plan(bench, rates, path, threads, sample.bytes).seconds > sample.seconds;
        *(too_slow ? &least : &most) = *rate;
    }
}

/* The whole direct pipeline gives the latency, from a few chunks, and the rate that the bus really
 * keeps up from memory. */
static enum claes_status measure_direct(struct bench *bench, struct claes_rates *rates,
                                        struct claes_error *err)
{
    struct claes_device *device = bench->engine->device;
    struct claes_pin *pin;
    /* From here on the memory stands for claes.h's, which has huge pages. */
    (void)madvise(bench->memory, 2 * LARGE, MADV_DONTNEED);
    (void)madvise(bench->memory, 2 * LARGE, MADV_HUGEPAGE);
    bench->filled = 0;
    if (claes_pin_new(device, bench->memory, 2 * LARGE, &pin, err) != CLAES_OK)
        return err->status;
    struct sample small = measure(bench, DIRECT, 1, MEDIUM / 2);
    struct sample large = measure(bench, DIRECT, 1, LARGE);
    if (!claes_device_hung(device))
        claes_pin_free(pin);

    for (int round = 0; round < 3; round++) {
        rates->direct_latency = 0;
        double known = forced_plan(bench, rates, DIRECT, 1, small.bytes).seconds;
        rates->direct_latency = fmax(rates->latency, small.seconds - known);
        if (large.bytes > small.bytes && rates->duplex < rates->kernel)
            fit(bench, rates, &rates->duplex, DIRECT, 1, large);
    }
    return CLAES_OK;
}

static enum claes_status still_there(const struct claes_engine *engine, struct claes_error *err)
{
    return claes_engine_has_hope(engine) ? CLAES_OK : claes_engine_refusal(engine, err);
}

static enum claes_status measure_device(struct bench *bench, struct claes_rates *rates,
                                        struct claes_error *err)
{
    struct claes_engine *engine = bench->engine;
    size_t least = claes_min(4 * CLAES_KIB, engine->slots.capacity);
    rates->latency = measure(bench, STAGED, 1, least).seconds;
    struct sample one = measure(bench, STAGED, 1, LARGE);
    struct sample all = measure(bench, STAGED, bench->threads, LARGE);
    rates->staged_one = rate_of(one);
    rates->staged_all = rate_of(all);
    struct sample cached = measure(bench, STAGED, bench->threads, MEDIUM);
    rates->staged_cached_all = rate_of(cached);

    bool measured = still_there(engine, err) == CLAES_OK &&
                    measure_parts(bench, rates, err) == CLAES_OK &&
                    measure_direct(bench, rates, err) == CLAES_OK;
    struct claes_error later;
    if (claes_slots_wipe(&engine->slots, bench, measured ? err : &later) != CLAES_OK || !measured)
        return err->status;
    fit(bench, rates, &rates->staged_one, STAGED, 1, one);
    if (bench->threads > 1)
        fit(bench, rates, &rates->staged_cached_all, STAGED, bench->threads, cached);
    if (bench->threads > 1 && all.bytes >= CLAES_UNCACHED_BYTES)
        fit(bench, rates, &rates->staged_all, STAGED, bench->threads, all);
    return still_there(engine, err);
}

static enum claes_status measure_all(struct claes_engine *engine, const struct claes_cipher *cipher,
                                     bool with_device, struct claes_rates *rates,
                                     struct claes_error *err)
{
    struct bench bench = {.engine = engine,
                          .cipher = cipher,
                          .threads = claes_engine_threads(engine),
                          .memory = claes_map(2 * LARGE)};
    if (bench.memory == NULL)
        return claes_fail(err, CLAES_E_MEMORY, "out of memory for calibration");
    (void)madvise(bench.memory, 2 * LARGE, MADV_DONTFORK);
    (void)madvise(bench.memory, 2 * LARGE, MADV_NOHUGEPAGE); /* As malloc's mostly is. */
    bench.work = claes_probe_work(engine, cipher, true, &bench.key, LARGE);
    bench.work.in = bench.memory;
    bench.work.out = bench.memory + LARGE;

    claes_pool_reserve(&engine->pool, true);
    measure_host(&bench, rates);
    enum claes_status status = with_device ? measure_device(&bench, rates, err) : CLAES_OK;
    claes_pool_reserve(&engine->pool, false);
    if (!with_device || !claes_device_hung(engine->device))
        munmap(bench.memory, 2 * LARGE);
    return status;
}

enum claes_status claes_engine_measure_host(struct claes_engine *engine,
                                            const struct claes_cipher *cipher,
                                            struct claes_rates *rates, struct claes_error *err)
{
    return measure_all(engine, cipher, false, rates, err);
}

enum claes_status claes_calibrate(struct claes_engine *engine, const struct claes_cipher *cipher,
                                  bool afresh, struct claes_rates *rates, struct claes_error *err)
{
    const struct claes_settings *settings = &engine->settings;
    const struct claes_algorithm *algorithm = cipher->algorithm;
    char setup[64];
    snprintf(setup, sizeof setup, "%u threads, chunk %zu, layout %zu", claes_engine_threads(engine),
             settings->chunk_size, sizeof *rates);
    const char *const facts[] = {claes_device_identity(engine->device),
                                 algorithm->kernel_source[settings->kernel],
                                 engine->routines[algorithm->id]->name,
                                 cipher->name,
                                 setup,
                                 NULL};
    struct claes_cache_entry entry = claes_cache_entry(settings->cache_dir, "rates", facts);
    entry.lifetime = 7 * 24 * 3600; /* Rates taken on a busy machine must not last for ever. */

    size_t bytes = 0;
    void *stored = afresh ? NULL : claes_cache_read(&entry, &bytes);
    bool found = stored != NULL && bytes == sizeof *rates;
    if (found)
        memcpy(rates, stored, sizeof *rates);
    OPENSSL_free(stored);
    if (!found) {
        if (measure_all(engine, cipher, true, rates, err) != CLAES_OK)
            return err->status;
        claes_cache_write(&entry, rates, sizeof *rates);
    }

    claes_log(settings->log, CLAES_LOG_DEBUG,
              "%s rates (%s), GB/s on one thread and all: cached %.1f %.1f, memory %.1f %.1f, "
              "staged %.1f %.1f; kernel %.1f; bus %.1f %.1f %.1f; latency %.0f %.0f us",
              cipher->name, found ? "stored" : "measured", rates->host_cached / 1e9,
              rates->host_cached_all / 1e9, rates->host_one / 1e9, rates->host_all / 1e9,
              rates->staged_one / 1e9, rates->staged_all / 1e9, rates->kernel / 1e9,
              rates->write / 1e9, rates->read / 1e9, rates->duplex / 1e9, rates->latency * 1e6,
              rates->direct_latency * 1e6);
    return CLAES_OK;
}
