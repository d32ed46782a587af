/* libclaes's target, with what a command adds to it: messages, signals and the terminal. A process
 * has one at a time.
 *
 * Calls that fail have told the user why. */
#ifndef CLAES_IO_TARGET_H
#define CLAES_IO_TARGET_H

#include "engine_core/base/status.h"
#include "seal/seal.h"

/* Tells the user of a failure. If the output's reader has gone, SIGPIPE ends the command. */
bool io_succeeded(enum claes_seal_status status, const struct claes_seal_error *error);

/* Refuses an output that is a terminal, before a password is asked for. `cure` ends the message. */
CLAES_CHECKED bool io_spares_terminal(const char *path, const char *cure);

/* For the signals that usually end a command, but for those that it was started ignoring. */
void io_catch_fatal_signals(void (*handler)(int));

/* As claes_target_open, where "-" is standard output too. NULL on failure. */
struct claes_target *io_target_open(const char *path, int in, unsigned flags);

/* Signals stay blocked from here on, so a process that a signal ends has changed nothing. */
CLAES_CHECKED bool io_target_commit(struct claes_target *target);

#endif
