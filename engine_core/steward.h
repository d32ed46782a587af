/* The steward is a thread that does an engine's slow device chores, one at a time: start-up,
 * building, calibration and pinning. It lives only while there are chores. */
#ifndef CLAES_STEWARD_H
#define CLAES_STEWARD_H

#include "engine_core/modes/cipher.h"

#include <pthread.h>

/* Chores are bits in a mask, and are done lowest first. */
enum {
    CLAES_CHORE_TEST = 0,                                      /* + the algorithm's id */
    CLAES_CHORE_MEASURE = CLAES_CHORE_TEST + CLAES_ALGORITHMS, /* + the cipher's id */
    CLAES_CHORE_RATE = CLAES_CHORE_MEASURE + CLAES_CIPHERS,    /* + the cipher's id */
    CLAES_CHORE_PIN = CLAES_CHORE_RATE + CLAES_CIPHERS,
};

typedef uint64_t claes_chores;
_Static_assert(CLAES_CHORE_PIN < 64, "the chores must fit their mask");

static inline claes_chores claes_chore(unsigned first, unsigned id)
{
    return (claes_chores)1 << (first + id);
}

struct claes_steward {
    pthread_mutex_t lock;
    pthread_cond_t done;
    claes_chores waiting, current;
    pthread_t thread;
    bool working, joinable;
    bool stuck; /* A wait for it has timed out. */
};

struct claes_engine;

/* Also makes a forked child's steward usable, by forgetting the parent's. */
void claes_steward_init(struct claes_steward *steward);

/* Neither reports anything: a chore that fails, or takes far too long, drops the device. */
void claes_steward_ask(struct claes_engine *engine, claes_chores chores);
void claes_steward_wait(struct claes_engine *engine, claes_chores chores);

/* With the device dropped, which cuts the chores short, waits for the thread. False if the thread
 * is stuck in the driver, and so may still use the engine. */
bool claes_steward_stop(struct claes_engine *engine);

#endif
