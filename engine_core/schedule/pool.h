/* The worker threads of one engine, shared by all callers. Threads start at need and end when long
 * idle, so that they keep no process alive. A call never waits for one to come: a lane that no
 * worker has begun when the caller's own ends is not run. Lanes must therefore pull their work from
 * a common source. Workers that find their CPUs taken report it, and fewer are then used. */
#ifndef CLAES_POOL_H
#define CLAES_POOL_H

#include "engine_core/base/settings.h"
#include "engine_core/schedule/free_cores.h"

#include <pthread.h>
#include <stdatomic.h>

typedef void claes_lane_fn(void *argument, unsigned lane);

/* Where a caller posts its lanes. It belongs to the pool, so workers may look at it at any time. */
struct claes_offer {
    atomic_uint state; /* Lanes on offer, lanes running, and whether the caller sleeps. */
    atomic_bool taken;
    unsigned lanes;
    claes_lane_fn *run;
    void *argument;
    char own_cache_line[96];
};

struct claes_worker {
    struct claes_pool *pool;
    pthread_t thread;
    atomic_uint state; /* It sleeps on this. */
    _Atomic double woken_at, slept_at;
    double end; /* For one with too low a priority, and those that it starts. */
    char own_cache_line[96];
};

struct claes_pool {
    struct claes_offer offers[16];
    atomic_uint offer_count; /* Workers spin on this. */
    atomic_uint looking;     /* Workers that look for a lane, or have been woken to. */
    atomic_uint threads;     /* The limit for one call; 0 until auto is resolved. */
    atomic_uint callers;
    atomic_uint demand; /* Workers that the present callers could use. */
    _Atomic double used_until;
    atomic_uint in_a_row; /* A bit for each of the last two calls that came soon after another. */
    atomic_bool reserved;
    atomic_bool stopping;
    struct claes_free_cores free_cores;
    pthread_mutex_t workers_lock; /* For starting and ending threads. */
    struct claes_worker workers[CLAES_MAX_THREADS - 1];
};

/* Also makes a forked child's pool usable, by forgetting the parent's threads. */
void claes_pool_init(struct claes_pool *pool, unsigned threads);
void claes_pool_stop(struct claes_pool *pool);

unsigned claes_pool_threads(struct claes_pool *pool);

/* The threads that one more call should plan on, so that callers share the free CPUs evenly. */
unsigned claes_pool_share(struct claes_pool *pool);

/* Whether a call ended so lately that its workers, if it had any, are still awake. */
bool claes_pool_just_used(struct claes_pool *pool);

/* While reserved, claes_pool_share gives 1, which leaves the workers to a measurement. Reserving
 * waits a moment for those in use. The measurement gets all workers, whatever CPUs are free. */
void claes_pool_reserve(struct claes_pool *pool, bool reserved);

/* Runs lane 0 here and offers the others to workers. Returns when no lane is running. */
void claes_pool_run(struct claes_pool *pool, unsigned lanes, claes_lane_fn *run, void *argument);

#endif
