/* The planner: pure functions from rates to plans. It is the Reconfigurable Amenability Test (RAT)
 * of Holland, Nagarajan and George, with launch latency, a duplex bus and staging copies added.
 * Rates are bytes a second and times are seconds throughout. */
#ifndef CLAES_PLANNER_H
#define CLAES_PLANNER_H

#include "engine_core/host/host.h"

/* From this size an update is taken to outgrow one core's own cache. */
#define CLAES_SHARED_BYTES (2 * CLAES_MIB)

/* From this size an update is taken to lie in memory, not in the CPU's caches. */
#define CLAES_UNCACHED_BYTES (32 * CLAES_MIB)

/* The smallest transfer under `chunk_size = auto`. */
#define CLAES_LEAST_BATCH (128 * CLAES_KIB)

/* The least that a host lane takes at a time. */
#define CLAES_LEAST_HOST_PIECE (32 * CLAES_KIB)

/* Batches in flight on one device lane. A direct lane keeps an upload and a download going and has
 * the next of each ready. A staged lane works on one batch while the other is away. */
enum { CLAES_DIRECT_DEPTH = 4, CLAES_STAGED_DEPTH = 2 };

/* From this size a direct lane that works alone keeps more in flight, so that no thread spins. */
#define CLAES_PATIENT_BYTES (64 * CLAES_MIB)
enum { CLAES_MOST_DEPTH = 6 };

enum { CLAES_MAX_DEVICE_LANES = 12 };

struct claes_rat_input {
    double bytes;
    double element_bytes;
    double ops_per_element;
    double clock_hz;
    double ops_per_cycle;
    double read_rate;
    double write_rate;
    double host_seconds;
};

struct claes_rat {
    double transfer;
    double compute;
    double single_buffered;
    double double_buffered;
    double speedup; /* Of double buffering over the host. */
};

/* The plain RAT worksheet, for any co-processor. */
struct claes_rat claes_rat(const struct claes_rat_input *input);

/* What this machine does with one cipher in one direction. */
struct claes_rates {
    double threads;           /* How many threads the `_all` rates were measured with. */
    double host_cached;       /* The host routine on one thread, with data in its cache. */
    double host_shared;       /* The same, with data in the cache that the cores share. */
    double host_cached_all;   /* The same, on all threads together. */
    double host_one;          /* The host routine on one thread, with data in memory. */
    double host_all;          /* The same, on all threads together. */
    double cache_bytes;       /* Reused updates below this size stay cached, though it be large. */
    double kernel;            /* The kernel alone. 0 says that there is no device. */
    double write;             /* The bus, to the device. */
    double read;              /* The bus, from the device. */
    double duplex;            /* The bus, per direction with both directions busy. */
    double latency;           /* One tiny batch, there and back. */
    double staged_one;        /* One thread passing ordinary memory through pinned slots. */
    double staged_all;        /* The same, on as many device lanes as there may be. */
    double staged_cached_all; /* The same, with data in the caches. */
    double
        direct_latency; /* What a call on pinned memory costs beyond its transfers and kernels. */
    bool disturbed;     /* Other work competed with the measurement, so it was not stored. */
};

/* What the planner knows of one update. */
struct claes_call {
    size_t bytes;
    bool keystream_only; /* As the mode says. */
    enum claes_route route;
    bool pinned;       /* Input and output are both pinned. */
    unsigned threads;  /* Threads free for this call, the caller included. */
    bool in_a_row;     /* It follows another at once, so the workers need no waking. */
    bool apart;        /* The device and the workers are not to share it. */
    size_t chunk_size; /* The setting, or CLAES_SIZE_AUTO. */
};

/* Each lane is one thread, so the call uses host_lanes + device_lanes threads. */
struct claes_plan {
    unsigned host_lanes;
    unsigned device_lanes;
    size_t batch;        /* The device's largest transfer. */
    double seconds;      /* Predicted. */
    double cpu_seconds;  /* Predicted. */
    double device_share; /* Predicted, from 0 to 1. */
    double lane_rate;    /* Predicted, of one device lane. */
    double lane_latency; /* Predicted: how long a device lane takes over the least of batches. */
};

/* Whether the device works beside workers, and not only beside the caller. */
static inline bool claes_plan_shares(struct claes_plan plan)
{
    return plan.device_lanes > 0 && plan.host_lanes > 1;
}

/* The plan for one update. Under CLAES_ROUTE_AUTO it is, of the plans predicted within 2% of the
 * fastest, the one that costs the least CPU time. Host and device share an update only for a clear
 * gain. Without a device it is such a host plan. */
struct claes_plan claes_plan(const struct claes_rates *rates, const struct claes_call *call);

/* The plans under CLAES_ROUTE_HOST, and under the call's route for either kind of memory. */
struct claes_plans {
    struct claes_plan host, ordinary, pinned;
};
struct claes_plans claes_plans(const struct claes_rates *rates, const struct claes_call *call);

/* Whether keystream made ahead by the device clearly beats the host routine on small updates. */
bool claes_plan_readahead(const struct claes_rates *rates);

/* Rates to plan with before any are measured: `routine`'s nominal one and, if `with_device`, those
 * of an ordinary discrete GPU. */
struct claes_rates claes_nominal_rates(const struct claes_routine *routine, unsigned threads,
                                       bool with_device);

#endif
