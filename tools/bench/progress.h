/* Progress, on standard error: one line that is rewritten on a terminal, and elsewhere a line every
 * ten seconds. */
#ifndef CLAES_BENCH_PROGRESS_H
#define CLAES_BENCH_PROGRESS_H

#include <stdbool.h>

void bench_progress_start(bool shown);
__attribute__((format(printf, 1, 2))) void bench_progress(const char *format, ...);

/* Takes the line off the terminal. Call it before printing anything else. */
void bench_progress_clear(void);

/* Clears the line, tells the user and returns false. */
__attribute__((format(printf, 1, 2))) bool bench_fail(const char *format, ...);

#endif
