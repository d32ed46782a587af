#ifndef CLAES_SIGNALS_H
#define CLAES_SIGNALS_H

#include <signal.h>
#include <stddef.h>

/* Drivers install signal handlers of their own. Saving before a stretch of driver work and
 * restoring after it undoes that, and leaves alone what the application changed meanwhile. */
struct claes_handlers {
    struct sigaction actions[NSIG];
    stack_t stack; /* The calling thread's alternate one. */
    size_t libraries;
};
void claes_handlers_save(struct claes_handlers *handlers);
void claes_handlers_restore(const struct claes_handlers *handlers);

/* Says that the libraries loaded since the save are drivers'. */
void claes_handlers_note_drivers(const struct claes_handlers *handlers);

#endif
