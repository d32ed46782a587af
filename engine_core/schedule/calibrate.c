#include "engine_core/schedule/calibrate.h"

#include "engine_core/base/util.h"
#include "engine_core/device/kept.h"
#include "engine_core/device/probe.h"
#include "engine_core/process/limits.h"
#include "engine_core/process/threads.h"

#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

/* Input and output are this large each. */
#define LARGE (64 * CLAES_MIB)
#define MEDIUM (CLAES_UNCACHED_BYTES / 2)

/* A run grows until it takes this long, so slow devices and routines calibrate quickly too. */
static const double long_enough = 4e-3;

enum { FEWEST_RUNS = 3, FEWEST_DISTURBED_RUNS = 5, MOST_RUNS = 15 };
static const double sampling_seconds = 20e-3;

/* A measurement is disturbed if its threads get less than this share of their CPUs. A check of that
 * lasts several of the scheduler's time slices. */
static const double least_cpu_share = 0.8;
static const double cpu_check_seconds = 12e-3;

struct bench {
    struct claes_pool *pool;
    struct claes_lease *lease;
    size_t chunk_size;
    struct claes_sample_keys keys;
    struct claes_request request;
    unsigned threads;
    uint8_t *memory;
    size_t filled;
    bool disturbed;
    struct claes_error error; /* Of the first job that the device did not do whole. */
};

struct sample {
    size_t bytes;
    double seconds;
};

struct cpu_check {
    double end;
    _Atomic uint64_t nanoseconds;
};

static void spin(void *argument, unsigned lane)
{
    struct cpu_check *check = argument;
    (void)lane;
    double before = claes_cpu_time(pthread_self());
    while (claes_now() < check->end)
        continue;
    check->nanoseconds += (uint64_t)((claes_cpu_time(pthread_self()) - before) * 1e9);
}

/* Notes whether other work, of this process or another, is using the CPUs that the bench wants. */
static void check_cpus(struct bench *bench)
{
    unsigned cpus = (unsigned)claes_min(bench->threads, claes_usable_cpus());
    struct cpu_check check = {.end = claes_now() + cpu_check_seconds};
    claes_pool_run(bench->pool, cpus, spin, &check);
    bench->disturbed |=
        (double)check.nanoseconds < least_cpu_share * cpus * cpu_check_seconds * 1e9;
}

static void fill_to(struct bench *bench, size_t bytes)
{
    if (bytes <= bench->filled)
        return;
    for (size_t half = 0; half < 2 * LARGE; half += LARGE)
        claes_fill(bench->memory + half + bench->filled, bytes - bench->filled, bench->filled);
    bench->filled = bytes;
}

enum path { ON_HOST, STAGED, DIRECT };

static struct claes_plan forced_plan(const struct bench *bench, const struct claes_rates *rates,
                                     enum path path, unsigned threads, size_t bytes)
{
    return claes_plan(rates, &(struct claes_call){
                                 .bytes = bytes,
                                 .keystream_only = bench->request.mode->keystream_only,
                                 .route = CLAES_ROUTE_DEVICE,
                                 .pinned = path == DIRECT,
                                 .threads = threads,
                                 .chunk_size = bench->chunk_size,
                             });
}

/* Times a job as an update would run it. */
static double time_job(struct bench *bench, enum path path, unsigned threads, size_t bytes)
{
    struct claes_request request = bench->request;
    struct claes_job job = {.request = &request,
                            .plan = {.host_lanes = threads},
                            .lease = bench->lease,
                            .direct = path == DIRECT,
                            .forced = path != ON_HOST};
    if (bench->error.status != CLAES_OK)
        return 1;
    request.bytes = bytes;
    if (job.forced) {
        struct claes_rates rates = claes_nominal_rates(request.routine, threads, true);
        job.plan = forced_plan(bench, &rates, path, threads, bytes);
    }
    fill_to(bench, bytes);
    if (claes_job_run(&job, bench->pool, &bench->error) == CLAES_OK && path != ON_HOST &&
        job.device_bytes < bytes) {
        bench->error = job.error;
        if (job.error.status == CLAES_OK)
            bench->error.status =
                claes_fail(&bench->error, CLAES_E_SHORTAGE, "the device left its calibration");
    }
    bench->disturbed |= job.error.status != CLAES_OK; /* It was short of slots. */

    /* Large output bypasses the caches. As the next input it comes from memory, however large the
     * last level is. */
    if (bytes >= CLAES_UNCACHED_BYTES) {
        bench->request.in = request.out;
        bench->request.out = bench->memory + (request.out == bench->memory ? LARGE : 0);
    }
    return job.seconds;
}

/* The median. But beside other work most runs wait for a CPU, which says nothing of the rates. */
static double typical(const struct bench *bench, double seconds[], size_t runs)
{
    double median = claes_median(seconds, runs);
    return bench->disturbed ? seconds[0] : median;
}

/* The time at `most` bytes, or at a smaller size that takes long enough. The runs that find the
 * size also warm up pages, threads and slots. */
static struct sample measure(struct bench *bench, enum path path, unsigned threads, size_t most)
{
    size_t fewest = bench->disturbed && path == DIRECT ? FEWEST_DISTURBED_RUNS : FEWEST_RUNS;
    size_t bytes = claes_min(most, 64 * CLAES_KIB * threads);
    for (size_t long_runs = 0; long_runs + 1 < fewest;) {
        bool took_long = time_job(bench, path, threads, bytes) > long_enough;
        if (bytes == most)
            break;
        long_runs = took_long ? long_runs + 1 : 0;
        bytes = took_long ? bytes : claes_min(most, 4 * bytes);
    }
    double seconds[MOST_RUNS];
    double end = claes_now() + sampling_seconds;
    size_t runs = 0;
    while (runs < fewest || (runs < MOST_RUNS && claes_now() < end))
        seconds[runs++] = time_job(bench, path, threads, bytes);
    return (struct sample){.bytes = bytes, .seconds = typical(bench, seconds, runs)};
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
    check_cpus(bench);
    rates->host_shared = rate_of(measure(bench, ON_HOST, 1, 2 * CLAES_SHARED_BYTES));
    /* A large last-level cache takes many passes to hold the buffers. */
    for (int pass = 0; pass < 2; pass++)
        rates->host_cached_all = rate_of(measure(bench, ON_HOST, all, cached));
    rates->host_all = rate_of(measure(bench, ON_HOST, all, LARGE));
    rates->host_one = rate_of(measure(bench, ON_HOST, 1, LARGE));
}

static enum claes_status measure_parts(struct bench *bench, struct claes_rates *rates,
                                       struct claes_error *err)
{
    struct claes_generation *generation = bench->lease->generation;
    /* The staged rate is a floor for both, and so gives sizes that cannot take long. */
    size_t bytes = claes_clamp((size_t)(rates->staged_all * long_enough) / CLAES_LEAST_BATCH, 1,
                               LARGE / CLAES_LEAST_BATCH) *
                   CLAES_LEAST_BATCH;
    struct claes_bus bus;
    size_t batch = claes_min(claes_min(generation->slots.capacity, CLAES_AUTO_BATCH), bytes);
    if (claes_probe_bus(generation->context, claes_min(4 * bytes, 64 * batch), batch, false, &bus,
                        err) != CLAES_OK)
        return err->status;
    rates->write = bus.write;
    rates->read = bus.read;
    rates->duplex = bus.duplex;

    struct claes_piece piece = claes_piece_of(&bench->request, 0, claes_min(bytes, 24 * CLAES_MIB));
    double seconds[FEWEST_RUNS];
    piece.out = NULL;
    fill_to(bench, piece.bytes);
    if (claes_probe_kernel(generation->context, &piece, FEWEST_RUNS, seconds, err) != CLAES_OK)
        return err->status;
    rates->kernel = (double)piece.bytes / typical(bench, seconds, FEWEST_RUNS);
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

/* The whole direct pipeline gives the latency, from a few batches, and the rate that the bus really
 * keeps up from memory. */
static enum claes_status measure_direct(struct bench *bench, struct claes_rates *rates,
                                        struct claes_error *err)
{
    struct claes_pin *pin;
    /* From here on the memory stands for claes.h's, which has huge pages. */
    claes_drop_pages(bench->memory, 2 * LARGE);
    (void)madvise(bench->memory, 2 * LARGE, MADV_HUGEPAGE);
    bench->filled = 0;
    if (claes_pin_new(bench->lease->generation->context, bench->memory, 2 * LARGE,
                      CLAES_PIN_BY_DRIVER_THREAD, &pin, err) != CLAES_OK)
        return err->status;
    struct sample small = measure(bench, DIRECT, 1, MEDIUM / 2);
    struct sample large = measure(bench, DIRECT, 1, LARGE);
    if (!claes_pin_free(pin))
        bench->memory = NULL; /* It has to stay mapped. */

    /* No part is slower than the whole, though one wait for a CPU makes its short probe say so. */
    double *const parts[] = {&rates->write, &rates->read, &rates->duplex, &rates->kernel};
    for (size_t i = 0; i < CLAES_COUNT_OF(parts); i++)
        *parts[i] = fmax(*parts[i], fmax(rate_of(small), rate_of(large)));

    for (int round = 0; round < 3; round++) {
        rates->direct_latency = 0;
        double known = forced_plan(bench, rates, DIRECT, 1, small.bytes).seconds;
        rates->direct_latency = fmax(rates->latency, small.seconds - known);
        if (large.bytes > small.bytes && rates->duplex < rates->kernel)
            fit(bench, rates, &rates->duplex, DIRECT, 1, large);
    }
    return CLAES_OK;
}

static void measure_device(struct bench *bench, struct claes_rates *rates)
{
    size_t least = claes_min(4 * CLAES_KIB, bench->lease->generation->slots.capacity);
    rates->latency = measure(bench, STAGED, 1, least).seconds;
    struct sample one = measure(bench, STAGED, 1, LARGE);
    struct sample all = measure(bench, STAGED, bench->threads, LARGE);
    rates->staged_one = rate_of(one);
    rates->staged_all = rate_of(all);
    check_cpus(bench);
    struct sample cached = measure(bench, STAGED, bench->threads, MEDIUM);
    rates->staged_cached_all = rate_of(cached);

    if (bench->error.status != CLAES_OK)
        return;
    /* These floors stand if the device is too full for the rest, as staging still works. */
    rates->kernel = rates->write = rates->read = rates->duplex = rates->staged_all;
    rates->direct_latency = rates->latency;
    if (measure_parts(bench, rates, &bench->error) != CLAES_OK ||
        measure_direct(bench, rates, &bench->error) != CLAES_OK) {
        if (bench->error.status == CLAES_E_SHORTAGE)
            bench->error.status = CLAES_OK;
        bench->disturbed = true;
        return;
    }
    check_cpus(bench);
    fit(bench, rates, &rates->staged_one, STAGED, 1, one);
    if (bench->threads > 1)
        fit(bench, rates, &rates->staged_cached_all, STAGED, bench->threads, cached);
    if (bench->threads > 1 && all.bytes >= CLAES_UNCACHED_BYTES)
        fit(bench, rates, &rates->staged_all, STAGED, bench->threads, all);
}

enum claes_status claes_calibrate(const struct claes_settings *settings,
                                  const struct claes_algorithm *algorithm,
                                  const struct claes_mode *mode, struct claes_pool *pool,
                                  struct claes_lease *lease, struct claes_rates *rates,
                                  struct claes_error *err)
{
    struct bench bench = {.pool = pool,
                          .lease = lease,
                          .chunk_size = settings->chunk_size,
                          .threads = claes_pool_threads(pool),
                          .memory = claes_map(2 * LARGE)};
    if (bench.memory == NULL)
        return claes_fail(err, CLAES_E_SHORTAGE, "out of memory for calibration");
    (void)madvise(bench.memory, 2 * LARGE, MADV_DONTFORK);
    (void)madvise(bench.memory, 2 * LARGE, MADV_NOHUGEPAGE); /* As malloc's mostly is. */
    bench.request =
        claes_sample_request(algorithm, algorithm->routine(settings->host), mode, &bench.keys);
    bench.request.in = bench.memory;
    bench.request.out = bench.memory + LARGE;

    claes_pool_reserve(pool, true);
    measure_host(&bench, rates);
    if (lease->generation != NULL)
        measure_device(&bench, rates);
    claes_pool_reserve(pool, false);
    rates->disturbed = bench.disturbed;
    /* Large output bypasses the last level, which thus holds the input, beside other work. */
    rates->cache_bytes = (double)sysconf(_SC_LEVEL3_CACHE_SIZE) / 3;
    if (bench.memory != NULL &&
        (lease->generation == NULL || !claes_cl_hung(lease->generation->context)))
        munmap(bench.memory, 2 * LARGE);
    *err = bench.error;
    return err->status;
}
