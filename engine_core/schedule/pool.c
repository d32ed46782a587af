#include "engine_core/schedule/pool.h"

#include "engine_core/base/util.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The fields of claes_board.state. */
enum { RUNNING = 1, RUNNING_MASK = 0xfff, OFFERED = 0x1000, OFFERED_MASK = 0xfff000 };
enum { CALLER_ASLEEP = 0x1000000 };

/* Each thread wakes a few others, so that no one thread pays for them all. */
enum { FAN_OUT = 4 };

/* A worker that finds no lane this often in a row is one too many, and only slows the others. */
enum { MOST_MISSES = 4 };

/* About what a sleep and a wake-up cost together. */
static const double spin_seconds = 100e-6;

/* False if the sleep ran its full length, after which an idle worker retires. */
static bool sleep_on(atomic_uint *word, unsigned expected)
{
    const struct timespec length = {.tv_sec = 3};
    return syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &length, NULL, 0) == 0 ||
           errno != ETIMEDOUT;
}

static void wake(atomic_uint *word, unsigned count)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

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

static void hire(struct claes_pool *pool)
{
    size_t wanted = claes_min(atomic_load(&pool->demand), atomic_load(&pool->threads) - 1);
    if (atomic_load(&pool->hired) >= wanted || pthread_mutex_trylock(&pool->hiring) != 0)
        return;
    if (atomic_load(&pool->hired) < wanted && !atomic_load(&pool->stopping)) {
        struct claes_worker *worker = pool->workers;
        while (worker->pool != NULL && !worker->retired)
            worker++;
        if (worker->pool != NULL)
            pthread_join(worker->thread, NULL);
        *worker = (struct claes_worker){.pool = pool};
        if (claes_start_thread(&worker->thread, work, worker))
            atomic_fetch_add(&pool->hired, 1);
        else
            worker->pool = NULL;
    }
    pthread_mutex_unlock(&pool->hiring);
}

static void retire(struct claes_worker *worker)
{
    struct claes_pool *pool = worker->pool;
    pthread_mutex_lock(&pool->hiring);
    worker->retired = true;
    atomic_fetch_sub(&pool->awake, 1);
    atomic_fetch_sub(&pool->hired, 1);
    pthread_mutex_unlock(&pool->hiring);
}

/* Gets more workers on their way to the board's lanes. Those who come do the same. */
static void summon(struct claes_pool *pool, struct claes_board *board)
{
    /* Both counts fall as lanes are taken. Read in this order they show no false shortage. */
    unsigned awake = atomic_load(&pool->awake);
    unsigned offered = (atomic_load(&board->state) & OFFERED_MASK) / OFFERED;
    if (offered <= awake)
        return;
    unsigned asleep = atomic_load(&pool->asleep);
    if (asleep > 0)
        wake(&pool->postings, (unsigned)claes_min(offered - awake, FAN_OUT));
    if (awake + asleep < offered)
        hire(pool);
}

/* Runs one lane from `board`, if it offers any. */
static bool serve(struct claes_pool *pool, struct claes_board *board)
{
    unsigned state = atomic_load(&board->state);
    do {
        if ((state & OFFERED_MASK) == 0)
            return false;
    } while (!atomic_compare_exchange_weak(&board->state, &state, state - OFFERED + RUNNING));

    unsigned offered = (state & OFFERED_MASK) / OFFERED;
    atomic_fetch_sub(&pool->awake, 1);
    summon(pool, board);
    board->run(board->argument, board->lanes - offered);
    atomic_fetch_add(&pool->awake, 1);
    if (atomic_fetch_sub(&board->state, RUNNING) == (CALLER_ASLEEP | RUNNING))
        wake(&board->state, 1);
    return true;
}

static void *work(void *argument)
{
    struct claes_worker *worker = argument;
    struct claes_pool *pool = worker->pool;
    atomic_fetch_add(&pool->awake, 1);
    claes_adopt_thread("claes-worker");
    /* The hirer's lock must be free, or this worker could not hire the next. */
    pthread_mutex_lock(&pool->hiring);
    pthread_mutex_unlock(&pool->hiring);

    for (unsigned misses = 0;;) {
        unsigned seen = atomic_load(&pool->postings);
        if (atomic_load(&pool->stopping))
            return NULL;
        bool served = false;
        for (size_t i = 0; i < CLAES_COUNT_OF(pool->boards); i++)
            served |= serve(pool, &pool->boards[i]);
        misses = served ? 0 : misses + 1;
        if (served || (misses <= MOST_MISSES && spin_on(&pool->postings, seen)))
            continue;
        misses = 0;
        atomic_fetch_add(&pool->asleep, 1);
        atomic_fetch_sub(&pool->awake, 1);
        bool woken = sleep_on(&pool->postings, seen);
        atomic_fetch_add(&pool->awake, 1);
        atomic_fetch_sub(&pool->asleep, 1);
        if (!woken) {
            retire(worker);
            return NULL;
        }
    }
}

void claes_pool_init(struct claes_pool *pool, unsigned threads)
{
    memset(pool, 0, sizeof *pool);
    atomic_init(&pool->threads, threads);
    pthread_mutex_init(&pool->hiring, NULL);
}

void claes_pool_stop(struct claes_pool *pool)
{
    pthread_mutex_lock(&pool->hiring);
    atomic_store(&pool->stopping, true);
    pthread_mutex_unlock(&pool->hiring);

    atomic_fetch_add(&pool->postings, 1);
    if (atomic_load(&pool->hired) > 0)
        wake(&pool->postings, CLAES_MAX_THREADS);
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

static struct claes_board *take_board(struct claes_pool *pool)
{
    for (size_t i = 0; i < CLAES_COUNT_OF(pool->boards); i++) {
        if (!atomic_exchange(&pool->boards[i].taken, true))
            return &pool->boards[i];
    }
    return NULL;
}

/* Withdraws the lanes still on offer and waits for the others. */
static void close_board(struct claes_board *board)
{
    unsigned state = atomic_fetch_and(&board->state, RUNNING_MASK) & RUNNING_MASK;
    while ((state & RUNNING_MASK) != 0) {
        if (!spin_on(&board->state, state) &&
            atomic_compare_exchange_strong(&board->state, &state, state | CALLER_ASLEEP))
            (void)sleep_on(&board->state, state | CALLER_ASLEEP);
        state = atomic_load(&board->state);
    }
    atomic_store(&board->taken, false);
}

void claes_pool_run(struct claes_pool *pool, unsigned lanes, claes_lane_fn *run, void *argument)
{
    atomic_fetch_add(&pool->callers, 1);
    struct claes_board *board = lanes > 1 ? take_board(pool) : NULL;
    if (board != NULL) {
        board->lanes = lanes;
        board->run = run;
        board->argument = argument;
        atomic_fetch_add(&pool->demand, lanes - 1);
        atomic_store(&board->state, (lanes - 1) * OFFERED);
        atomic_fetch_add(&pool->postings, 1);
        summon(pool, board);
    }
    run(argument, 0);
    if (board != NULL) {
        close_board(board);
        atomic_fetch_sub(&pool->demand, lanes - 1);
    }
    atomic_store_explicit(&pool->used_until, claes_now(), memory_order_relaxed);
    atomic_fetch_sub(&pool->callers, 1);
}
