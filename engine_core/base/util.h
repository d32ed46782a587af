/* Small helpers for sizes, time, threads and pages. */
#ifndef CLAES_UTIL_H
#define CLAES_UTIL_H

#include "engine_core/base/clock.h"
#include "engine_core/base/status.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLAES_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t claes_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* `most` wins where the bounds cross. */
static inline size_t claes_clamp(size_t value, size_t least, size_t most)
{
    return claes_min(value < least ? least : value, most);
}

/* These ignore letter case, whatever the locale: in Turkish, "DEVICE" does not fold to "device". */
bool claes_begins_with(const char *text, const char *prefix);
bool claes_same_word(const char *text, const char *word);

/* Blocks every signal that is not raised by the thread's own instructions. */
void claes_block_signals(sigset_t *before);

/* Starts a thread with signals blocked in that way. */
CLAES_CHECKED bool claes_start_thread(pthread_t *thread, void *(*body)(void *), void *argument);

/* Names the calling thread and lets it use all of the process's CPUs, whatever its starter's. */
void claes_adopt_thread(const char *name);

/* A private, zeroed mapping on huge pages where the system gives them, or NULL. */
uint8_t *claes_map(size_t bytes);

/* Bytes for measurements, with no pattern that a table or a cache could gain from. A range is
 * continued by adding its length, a multiple of 8, to `seed`. */
void claes_fill(uint8_t *data, size_t bytes, uint64_t seed);

/* The CPUs that this process may use, by its affinity and its cgroup's quota. */
unsigned claes_usable_cpus(void);

#endif
