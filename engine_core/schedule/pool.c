#include "engine_core/schedule/pool.h"

#include "engine_core/base/util.h"
#include "engine_core/process/threads.h"

#include <string.h>

/* The fields of claes_offer.state. */
enum { RUNNING = 1, RUNNING_MASK = 0xfff, OFFERED = 0x1000, OFFERED_MASK = 0xfff000 };
enum { CALLER_ASLEEP = 0x1000000 };

/* Each thread wakes a few others, so that no one thread pays for them all. */
enum { FAN_OUT = 4 };

/* A worker that finds no lane this often in a row is one too many, and only slows the others. */
enum { MOST_MISSES = 4 };

/* About what a sleep and a wake-up cost together. */
static const double spin_seconds = 100e-6;

/* A worker that has slept this long ends. */
static const double idle_seconds = 3;

/* Whether `word` changed within the spinning time. */
static bool spin_on(atomic_uint *word, unsigned expected)
{
    double end = claes_now() + spin_seconds;
    do {
        for (int i = 0; i < 16; i++) {
            if (atomic_load(word) != expected)
                return true;
            claes_relax();
        }
    } while (claes_now() < end);
    return false;
}

static void *work(void *argument);

static void add_worker(struct claes_pool *pool)
{
    size_t wanted = claes_min(atomic_load(&pool->demand), atomic_load(&pool->threads) - 1);
    if (atomic_load(&pool->worker_count) >= wanted ||
        pthread_mutex_trylock(&pool->workers_lock) != 0)
        return;
    if (atomic_load(&pool->worker_count) < wanted && !atomic_load(&pool->stopping)) {
        struct claes_worker *worker = pool->workers;
        while (worker->pool != NULL && !worker->ended)
            worker++;
        if (worker->pool != NULL)
            pthread_join(worker->thread, NULL);
        *worker = (struct claes_worker){.pool = pool};
        if (claes_start_thread(&worker->thread, work, worker))
            atomic_fetch_add(&pool->worker_count, 1);
        else
            worker->pool = NULL;
    }
    pthread_mutex_unlock(&pool->workers_lock);
}

static void end_worker(struct claes_worker *worker)
{
    struct claes_pool *pool = worker->pool;
    pthread_mutex_lock(&pool->workers_lock);
    worker->ended = true;
    atomic_fetch_sub(&pool->awake, 1);
    atomic_fetch_sub(&pool->worker_count, 1);
    pthread_mutex_unlock(&pool->workers_lock);
}

/* Gets more workers on their way to the offer's lanes. Those who come do the same. */
static void wake_workers(struct claes_pool *pool, struct claes_offer *offer)
{
    /* Both counts fall as lanes are taken. Read in this order they show no false shortage. */
    unsigned awake = atomic_load(&pool->awake);
    unsigned offered = (atomic_load(&offer->state) & OFFERED_MASK) / OFFERED;
    if (offered <= awake)
        return;
    unsigned asleep = atomic_load(&pool->asleep);
    if (asleep > 0)
        claes_wake(&pool->offer_count, (unsigned)claes_min(offered - awake, FAN_OUT));
    if (awake + asleep < offered)
        add_worker(pool);
}

/* Runs one lane from `offer`, if it offers any. */
static bool serve(struct claes_pool *pool, struct claes_offer *offer)
{
    unsigned state = atomic_load(&offer->state);
    do {
        if ((state & OFFERED_MASK) == 0)
            return false;
    } while (!atomic_compare_exchange_weak(&offer->state, &state, state - OFFERED + RUNNING));

    unsigned offered = (state & OFFERED_MASK) / OFFERED;
    atomic_fetch_sub(&pool->awake, 1);
    wake_workers(pool, offer);
    offer->run(offer->argument, offer->lanes - offered);
    atomic_fetch_add(&pool->awake, 1);
    if (atomic_fetch_sub(&offer->state, RUNNING) == (CALLER_ASLEEP | RUNNING))
        claes_wake(&offer->state, 1);
    return true;
}

static void *work(void *argument)
{
    struct claes_worker *worker = argument;
    struct claes_pool *pool = worker->pool;
    atomic_fetch_add(&pool->awake, 1);
    claes_adopt_thread("claes-worker");
    /* The starter's lock must be free, or this worker could not start the next. */
    pthread_mutex_lock(&pool->workers_lock);
    pthread_mutex_unlock(&pool->workers_lock);

    for (unsigned misses = 0;;) {
        unsigned seen = atomic_load(&pool->offer_count);
        if (atomic_load(&pool->stopping))
            return NULL;
        bool served = false;
        for (size_t i = 0; i < CLAES_COUNT_OF(pool->offers); i++)
            served |= serve(pool, &pool->offers[i]);
        misses = served ? 0 : misses + 1;
        if (served || (misses <= MOST_MISSES && spin_on(&pool->offer_count, seen)))
            continue;
        misses = 0;
        atomic_fetch_add(&pool->asleep, 1);
        atomic_fetch_sub(&pool->awake, 1);
        double asleep_at = claes_now();
        claes_sleep_on(&pool->offer_count, seen, idle_seconds);
        atomic_fetch_add(&pool->awake, 1);
        atomic_fetch_sub(&pool->asleep, 1);
        if (claes_now() - asleep_at >= idle_seconds) {
            end_worker(worker);
            return NULL;
        }
    }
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

    atomic_fetch_add(&pool->offer_count, 1);
    if (atomic_load(&pool->worker_count) > 0)
        claes_wake(&pool->offer_count, CLAES_MAX_THREADS);
    for (size_t i = 0; i < CLAES_COUNT_OF(pool->workers); i++) {
        if (pool->workers[i].pool != NULL)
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
    unsigned share = claes_pool_threads(pool) / (atomic_load(&pool->callers) + 1);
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
    while ((state & RUNNING_MASK) != 0) {
        if (!spin_on(&offer->state, state) &&
            atomic_compare_exchange_strong(&offer->state, &state, state | CALLER_ASLEEP))
            claes_sleep_on(&offer->state, state | CALLER_ASLEEP, idle_seconds);
        state = atomic_load(&offer->state);
    }
    atomic_store(&offer->taken, false);
}

void claes_pool_run(struct claes_pool *pool, unsigned lanes, claes_lane_fn *run, void *argument)
{
    atomic_fetch_add(&pool->callers, 1);
    struct claes_offer *offer = lanes > 1 ? take_offer(pool) : NULL;
    if (offer != NULL) {
        offer->lanes = lanes;
        offer->run = run;
        offer->argument = argument;
        atomic_fetch_add(&pool->demand, lanes - 1);
        atomic_store(&offer->state, (lanes - 1) * OFFERED);
        atomic_fetch_add(&pool->offer_count, 1);
        wake_workers(pool, offer);
    }
    run(argument, 0);
    if (offer != NULL) {
        withdraw(offer);
        atomic_fetch_sub(&pool->demand, lanes - 1);
    }
    atomic_store_explicit(&pool->used_until, claes_now(), memory_order_relaxed);
    atomic_fetch_sub(&pool->callers, 1);
}
