/* The gate in front of the OpenCL driver. A driver belongs to the whole process, and so does this
 * state. The gate is shut in set-uid programs, in the child of a process that had begun to load
 * OpenCL, and once exit has begun. Exit waits for those who are inside. */
#ifndef CLAES_GATE_H
#define CLAES_GATE_H

#include "engine_core/base/status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Every OpenCL call lies between a successful enter and its leave. They nest. */
CLAES_CHECKED bool claes_gate_enter(void);
void claes_gate_leave(void);

/* The same for a thread that only runs transfers. Exit waits for it no longer than `seconds`. */
CLAES_CHECKED bool claes_gate_enter_briefly(unsigned seconds);
void claes_gate_leave_briefly(void);

/* Long work inside the gate asks this between its steps. */
bool claes_gate_open(void);

/* Fills `err` with why the gate is shut, and returns CLAES_E_NO_DEVICE. */
CLAES_CHECKED enum claes_status claes_gate_refusal(struct claes_error *err);

/* Whether this is a child whose driver, devices and slots are the parent's. */
bool claes_gate_inherited(void);

/* Whether exit has given up waiting for someone inside. */
bool claes_gate_left_behind(void);

/* Says that OpenCL is about to be loaded. Children forked from now on find the gate shut. */
void claes_gate_claim(void);

/* Makes an exit() on the calling thread shut the gate before any of the driver's destructors run.
 */
void claes_gate_watch_thread(void);

/* Does nearly the same for an exit() on any thread, while a driver loads libraries and compiles:
 * only destructors of the last 0.1 ms can come first. */
struct claes_exit_watch {
    pthread_t thread;
    bool started;
    atomic_bool over;
};
void claes_gate_begin_watch(struct claes_exit_watch *watch);
void claes_gate_end_watch(struct claes_exit_watch *watch);

/* Holds fork() back while libraries load: the child would get a dynamic linker in mid-change. */
void claes_gate_begin_loading(void);
void claes_gate_end_loading(void);

#endif
