#include "engine_core/schedule/route.h"

#include <math.h>

static bool either_shares(struct claes_plans plans)
{
    return claes_plan_shares(plans.ordinary) || claes_plan_shares(plans.pinned);
}

struct claes_decision claes_decide(const struct claes_facts *facts)
{
    struct claes_call call = facts->call;
    if (facts->device == CLAES_UNAVAILABLE)
        call.route = CLAES_ROUTE_HOST;
    call.apart = false; /* Pins are kept all the same, or they would go idle during a pause. */
    struct claes_plans plans = claes_plans(&facts->rates, &call);
    bool by_staging = plans.ordinary.device_lanes > 0;
    bool by_pins = plans.pinned.device_lanes > 0;

    if (facts->device == CLAES_UNREADY)
        return (struct claes_decision){
            .seeks_pins = by_pins,
            .keeps_pins = by_pins && facts->start_pays,
            .counts = by_staging || by_pins,
            .ordinary = {.plan = plans.host, .starts_device = by_staging},
            .pinned = {.plan = plans.host, .starts_device = by_pins},
        };
    if (facts->call.apart && either_shares(plans))
        plans = claes_plans(&facts->rates, &facts->call);
    return (struct claes_decision){.seeks_pins = plans.pinned.device_lanes > 0,
                                   .keeps_pins = by_pins,
                                   .ordinary = {.plan = plans.ordinary},
                                   .pinned = {.plan = plans.pinned}};
}

/* With more than one host lane there are workers, whose waits for a CPU are not the device's. */
static void review_device(struct claes_trial *trial, const struct claes_facts *facts,
                          const struct claes_outcome *outcome)
{
    /* The host may be far slower, and so is seldom tried. */
    static const struct claes_terms terms = {.margin = 1.3};
    bool on_device = outcome->plan.device_lanes > 0;
    if (outcome->plan.host_lanes > 1 || !(on_device || claes_trial_paused(trial, outcome->began)))
        return;
    struct claes_call alone = {.bytes = facts->call.bytes, .route = CLAES_ROUTE_HOST, .threads = 1};
    double on_host = claes_plan(&facts->rates, &alone).seconds;
    double now = outcome->began + outcome->seconds;
    if (on_device)
        claes_trial_add(trial, terms, outcome->seconds, on_host, now);
    else
        claes_trial_add_rival(trial, terms, outcome->seconds, on_host, now);
}

/* Sharing can at most halve the time, so its rival is cheap to try and needs no margin. A large
 * cache takes several updates to hold what the device has been reading. */
static void review_sharing(struct claes_trial *trial, const struct claes_facts *facts,
                           const struct claes_outcome *outcome)
{
    static const struct claes_terms terms = {.warming_seconds = 40e-3};
    /* For 1 GiB. To make a pin takes far longer, which later updates repay. */
    static const double longest_check = 0.5e-3;
    double now = outcome->began + outcome->seconds;
    double seconds = outcome->seconds + fmin(outcome->seeking_seconds, longest_check);
    struct claes_call other = facts->call;
    other.apart = !other.apart;
    other.pinned = outcome->pinned;
    if (claes_plan_shares(outcome->plan))
        claes_trial_add(trial, terms, seconds, claes_plan(&facts->rates, &other).seconds, now);
    else if (facts->call.apart && facts->device == CLAES_AVAILABLE &&
             either_shares(claes_plans(&facts->rates, &other)))
        claes_trial_add_rival(trial, terms, seconds, outcome->plan.seconds, now);
}

void claes_review(struct claes_trials *trials, const struct claes_facts *facts,
                  const struct claes_outcome *outcome)
{
    if (facts->call.route != CLAES_ROUTE_AUTO)
        return;
    review_device(&trials->device, facts, outcome);
    review_sharing(&trials->sharing, facts, outcome);
}
