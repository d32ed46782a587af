#include "engine_core/schedule/planner.h"

#include "engine_core/base/util.h"

#include <math.h>

/* What it costs a call to bring in the pool, and each lane of it, from sleep and awake. */
static const double wake_seconds = 25e-6;
static const double wake_lane_seconds = 1.5e-6;
static const double awake_seconds = 4e-6;
static const double awake_lane_seconds = 0.05e-6;

/* A plan this close to the fastest may be taken for costing less CPU time. */
static const double tolerance = 1.02;

/* What host and device together must gain over the device alone, which runs dry if their threads
 * have to wait for CPUs; and over the host alone, if DMA would take the data from its caches. */
static const double clear_gain = 1.15;

static struct claes_rat worksheet(double bytes, double write_rate, double read_rate, double compute)
{
    struct claes_rat rat = {.transfer = bytes / write_rate + bytes / read_rate, .compute = compute};
    rat.single_buffered = rat.transfer + rat.compute;
    rat.double_buffered = fmax(rat.transfer, rat.compute);
    return rat;
}

struct claes_rat claes_rat(const struct claes_rat_input *input)
{
    double operations = input->bytes / input->element_bytes * input->ops_per_element;
    struct claes_rat rat = worksheet(input->bytes, input->write_rate, input->read_rate,
                                     operations / (input->clock_hz * input->ops_per_cycle));
    rat.speedup = input->host_seconds / rat.double_buffered;
    return rat;
}

/* One lane's rate among `lanes`, from the rate of one alone and of `most` together: each further
 * lane adds alike to the time that a byte takes. */
static double contended(double one, double all, double most, unsigned lanes)
{
    double crowding = most > 1 ? fmin(1, (lanes - 1) / (most - 1)) : 0;
    return 1 / (1 / one + (most / all - 1 / one) * crowding);
}

static bool is_cached(const struct claes_rates *rates, size_t bytes)
{
    return bytes < CLAES_UNCACHED_BYTES || (double)bytes < rates->cache_bytes;
}

static double host_lane_rate(const struct claes_rates *rates, size_t bytes, unsigned lanes)
{
    if (is_cached(rates, bytes))
        return contended(bytes < CLAES_SHARED_BYTES ? rates->host_cached : rates->host_shared,
                         rates->host_cached_all, rates->threads, lanes);
    return contended(rates->host_one, rates->host_all, rates->threads, lanes);
}

static double pool_seconds(const struct claes_call *call, unsigned lanes)
{
    if (lanes == 1)
        return 0;
    return call->in_a_row ? awake_seconds + awake_lane_seconds * lanes
                          : wake_seconds + wake_lane_seconds * lanes;
}

static struct claes_plan host_plan(const struct claes_rates *rates, const struct claes_call *call,
                                   unsigned lanes)
{
    double rate = lanes * host_lane_rate(rates, call->bytes, lanes);
    double seconds = pool_seconds(call, lanes) + (double)call->bytes / rate;
    return (struct claes_plan){
        .host_lanes = lanes, .seconds = seconds, .cpu_seconds = seconds * lanes};
}

/* Each batch costs a launch, and the first and last overlap with nothing. Their sum is least where
 * the batch grows as the root of the device's `bytes`. */
static size_t batch_for(const struct claes_call *call, size_t bytes, size_t most)
{
    if (call->chunk_size != CLAES_SIZE_AUTO)
        return call->chunk_size;
    double scale = (double)(call->pinned ? 256 * CLAES_KIB : 128 * CLAES_KIB);
    return claes_clamp((size_t)sqrt((double)bytes * scale), CLAES_LEAST_BATCH, most);
}

/* The same for staged lanes' part of a call, adjusted to give each lane as many. */
static size_t even_batch_for(const struct claes_call *call, unsigned device_lanes,
                             unsigned host_lanes)
{
    size_t bytes = call->bytes;
    if (!call->pinned && host_lanes > 0)
        bytes = bytes / (device_lanes + host_lanes) * device_lanes;
    size_t most = call->pinned && host_lanes == 0 ? CLAES_WIDE_BATCH : CLAES_AUTO_BATCH;
    size_t batch = batch_for(call, bytes, most);
    if (call->chunk_size != CLAES_SIZE_AUTO)
        return batch;
    size_t batches = device_lanes * claes_clamp(bytes / batch / device_lanes, 1, SIZE_MAX);
    size_t page = 4 * CLAES_KIB;
    return claes_clamp((bytes / batches + page - 1) / page * page, CLAES_LEAST_BATCH, most);
}

/* The most that the device takes in a second: double buffering, on a bus that is duplex. For
 * ordinary memory CTR moves keystream alone. */
static double device_ceiling(const struct claes_rates *rates, const struct claes_call *call)
{
    bool one_way = !call->pinned && call->keystream_only;
    double bus = one_way ? rates->read : rates->duplex;
    return 1 / worksheet(1, INFINITY, bus, 1 / rates->kernel).double_buffered;
}

static struct claes_plan device_plan(const struct claes_rates *rates, const struct claes_call *call,
                                     unsigned device_lanes, unsigned host_lanes)
{
    struct claes_plan plan = {.host_lanes = host_lanes,
                              .device_lanes = device_lanes,
                              .batch = even_batch_for(call, device_lanes, host_lanes)};
    unsigned lanes = device_lanes + host_lanes;
    double bytes = (double)call->bytes;
    double device_rate = device_ceiling(rates, call);
    double first = fmin((double)plan.batch, bytes);
    if (call->chunk_size == CLAES_SIZE_AUTO) /* Wide batches begin small. */
        first = fmin(first, CLAES_AUTO_BATCH);
    double delay;

    if (call->pinned) {
        /* Nothing overlaps the first batch, which is thus single-buffered. */
        struct claes_rat rat = worksheet(first, rates->write, rates->read, first / rates->kernel);
        plan.lane_latency = first < bytes ? rates->direct_latency : rates->latency;
        delay = plan.lane_latency + fmax(0, rat.single_buffered - first / device_rate);
    } else {
        double all =
            call->bytes < CLAES_UNCACHED_BYTES ? rates->staged_cached_all : rates->staged_all;
        double most = fmin(rates->threads, CLAES_MAX_DEVICE_LANES);
        double staged = contended(rates->staged_one, all, most, lanes);
        if (host_lanes > 0) /* Their traffic slows staging as it slows themselves. */
            staged = fmin(staged, rates->staged_one * host_lane_rate(rates, call->bytes, lanes) /
                                      host_lane_rate(rates, call->bytes, 1));

        /* If the device is the limit, the last batch is left to stage. If the lanes are, they begin
         * late: their first batches queue for the bus, each behind half of the others on average.
         */
        double write = call->keystream_only ? INFINITY : rates->write;
        double queueing = worksheet(first * device_lanes / 2, write, rates->read, 0).transfer;
        delay = first / staged;
        if (queueing + bytes / (device_lanes * staged) > delay + bytes / device_rate) {
            delay = queueing;
            device_rate = device_lanes * staged;
        }
        plan.lane_latency = rates->latency;
        delay += rates->latency;
    }
    double host_rate = host_lanes * host_lane_rate(rates, call->bytes, lanes);

    /* DMA and host lanes compete for memory, so that the slower side adds only half its rate. */
    if (call->pinned) {
        double kept = 1 - fmin(device_rate, host_rate) / 2 / (device_rate + host_rate);
        device_rate *= kept;
        host_rate *= kept;
    }
    plan.lane_rate = device_rate / device_lanes;

    /* Both sides end together, but the device's begins `delay` late. */
    double shared = (bytes + device_rate * delay) / (device_rate + host_rate);
    plan.device_share = host_lanes > 0 ? device_rate * (shared - delay) / bytes : 1;
    plan.seconds = shared + (host_lanes > 0 ? pool_seconds(call, lanes) : 0);
    /* Beside host lanes the driver thread has the CPU of one. */
    double cpus = lanes + (host_lanes == 0);
    if (call->pinned && host_lanes == 0 && call->bytes >= CLAES_PATIENT_BYTES)
        cpus = 1;
    plan.cpu_seconds = plan.seconds * cpus;
    return plan;
}

/* One thread keeps the bus full from pinned memory. Staging is work for several. */
static unsigned most_device_lanes(const struct claes_call *call)
{
    if (call->pinned)
        return 1;
    return (unsigned)claes_clamp(call->bytes / batch_for(call, call->bytes, CLAES_AUTO_BATCH), 1,
                                 claes_min(call->threads, CLAES_MAX_DEVICE_LANES));
}

struct choice {
    double least_seconds;
    double alone_seconds; /* Over which the two together must clearly gain. */
    unsigned lanes;       /* Of the fastest plan for the host alone. */
    struct claes_plan plan;
};

static void consider(struct choice *choice, struct claes_plan plan)
{
    choice->least_seconds = fmin(choice->least_seconds, plan.seconds);
    double allowed = choice->least_seconds * tolerance;
    if (plan.seconds <= allowed &&
        (choice->plan.seconds > allowed || plan.cpu_seconds < choice->plan.cpu_seconds))
        choice->plan = plan;
}

static void consider_mixed(struct choice *choice, const struct claes_rates *rates,
                           const struct claes_call *call, unsigned device_lanes,
                           unsigned host_lanes)
{
    struct claes_plan mixed = device_plan(rates, call, device_lanes, host_lanes);
    /* A lane whose pipeline hardly fills only delays the end. */
    size_t least = mixed.batch * 2 * (call->pinned ? CLAES_DIRECT_DEPTH : CLAES_STAGED_DEPTH);
    if (mixed.device_share * (double)call->bytes >= (double)(least * device_lanes) &&
        mixed.seconds * clear_gain <= choice->alone_seconds &&
        !(call->apart && claes_plan_shares(mixed)))
        consider(choice, mixed);
}

static void consider_device(struct choice *choice, const struct claes_rates *rates,
                            const struct claes_call *call)
{
    unsigned most = most_device_lanes(call);
    unsigned lanes = choice->lanes;
    struct claes_plan alone = device_plan(rates, call, most, 0);
    bool cached = is_cached(rates, call->bytes);
    choice->alone_seconds = cached ? fmin(choice->alone_seconds, alone.seconds) : alone.seconds;
    consider(choice, alone);
    /* A lane that stages more slowly than it ciphers adds nothing. */
    if (!call->pinned && rates->staged_one <= host_lane_rate(rates, call->bytes, lanes))
        return;
    for (unsigned on_device = 1; on_device <= most; on_device++) {
        if (on_device < most)
            consider(choice, device_plan(rates, call, on_device, 0));
        /* Two lanes would be the caller and the driver thread, and no worker to notice busy CPUs.
         */
        for (unsigned all = call->pinned ? 3 : lanes; all <= lanes && all > on_device; all++)
            consider_mixed(choice, rates, call, on_device, all - on_device);
    }
}

static struct choice choose_host(const struct claes_rates *rates, const struct claes_call *call)
{
    size_t most = claes_clamp(call->bytes / CLAES_LEAST_HOST_PIECE, 1, call->threads);
    struct claes_plan plan = host_plan(rates, call, 1);
    while (plan.host_lanes < most) {
        struct claes_plan more = host_plan(rates, call, plan.host_lanes + 1);
        if (more.seconds >= plan.seconds)
            break;
        plan = more;
    }
    struct choice choice = {plan.seconds, plan.seconds, plan.host_lanes, plan};
    while (plan.host_lanes > 1 && plan.seconds <= choice.least_seconds * tolerance) {
        plan = host_plan(rates, call, plan.host_lanes - 1);
        consider(&choice, plan);
    }
    return choice;
}

/* `choice` comes in as the host's. */
static struct claes_plan choose(struct choice choice, const struct claes_rates *rates,
                                struct claes_call call, bool pinned)
{
    call.pinned = pinned;
    if (call.route == CLAES_ROUTE_HOST || rates->kernel <= 0)
        return choice.plan;
    if (call.route == CLAES_ROUTE_DEVICE)
        return device_plan(rates, &call, most_device_lanes(&call), 0);
    if (call.bytes < CLAES_LEAST_BATCH ||
        choice.least_seconds * tolerance < fmin(rates->latency, rates->direct_latency))
        return choice.plan;
    consider_device(&choice, rates, &call);
    if (choice.plan.device_lanes > 0) /* Again, now that the least time is known. */
        consider_device(&choice, rates, &call);
    return choice.plan;
}

struct claes_plan claes_plan(const struct claes_rates *rates, const struct claes_call *call)
{
    return choose(choose_host(rates, call), rates, *call, call->pinned);
}

struct claes_plans claes_plans(const struct claes_rates *rates, const struct claes_call *call)
{
    struct choice host = choose_host(rates, call);
    return (struct claes_plans){.host = host.plan,
                                .ordinary = choose(host, rates, *call, false),
                                .pinned = choose(host, rates, *call, true)};
}

bool claes_plan_readahead(const struct claes_rates *rates)
{
    /* Reading ahead is one staged lane. It holds slots and makes keystream that may go unused, so a
     * narrow gain is not worth it. */
    return rates->kernel > 0 && rates->staged_one > 1.5 * rates->host_cached;
}

struct claes_rates claes_nominal_rates(const struct claes_routine *routine, unsigned threads,
                                       bool with_device)
{
    double from_memory = fmin(routine->nominal_rate, 5e9);
    return (struct claes_rates){
        .threads = threads,
        .host_cached = routine->nominal_rate,
        .host_shared = routine->nominal_rate,
        .host_cached_all = routine->nominal_rate * threads,
        .host_one = from_memory,
        .host_all = from_memory * threads,
        .kernel = with_device ? 200e9 : 0,
        .write = 24e9,
        .read = 24e9,
        .duplex = 20e9,
        .latency = 30e-6,
        .staged_one = 3.5e9,
        .staged_all = 2e9 * fmin(threads, CLAES_MAX_DEVICE_LANES),
        .staged_cached_all = 2e9 * fmin(threads, CLAES_MAX_DEVICE_LANES),
        .direct_latency = 60e-6,
    };
}
