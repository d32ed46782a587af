/* How claes's own threads start, and how many CPUs they have. */
#ifndef CLAES_THREADS_H
#define CLAES_THREADS_H

#include "engine_core/base/status.h"

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread that blocks every signal but those which its own instructions raise. */
CLAES_CHECKED bool claes_start_thread(pthread_t *thread, void *(*body)(void *), void *argument);

/* Names the calling thread and lets it use all of the process's CPUs, whatever its starter's. */
void claes_adopt_thread(const char *name);

/* The CPUs that this process may use, by its affinity and its cgroup's quota. */
unsigned claes_usable_cpus(void);

#endif
