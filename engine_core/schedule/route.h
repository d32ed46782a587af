/* The one decision about a large update, as a pure function of the facts, and its review. */
#ifndef CLAES_ROUTE_H
#define CLAES_ROUTE_H

#include "engine_core/schedule/planner.h"
#include "engine_core/schedule/trial.h"

enum claes_standing {
    CLAES_UNAVAILABLE, /* There is no device, or none that this update may use or ask for. */
    CLAES_UNREADY,     /* It has yet to be started or rated, which the background can do. */
    CLAES_AVAILABLE,
};

struct claes_facts {
    struct claes_call call;   /* But for `pinned`, which is known only once pins are held. */
    struct claes_rates rates; /* Until they are measured, those of an ordinary discrete GPU. */
    enum claes_standing device;
    bool start_pays; /* Work that a device might take has cost the host as much as a start. */
};

struct claes_way {
    struct claes_plan plan;
    bool starts_device; /* Afterwards, if a start pays by then. */
};

/* To look for pins costs system calls, and makes pins. So the decision says whether to look, and
 * gives a way for either answer. */
struct claes_decision {
    bool seeks_pins;
    bool keeps_pins; /* On the program's own buffers too. Unsought, those that exist stay. */
    bool counts;     /* The update's time counts towards a start. */
    struct claes_way ordinary, pinned;
};

struct claes_decision claes_decide(const struct claes_facts *facts);

/* While they are paused, the device is unavailable, and calls are apart. */
struct claes_trials {
    struct claes_trial device;  /* Against one host thread. */
    struct claes_trial sharing; /* Against the best plan that does not share. */
};

/* How an update went. */
struct claes_outcome {
    struct claes_plan plan;
    bool pinned;
    double began, seconds;
    double seeking_seconds; /* Before it began. */
};

void claes_review(struct claes_trials *trials, const struct claes_facts *facts,
                  const struct claes_outcome *outcome);

#endif
