/* The planner's model, on made-up machines. */
#include "engine_core/schedule/planner.h"
#include "test/support/support.h"

#include <math.h>

#define GIB (1024 * MIB)

/* A GPU on a fast bus, beside 16 cores with vector AES. */
static const struct claes_rates server = {
    .threads = 16,
    .host_cached = 14e9,
    .host_shared = 10e9,
    .host_cached_all = 100e9,
    .host_one = 8e9,
    .host_all = 64e9,
    .kernel = 500e9,
    .write = 50e9,
    .read = 50e9,
    .duplex = 40e9,
    .latency = 30e-6,
    .staged_one = 4e9,
    .staged_all = 30e9,
    .staged_cached_all = 30e9,
    .direct_latency = 80e-6,
};

static struct claes_rates with_slow_host(struct claes_rates rates)
{
    rates.host_cached = rates.host_shared = rates.host_one = 0.2e9;
    rates.host_cached_all = rates.host_all = 3.2e9;
    return rates;
}

static struct claes_call request_of(size_t bytes, enum claes_route route, bool pinned)
{
    return (struct claes_call){.bytes = bytes,
                               .keystream_only = true,
                               .route = route,
                               .pinned = pinned,
                               .threads = 16,
                               .chunk_size = CLAES_SIZE_AUTO};
}

static struct claes_plan plan_of(struct claes_rates rates, size_t bytes, enum claes_route route,
                                 bool pinned)
{
    struct claes_call request = request_of(bytes, route, pinned);
    return claes_plan(&rates, &request);
}

static bool near(double got, double want, double within)
{
    return fabs(got - want) <= within;
}

/* Andreev, Silkin and Shafran (2012), GOST 28147-89 on a GT 335M and an Arria II. */
static void the_worksheet_gives_the_published_figures(void)
{
    const double mib = (double)MIB;
    struct claes_rat gpu = claes_rat(&(struct claes_rat_input){
        (double)GIB, 8, 2052, 450e6, 72, 1684.1 * mib, 1595.0 * mib, .host_seconds = 24.07});
    CHECK(near(gpu.transfer, 1.25, 0.005) && near(gpu.compute, 8.50, 0.005));
    CHECK(near(gpu.single_buffered, 9.75, 0.005) && near(gpu.double_buffered, 8.50, 0.005));
    CHECK(near(gpu.speedup, 2.83, 0.005));

    struct claes_rat fpga = claes_rat(&(struct claes_rat_input){
        (double)GIB, 8, 98, 125e6, 98, 748 * mib, 748 * mib, .host_seconds = 24.07});
    CHECK(near(fpga.transfer, 2.74, 0.005) && near(fpga.compute, 1.07, 0.005));
    CHECK(near(fpga.single_buffered, 3.81, 0.005) && near(fpga.double_buffered, 2.74, 0.005));
}

static void the_slowest_stage_sets_the_device_time(void)
{
    struct claes_plan by_bus = plan_of(server, GIB, CLAES_ROUTE_DEVICE, true);
    double first = 4.0 * (double)MIB;
    CHECK_EQUAL(by_bus.batch, 16 * MIB);
    CHECK(near(by_bus.seconds,
               80e-6 + 2 * first / 50e9 + first / 500e9 + ((double)GIB - first) / 40e9, 1e-9));

    struct claes_rates weak = server;
    weak.kernel = 2e9;
    CHECK(near(plan_of(weak, GIB, CLAES_ROUTE_DEVICE, true).seconds, (double)GIB / 2e9, 1e-3));
    CHECK(near(plan_of(server, GIB, CLAES_ROUTE_DEVICE, false).seconds, (double)GIB / 30e9, 2e-3));

    /* From ordinary memory CTR uses the bus one way, and ECB both. */
    struct claes_rates narrow = server;
    narrow.write = narrow.read = 6e9;
    narrow.duplex = 3e9;
    struct claes_call request = request_of(GIB, CLAES_ROUTE_DEVICE, false);
    CHECK(near(claes_plan(&narrow, &request).seconds, (double)GIB / 6e9, 3e-3));
    request.keystream_only = false;
    CHECK(near(claes_plan(&narrow, &request).seconds, (double)GIB / 3e9, 3e-3));
}

static void auto_uses_the_device_where_it_pays(void)
{
    struct claes_plan small = plan_of(server, 128 * KIB, CLAES_ROUTE_AUTO, true);
    CHECK(small.host_lanes == 1 && small.device_lanes == 0);
    struct claes_plan medium = plan_of(server, 4 * MIB, CLAES_ROUTE_AUTO, true);
    CHECK(medium.host_lanes > 4 && medium.device_lanes == 0);

    struct claes_plan pinned = plan_of(server, GIB, CLAES_ROUTE_AUTO, true);
    CHECK(pinned.host_lanes >= 10 && pinned.device_lanes == 1 && pinned.device_share > 0.3);
    CHECK(pinned.seconds < plan_of(server, GIB, CLAES_ROUTE_HOST, true).seconds);
    CHECK(pinned.seconds < plan_of(server, GIB, CLAES_ROUTE_DEVICE, true).seconds);

    CHECK(pinned.cpu_seconds < plan_of(server, GIB, CLAES_ROUTE_HOST, true).cpu_seconds);

    /* Staging is slower than the host routine, and saves no CPU time. */
    CHECK_EQUAL(plan_of(server, GIB, CLAES_ROUTE_AUTO, false).device_lanes, 0);

    /* Without free cores the device takes all that it reaches, if that is enough. */
    struct claes_call alone = request_of(16 * MIB, CLAES_ROUTE_AUTO, true);
    alone.threads = 1;
    CHECK(claes_plan(&server, &alone).device_share == 1);
    alone.bytes = 256 * KIB;
    CHECK_EQUAL(claes_plan(&server, &alone).device_lanes, 0);

    CHECK(plan_of(with_slow_host(server), GIB, CLAES_ROUTE_AUTO, false).device_share == 1);
    struct claes_rates cpu_device = server;
    cpu_device.kernel = cpu_device.staged_one = 0.01e9;
    cpu_device.staged_all = cpu_device.staged_cached_all = 0.01e9;
    CHECK_EQUAL(plan_of(cpu_device, 256 * MIB, CLAES_ROUTE_AUTO, true).device_lanes, 0);
}

static void sharing_needs_a_clear_gain(void)
{
    struct claes_call request = request_of(GIB, CLAES_ROUTE_AUTO, true);
    request.threads = 3;
    struct claes_rates rates = server;
    rates.host_one = 4e9;
    CHECK_EQUAL(claes_plan(&rates, &request).host_lanes, 0);

    /* Small batches would let a slow bus add a little, to data in the caches. */
    rates.write = rates.read = rates.duplex = 30e9;
    rates.direct_latency = 30e-6;
    request = request_of(24 * MIB, CLAES_ROUTE_AUTO, true);
    request.chunk_size = 128 * KIB;
    CHECK_EQUAL(claes_plan(&rates, &request).device_lanes, 0);
}

/* One core is far slower on the shared cache than on its own, which is no sign of contention. */
static void all_cores_work_on_the_shared_cache(void)
{
    struct claes_rates rates = server;
    rates.host_shared = 4e9;
    rates.host_cached_all = 56e9;
    struct claes_call request = request_of(16 * MIB, CLAES_ROUTE_AUTO, true);
    request.in_a_row = true;
    CHECK_EQUAL(claes_plan(&rates, &request).host_lanes, 16);
}

static void a_large_cache_keeps_larger_updates_on_the_host(void)
{
    struct claes_rates rates = server;
    rates.host_all = 40e9;
    struct claes_call request = request_of(64 * MIB, CLAES_ROUTE_AUTO, true);
    CHECK_EQUAL(claes_plan(&rates, &request).device_lanes, 1);
    rates.cache_bytes = 100 * MIB;
    CHECK_EQUAL(claes_plan(&rates, &request).device_lanes, 0);
}

static void sleeping_workers_are_woken_for_more(void)
{
    struct claes_call request = request_of(256 * KIB, CLAES_ROUTE_HOST, false);
    CHECK_EQUAL(claes_plan(&server, &request).host_lanes, 1);
    request.in_a_row = true;
    CHECK(claes_plan(&server, &request).host_lanes > 1);
}

static void reading_ahead_follows_the_host(void)
{
    struct claes_rates slow = with_slow_host(server);
    CHECK(claes_plan_readahead(&slow) && !claes_plan_readahead(&server));
    slow.kernel = 0;
    CHECK(!claes_plan_readahead(&slow));
}

/* Anywhere within a factor of 30 either way. */
static double scattered(struct test_random *random, double value)
{
    return value * pow(30, (double)test_random_below(random, 2001) / 1000 - 1);
}

static void every_plan_is_sound(void)
{
    struct test_random random = {7};
    for (int round = 0; round < 20000; round++) {
        struct claes_rates rates = server;
        double *fields[] = {&rates.host_cached,     &rates.host_shared,
                            &rates.host_cached_all, &rates.host_one,
                            &rates.host_all,        &rates.kernel,
                            &rates.write,           &rates.read,
                            &rates.duplex,          &rates.latency,
                            &rates.staged_one,      &rates.staged_all,
                            &rates.direct_latency,  &rates.staged_cached_all};
        for (size_t i = 0; i < COUNT(fields); i++)
            *fields[i] = scattered(&random, *fields[i]);
        rates.threads = (double)(1 + test_random_below(&random, 64));
        size_t blocks = 1 + test_random_below(&random, (size_t)1 << test_random_below(&random, 28));
        struct claes_call request = request_of(16 * blocks, CLAES_ROUTE_HOST, round % 2 == 0);
        request.threads = 1 + (unsigned)test_random_below(&random, (size_t)rates.threads);
        request.chunk_size = round % 3 == 0 ? KIB << test_random_below(&random, 17) : SIZE_MAX;
        test_note("round %d", round);

        struct claes_plan plans[3];
        for (enum claes_route route = 0; route < COUNT(plans); route++) {
            request.route = route;
            struct claes_plan plan = plans[route] = claes_plan(&rates, &request);
            unsigned lanes = plan.host_lanes + plan.device_lanes;
            CHECK(lanes >= 1 && lanes <= request.threads);
            CHECK(isfinite(plan.seconds) && plan.seconds > 0);
            CHECK(plan.device_share >= 0 && plan.device_share <= 1);
            CHECK(plan.device_lanes == 0 || (plan.batch > 0 && plan.batch % 16 == 0));
        }
        CHECK_EQUAL(plans[CLAES_ROUTE_HOST].device_lanes, 0);
        CHECK_EQUAL(plans[CLAES_ROUTE_DEVICE].host_lanes, 0);
        double automatic = plans[CLAES_ROUTE_AUTO].seconds / 1.0201;
        CHECK(automatic <= plans[CLAES_ROUTE_HOST].seconds);
        if (plans[CLAES_ROUTE_HOST].seconds <= plans[CLAES_ROUTE_AUTO].seconds)
            CHECK(plans[CLAES_ROUTE_AUTO].cpu_seconds <= plans[CLAES_ROUTE_HOST].cpu_seconds);
        if (request.bytes >= CLAES_LEAST_AUTO_THRESHOLD)
            CHECK(automatic <= plans[CLAES_ROUTE_DEVICE].seconds);
        else
            CHECK_EQUAL(plans[CLAES_ROUTE_AUTO].device_lanes, 0);
    }
}

int main(void)
{
    the_worksheet_gives_the_published_figures();
    the_slowest_stage_sets_the_device_time();
    auto_uses_the_device_where_it_pays();
    sharing_needs_a_clear_gain();
    all_cores_work_on_the_shared_cache();
    a_large_cache_keeps_larger_updates_on_the_host();
    sleeping_workers_are_woken_for_more();
    reading_ahead_follows_the_host();
    every_plan_is_sound();
    return 0;
}
