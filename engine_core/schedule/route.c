#include "engine_core/schedule/route.h"

struct claes_decision claes_decide(const struct claes_facts *facts)
{
    struct claes_call call = facts->call;
    if (facts->device == CLAES_UNAVAILABLE)
        call.route = CLAES_ROUTE_HOST;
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
    return (struct claes_decision){.seeks_pins = by_pins,
                                   .keeps_pins = by_pins,
                                   .ordinary = {.plan = plans.ordinary},
                                   .pinned = {.plan = plans.pinned}};
}
