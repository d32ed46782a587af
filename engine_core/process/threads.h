/* How claes's own threads start, and how they share the CPUs. */
#ifndef CLAES_THREADS_H
#define CLAES_THREADS_H

#include "engine_core/base/status.h"

#include <pthread.h>
#include <stdbool.h>

/* Whether the calling thread is in a sandbox like sshd's, which refuses to open files and kills for
 * most other system calls. claes makes no thread there, and asks nothing about the CPUs. */
bool claes_sandboxed(void);

/* Starts a thread that blocks every signal but those which its own instructions raise. */
CLAES_CHECKED bool claes_start_thread(pthread_t *thread, void *(*body)(void *), void *argument);

/* Names the calling thread, and gives it the main thread's CPUs and priority in place of its
 * starter's. False if it has to keep a lower priority, as an unprivileged thread does. */
bool claes_adopt_thread(const char *name);

/* From now on the calling thread preempts no other when it wakes: it waits for a free CPU. */
void claes_wake_without_preempting(void);

/* In seconds. */
double claes_cpu_time(pthread_t thread);

/* How long the calling thread has run, and how often it has left its CPU. */
struct claes_thread_usage {
    double at, cpu_seconds;
    long sleeps, preemptions;
};
struct claes_thread_usage claes_thread_usage(void);

#endif
