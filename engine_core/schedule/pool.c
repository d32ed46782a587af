#include "engine_core/schedule/pool.h"

#include "engine_core/base/util.h"
#include "engine_core/process/limits.h"
#include "engine_core/process/threads.h"

#include <math.h>
#include <string.h>

/* The fields of claes_offer.state. */
enum { RUNNING = 1, RUNNING_MASK = 0xfff, OFFERED = 0x1000, OFFERED_MASK = 0xfff000 };
enum { CALLER_ASLEEP = 0x1000000 };

/* Of claes_worker.state. */
enum { NO_THREAD, AWAKE, ASLEEP, ENDED };

/* Each thread wakes a few others, so that no one thread pays for them all. */
enum { FAN_OUT = 4 };

/* A worker that finds no lane this often in a row is one too many, and only slows the others. */
enum { MOST_MISSES = 4 };

/* About what a sleep and a wake-up cost together. */
static const double spin_seconds = 100e-6;

/* A worker that has slept this long ends. */
static const double idle_seconds = 3;

/* A worker that has its starter's low priority ends after this, for another to start in its place.
 */
static const double demoted_seconds = 0.1;

/* A wait for a CPU that is this long is no wake-up's cost, but another thread's time slice. */
static const double crowded_seconds = 0.7e-3;

/* Whether `word` changed within `seconds`. */
static bool spin_on(atomic_uint *word, unsigned expected, double seconds)
{
    double end = claes_now() + seconds;
    do {
        for (int i = 0; i < 16; i++) {
            if (atomic_load(word) != expected)
                return true;
            claes_relax();
        }
    } while (claes_now() < end);
    return false;
}

static unsigned usable_workers(struct claes_pool *pool)
{
    unsigned most = claes_pool_threads(pool) - 1;
    return pool->reserved ? most : claes_free_cores(&pool->free_cores, most);
}

static void *work(void *argument);

/* `starter` is NULL for a caller. */
static void start_worker(struct claes_pool *pool, struct claes_worker *worker,
                         const struct claes_worker *starter)
{
    if (pthread_mutex_trylock(&pool->workers_lock) != 0)
        return;
    if (worker->state == ENDED && pthread_tryjoin_np(worker->thread, NULL) == 0)
        worker->state = NO_THREAD;
    if (worker->state == NO_THREAD && !pool->stopping) {
        worker->pool = pool;
        worker->end = starter != NULL ? starter->end : INFINITY;
        worker->state = AWAKE;
        pool->looking++;
        if (!claes_start_thread(&worker->thread, work, worker)) {
            worker->state = NO_THREAD;
            pool->looking--;
        }
        worker->woken_at = claes_now();
    }
    pthread_mutex_unlock(&pool->workers_lock);
}

static bool wake(struct claes_worker *worker)
{
    unsigned asleep = ASLEEP;
    worker->woken_at = claes_now();
    if (!atomic_compare_exchange_strong(&worker->state, &asleep, AWAKE))
        return false;
    worker->pool->looking++;
    claes_wake(&worker->state, 1);
    return true;
}

/* Gets more workers on their way to the offer's lanes. Those who come do the same. */
static void wake_workers(struct claes_pool *pool, struct claes_offer *offer,
                         const struct claes_worker *waker)
{
    bool may_start = true;
    /* Both counts fall as lanes are taken. Read in this order they show no false shortage. */
    int looking = (int)pool->looking;
    int wanted = (int)((offer->state & OFFERED_MASK) / OFFERED) - looking;
    if (wanted <= 0)
        return;
    wanted = wanted < FAN_OUT ? wanted : FAN_OUT;
    size_t usable = claes_min(usable_workers(pool), pool->demand);
    for (size_t i = 0; i < usable && wanted > 0; i++) {
        unsigned state = pool->workers[i].state;
        if (state == ASLEEP) {
            wanted -= wake(&pool->workers[i]);
        } else if (state != AWAKE && may_start) {
            start_worker(pool, &pool->workers[i], waker);
            may_start = false;
            wanted--;
        }
    }
}

/* Runs one lane from `offer`, if it offers any. */
static bool serve(struct claes_worker *worker, struct claes_offer *offer)
{
    struct claes_pool *pool = worker->pool;
    unsigned state = atomic_load(&offer->state);
    do {
        if ((state & OFFERED_MASK) == 0)
            return false;
    } while (!atomic_compare_exchange_weak(&offer->state, &state, state - OFFERED + RUNNING));

    unsigned offered = (state & OFFERED_MASK) / OFFERED;
    pool->looking--;
    wake_workers(pool, offer, worker);
    offer->run(offer->argument, offer->lanes - offered);
    pool->looking++;
    if (atomic_fetch_sub(&offer->state, RUNNING) == (CALLER_ASLEEP | RUNNING))
        claes_wake(&offer->state, 1);
    return true;
}

/* For a worker that has lacked its CPU `since` then. Others that fell asleep meanwhile had theirs.
 */
static void report_crowding(struct claes_pool *pool, double since)
{
    if (pool->reserved) /* The measurement and the callers crowd each other, and not for long. */
        return;
    unsigned most = claes_pool_threads(pool) - 1;
    unsigned awake = 0;
    for (size_t i = 0; i < most; i++)
        awake += pool->workers[i].state == AWAKE || pool->workers[i].slept_at > since;
    claes_free_cores_crowded(&pool->free_cores, awake, claes_now());
}

/* Whether other threads have had a good part of this one's CPU since `*before`, which moves on. */
static bool was_preempted(struct claes_thread_usage *before)
{
    if (claes_now() - before->at < crowded_seconds)
        return false;
    struct claes_thread_usage now = claes_thread_usage();
    double elapsed = now.at - before->at;
    double lost = elapsed - (now.cpu_seconds - before->cpu_seconds);
    bool preempted = lost > crowded_seconds && lost > elapsed / 4 &&
                     now.preemptions != before->preemptions && now.sleeps == before->sleeps;
    *before = now;
    return preempted;
}

/* Serves offers for as long as they keep coming and its CPU is free. Returns the count of offers
 * that it has seen. */
static unsigned serve_while_needed(struct claes_worker *worker)
{
    struct claes_pool *pool = worker->pool;
    struct claes_thread_usage usage = claes_thread_usage();
    bool crowded = usage.at - worker->woken_at > crowded_seconds;
    if (crowded)
        report_crowding(pool, worker->woken_at);
    for (unsigned misses = 0;;) {
        unsigned seen = pool->offer_count;
        double since = usage.at;
        bool served = false;
        for (size_t i = 0; i < CLAES_COUNT_OF(pool->offers); i++)
            served |= serve(worker, &pool->offers[i]);
        misses = served ? 0 : misses + 1;
        if (was_preempted(&usage) && !crowded) {
            crowded = true;
            report_crowding(pool, since);
        }
        if (crowded || usage.at > worker->end ||
            (size_t)(worker - pool->workers) >= usable_workers(pool))
            return pool->offer_count;
        bool spins = pool->in_a_row != 0 && misses <= MOST_MISSES;
        if (!served && !(spins && spin_on(&pool->offer_count, seen, spin_seconds)))
            return seen;
    }
}

/* False if nobody woke it in time. */
static bool sleep_until_woken(struct claes_worker *worker, unsigned seen, double end)
{
    struct claes_pool *pool = worker->pool;
    worker->slept_at = claes_now();
    pool->looking--;
    worker->state = ASLEEP;
    if (pool->offer_count != seen && claes_now() < end)
        (void)wake(worker);
    for (double left; worker->state == ASLEEP && !pool->stopping && (left = end - claes_now()) > 0;)
        claes_sleep_on(&worker->state, ASLEEP, left);
    if (worker->state == AWAKE)
        return !pool->stopping;

    unsigned asleep = ASLEEP;
    pthread_mutex_lock(&pool->workers_lock);
    bool ended = atomic_compare_exchange_strong(&worker->state, &asleep, ENDED);
    pthread_mutex_unlock(&pool->workers_lock);
    return !ended;
}

static void *work(void *argument)
{
    struct claes_worker *worker = argument;
    struct claes_pool *pool = worker->pool;
    double began = claes_now();
    bool demoted = !claes_adopt_thread("claes-worker");
    claes_wake_without_preempting();
    /* The starter's lock must be free, or this worker could not start the next. */
    pthread_mutex_lock(&pool->workers_lock);
    worker->woken_at = worker->woken_at + (claes_now() - began);
    pthread_mutex_unlock(&pool->workers_lock);

    worker->end = demoted ? fmin(worker->end, began + demoted_seconds) : INFINITY;
    unsigned seen;
    do {
        seen = serve_while_needed(worker);
    } while (sleep_until_woken(worker, seen, fmin(worker->end, claes_now() + idle_seconds)));
    return NULL;
}

void claes_pool_init(struct claes_pool *pool, unsigned threads)
{
    memset(pool, 0, sizeof *pool);
    atomic_init(&pool->threads, threads);
    pthread_mutex_init(&pool->workers_lock, NULL);
}

void claes_pool_stop(struct claes_pool *pool)
{
    pthread_mutex_lock(&pool->workers_lock);
    atomic_store(&pool->stopping, true);
    pthread_mutex_unlock(&pool->workers_lock);

    for (size_t i = 0; i < CLAES_COUNT_OF(pool->workers); i++) {
        if (pool->workers[i].state == ASLEEP)
            (void)wake(&pool->workers[i]);
    }
    for (size_t i = 0; i < CLAES_COUNT_OF(pool->workers); i++) {
        if (pool->workers[i].state != NO_THREAD)
            pthread_join(pool->workers[i].thread, NULL);
    }
}

unsigned claes_pool_threads(struct claes_pool *pool)
{
    if (atomic_load(&pool->threads) == 0)
        atomic_store(&pool->threads, claes_usable_cpus());
    return atomic_load(&pool->threads);
}

unsigned claes_pool_share(struct claes_pool *pool)
{
    claes_free_cores_probe(&pool->free_cores, claes_now());
    unsigned share = (usable_workers(pool) + 1) / (pool->callers + 1);
    return share == 0 || atomic_load(&pool->reserved) ? 1 : share;
}

bool claes_pool_just_used(struct claes_pool *pool)
{
    return claes_now() - atomic_load(&pool->used_until) < spin_seconds;
}

void claes_pool_reserve(struct claes_pool *pool, bool reserved)
{
    atomic_store(&pool->reserved, reserved);
    double start = claes_now();
    while (reserved && atomic_load(&pool->demand) > 0 && claes_now() - start < 1)
        claes_back_off(start);
}

static struct claes_offer *take_offer(struct claes_pool *pool)
{
    for (size_t i = 0; i < CLAES_COUNT_OF(pool->offers); i++) {
        if (!atomic_exchange(&pool->offers[i].taken, true))
            return &pool->offers[i];
    }
    return NULL;
}

/* Withdraws the lanes still on offer and waits for the others. */
static void withdraw(struct claes_offer *offer)
{
    unsigned state = atomic_fetch_and(&offer->state, RUNNING_MASK) & RUNNING_MASK;
    for (; (state & RUNNING_MASK) != 0; state = offer->state) {
        if (spin_on(&offer->state, state, spin_seconds))
            continue;
        if (atomic_compare_exchange_strong(&offer->state, &state, state | CALLER_ASLEEP))
            claes_sleep_on(&offer->state, state | CALLER_ASLEEP, idle_seconds);
    }
    atomic_store(&offer->taken, false);
}

void claes_pool_run(struct claes_pool *pool, unsigned lanes, claes_lane_fn *run, void *argument)
{
    double began = claes_now();
    bool soon = pool->callers++ > 0 || began - pool->used_until < spin_seconds;
    unsigned in_a_row = (pool->in_a_row << 1 | soon) & 3;
    if (in_a_row != pool->in_a_row)
        pool->in_a_row = in_a_row;

    struct claes_offer *offer = lanes > 1 ? take_offer(pool) : NULL;
    if (offer != NULL) {
        offer->lanes = lanes;
        offer->run = run;
        offer->argument = argument;
        atomic_fetch_add(&pool->demand, lanes - 1);
        atomic_store(&offer->state, (lanes - 1) * OFFERED);
        atomic_fetch_add(&pool->offer_count, 1);
        wake_workers(pool, offer, NULL);
    }
    run(argument, 0);
    if (offer != NULL) {
        withdraw(offer);
        atomic_fetch_sub(&pool->demand, lanes - 1);
    }
    double now = claes_now();
    claes_free_cores_ran(&pool->free_cores, now - began, now);
    atomic_store_explicit(&pool->used_until, now, memory_order_relaxed);
    atomic_fetch_sub(&pool->callers, 1);
}
