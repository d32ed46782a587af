/* The decision about an update, case by case. */
#include "engine_core/schedule/route.h"
#include "engine_core/schedule/free_cores.h"
#include "test/support/support.h"

#include <math.h>

enum who { CALLER, WORKERS, DEVICE, BOTH };

/* What a decision asks for beside its plans. */
enum { SEEKS = 1, KEEPS = 2, COUNTS = 4, STARTS = 8, STARTS_IF_PINNED = 16 };
enum { PINS = SEEKS | KEEPS, WAITS = SEEKS | COUNTS | STARTS_IF_PINNED };

static const struct claes_routine fast = {.nominal_rate = 12e9}, slow = {.nominal_rate = 0.2e9};

static const struct row {
    const char *name;
    struct {
        const struct claes_routine *host;
        size_t bytes;
        unsigned threads;
        enum claes_route route;
        enum claes_standing device;
        bool start_pays;
    } given;
    struct {
        enum who ordinary, pinned;
        unsigned asks;
    } want;
} rows[] = {
    {"too small for any help",
     {&fast, 128 * KIB, 8, CLAES_ROUTE_AUTO, CLAES_AVAILABLE, true},
     {CALLER, CALLER, 0}},
    {"the host's alone, so it pays nothing for pins",
     {&fast, 2 * MIB, 8, CLAES_ROUTE_AUTO, CLAES_AVAILABLE, true},
     {WORKERS, WORKERS, 0}},
    {"large, with free cores",
     {&fast, 1024 * MIB, 8, CLAES_ROUTE_AUTO, CLAES_AVAILABLE, true},
     {WORKERS, BOTH, PINS}},
    {"large, with busy cores",
     {&fast, 256 * MIB, 1, CLAES_ROUTE_AUTO, CLAES_AVAILABLE, true},
     {CALLER, DEVICE, PINS}},
    {"a slow host stages",
     {&slow, 256 * MIB, 8, CLAES_ROUTE_AUTO, CLAES_AVAILABLE, true},
     {DEVICE, DEVICE, PINS}},
    {"no device, or a paused one",
     {&slow, 256 * MIB, 8, CLAES_ROUTE_AUTO, CLAES_UNAVAILABLE, true},
     {WORKERS, WORKERS, 0}},
    {"a short program watches no buffer",
     {&fast, 256 * MIB, 1, CLAES_ROUTE_AUTO, CLAES_UNREADY, false},
     {CALLER, CALLER, WAITS}},
    {"a long one starts the device for buffers that come back",
     {&fast, 256 * MIB, 1, CLAES_ROUTE_AUTO, CLAES_UNREADY, true},
     {CALLER, CALLER, WAITS | KEEPS}},
    {"a slow host starts it for any buffer",
     {&slow, 256 * MIB, 8, CLAES_ROUTE_AUTO, CLAES_UNREADY, false},
     {WORKERS, WORKERS, WAITS | STARTS}},
    {"work that no device would get starts none",
     {&fast, 2 * MIB, 8, CLAES_ROUTE_AUTO, CLAES_UNREADY, true},
     {WORKERS, WORKERS, 0}},
    {"route = host",
     {&slow, 256 * MIB, 8, CLAES_ROUTE_HOST, CLAES_AVAILABLE, true},
     {WORKERS, WORKERS, 0}},
    {"route = device, however small",
     {&fast, 16, 8, CLAES_ROUTE_DEVICE, CLAES_AVAILABLE, false},
     {DEVICE, DEVICE, PINS}},
    {"route = device, after a failure",
     {&fast, 256 * MIB, 8, CLAES_ROUTE_DEVICE, CLAES_UNAVAILABLE, false},
     {WORKERS, WORKERS, 0}},
};

static enum who who_runs(struct claes_plan plan)
{
    if (plan.device_lanes > 0)
        return plan.host_lanes > 0 ? BOTH : DEVICE;
    return plan.host_lanes > 1 ? WORKERS : CALLER;
}

/* No core is free. An update that asks for workers leaves the device a tenth, and one worker in
 * five fails to notice. Gives the device's share of the first `updates`. */
static double share_on_busy_cores(const struct claes_rates *rates, struct test_random *random,
                                  int updates)
{
    struct claes_free_cores cores = {0};
    struct claes_trials trials = {0};
    double now = 100, share = 0;
    for (int update = 0; update < updates; update++) {
        claes_free_cores_probe(&cores, now);
        struct claes_facts facts = {.call = {.bytes = 256 * MIB,
                                             .threads = claes_free_cores(&cores, 15) + 1,
                                             .apart = claes_trial_paused(&trials.sharing, now),
                                             .chunk_size = CLAES_SIZE_AUTO},
                                    .rates = *rates,
                                    .device = CLAES_AVAILABLE};
        struct claes_plan plan = claes_decide(&facts).pinned.plan;
        for (unsigned worker = 1; worker < plan.host_lanes; worker++) {
            if (test_random_below(random, 5) > 0)
                claes_free_cores_crowded(&cores, plan.host_lanes - 1, now + 3e-3);
        }
        double seconds = plan.host_lanes > 0 ? 25e-3 : 12e-3;
        claes_review(&trials, &facts,
                     &(struct claes_outcome){plan, plan.device_lanes > 0, now, seconds, 0});
        claes_free_cores_ran(&cores, seconds, now += seconds);
        share += plan.host_lanes > 0 ? 0.1 * plan.device_lanes : 1;
    }
    return share / updates;
}

static void busy_cores_leave_it_to_the_device(void)
{
    struct test_random random = {21};
    for (int round = 0; round < 300; round++) {
        struct claes_rates rates = claes_nominal_rates(&fast, 16, true);
        rates.write = rates.read = (double)(26 + test_random_below(&random, 25)) * 1e9;
        rates.duplex = 0.85 * rates.write;
        rates.host_one = (double)(3 + test_random_below(&random, 8)) * 1e9;
        rates.host_all = (double)(35 + test_random_below(&random, 21)) * 1e9;
        double share = share_on_busy_cores(&rates, &random, round % 3 == 0 ? 1000 : 100);
        test_note("%.2f with a bus of %g, one core of %g and all of %g", share, rates.write,
                  rates.host_one, rates.host_all);
        CHECK(share >= 0.9);
    }
}

/* Sixteen cores are rated at 52 GB/s, and the planner has them share 256 MiB with the device. */
static struct claes_facts facts_for_sharing(void)
{
    struct claes_facts facts = {
        .call = {.bytes = 256 * MIB, .threads = 16, .chunk_size = CLAES_SIZE_AUTO},
        .rates = claes_nominal_rates(&fast, 16, true),
        .device = CLAES_AVAILABLE};
    facts.rates.write = facts.rates.read = 50e9;
    facts.rates.duplex = 42e9;
    facts.rates.host_all = 52e9;
    return facts;
}

/* With a second or two between updates, a pin that went unused for a pause would be released. */
static void pins_stay_while_calls_are_apart(void)
{
    struct claes_facts facts = facts_for_sharing();
    facts.call.apart = true;
    struct claes_decision got = claes_decide(&facts);
    CHECK(who_runs(got.pinned.plan) == WORKERS && !got.seeks_pins && got.keeps_pins);
}

/* Apart, an update takes 5 ms. Shared, it takes 4.8 once its pins are found. The first also makes
 * slots, and the third makes the pins. Gives the time that 200 updates spend apart. */
static double seconds_apart(double check_seconds)
{
    struct claes_facts facts = facts_for_sharing();
    struct claes_trials trials = {0};
    double now = 100, apart_seconds = 0;
    for (int update = 0; update < 200; update++) {
        facts.call.apart = claes_trial_paused(&trials.sharing, now);
        double seconds = update == 0 ? 40e-3 : facts.call.apart ? 5e-3 : 4.8e-3;
        double seeking = update == 2 ? 0.2 : facts.call.apart ? 0 : check_seconds;
        claes_review(
            &trials, &facts,
            &(struct claes_outcome){claes_decide(&facts).pinned.plan, true, now, seconds, seeking});
        apart_seconds += facts.call.apart ? seconds : 0;
        now += seconds;
    }
    return apart_seconds;
}

static void sharing_pays_for_checks_but_not_for_its_start(void)
{
    double trial = seconds_apart(0.1e-3);
    CHECK(trial > 0.08 && trial < 0.1); /* 40 ms of warming, and 50 of timing. */
    CHECK(seconds_apart(0.4e-3) > 0.5);
}

/* A last-level cache may hold the input, though only `warming` updates after the device has read
 * it. Small updates come between, which take twice as long as predicted. */
static void sharing_must_prove_itself(int warming, double least)
{
    static const struct {
        double apart, shared; /* GB/s. */
    } phases[] = {{75, 57}, {52, 60}, {116, 57}, {30, 57}, {58, 57}, {63, 57}};
    struct claes_facts facts = facts_for_sharing();
    struct claes_trials trials = {0};
    double now = 100;
    for (size_t i = 0; i < COUNT(phases); i++) {
        double bytes = 0, seconds = 0;
        int cold = warming;
        for (unsigned update = 0; seconds < 100; update++) {
            facts.call.bytes = update % 2 == 0 ? 256 * MIB : 24 * MIB;
            facts.call.apart = claes_trial_paused(&trials.sharing, now);
            struct claes_outcome outcome = {claes_decide(&facts).pinned.plan, true, now, 0, 0};
            bool shared = claes_plan_shares(outcome.plan);
            CHECK(shared == (update % 2 == 0 && !facts.call.apart));
            outcome.seconds = 2 * outcome.plan.seconds;
            if (update % 2 == 0) {
                double apart = cold > 0 ? fmin(phases[i].apart, 52) : phases[i].apart;
                outcome.seconds =
                    (double)facts.call.bytes / (shared ? phases[i].shared : apart) / 1e9;
                bytes += (double)facts.call.bytes;
                seconds += outcome.seconds;
                cold = shared ? warming : cold - 1;
            }
            claes_review(&trials, &facts, &outcome);
            now += outcome.seconds;
        }
        test_note("phase %zu: %g GB/s", i, bytes / seconds / 1e9);
        CHECK(bytes / seconds / 1e9 >= least * fmax(phases[i].apart, phases[i].shared));
    }
}

int main(void)
{
    sharing_must_prove_itself(1, 0.97);
    sharing_must_prove_itself(8, 0.96);
    pins_stay_while_calls_are_apart();
    sharing_pays_for_checks_but_not_for_its_start();
    busy_cores_leave_it_to_the_device();
    for (const struct row *row = rows; row < rows + COUNT(rows); row++) {
        struct claes_decision got = claes_decide(
            &(struct claes_facts){.call = {.bytes = row->given.bytes,
                                           .keystream_only = true,
                                           .route = row->given.route,
                                           .threads = row->given.threads,
                                           .chunk_size = CLAES_SIZE_AUTO},
                                  .rates = claes_nominal_rates(row->given.host, 8, true),
                                  .device = row->given.device,
                                  .start_pays = row->given.start_pays});
        test_note("%s", row->name);
        CHECK_EQUAL(who_runs(got.ordinary.plan), row->want.ordinary);
        CHECK_EQUAL(who_runs(got.pinned.plan), row->want.pinned);
        CHECK_EQUAL(got.seeks_pins * SEEKS + got.keeps_pins * KEEPS + got.counts * COUNTS +
                        got.ordinary.starts_device * STARTS +
                        got.pinned.starts_device * STARTS_IF_PINNED,
                    row->want.asks);
    }
    return 0;
}
