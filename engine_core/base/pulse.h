/* A long call's sign of life: its progress, as told to the caller, who may stop it in return. */
#ifndef CLAES_PULSE_H
#define CLAES_PULSE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The longest that any of the call's threads waits between two beats. */
#define CLAES_PULSE_SECONDS 0.05

struct claes_pulse {
    bool (*progress)(void *object, uint64_t bytes); /* Optional. False stops the call. */
    void *object;
    pthread_t caller;
    _Atomic uint64_t bytes;
    atomic_bool stopped;
};

/* On the caller's thread. */
static inline void claes_pulse_start(struct claes_pulse *pulse,
                                     bool (*progress)(void *object, uint64_t bytes), void *object)
{
    *pulse = (struct claes_pulse){.progress = progress, .object = object, .caller = pthread_self()};
}

/* Whether the call may go on. Any thread may ask, but only the caller's calls `progress`. */
static inline bool claes_pulse_beat(struct claes_pulse *pulse)
{
    if (pulse->progress != NULL && !pulse->stopped && pthread_equal(pulse->caller, pthread_self()))
        pulse->stopped = !pulse->progress(pulse->object, pulse->bytes);
    return !pulse->stopped;
}

#endif
