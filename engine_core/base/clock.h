/* The one clock, and waiting by it. Times are seconds. */
#ifndef CLAES_CLOCK_H
#define CLAES_CLOCK_H

#include <stdatomic.h>
#include <stddef.h>
#include <time.h>

/* On the monotonic clock. */
double claes_now(void);

/* For the timed waits of pthreads, which are on the calendar's clock. */
struct timespec claes_time_in(double seconds);

/* Sorts `values`, of which there is at least one. An even count gives the upper of the two. */
double claes_median(double values[], size_t count);

/* Tells the CPU that this is a spin loop. */
void claes_relax(void);

/* One step of a polling loop that last saw progress at `since`. It spins for a few milliseconds,
 * as a GPU answers sooner than a sleeping thread wakes, and naps after that. */
void claes_back_off(double since);

/* Sleeps while `*word` is `expected`, until claes_wake or for `seconds`. It may end early. */
void claes_sleep_on(atomic_uint *word, unsigned expected, double seconds);
void claes_wake(atomic_uint *word, unsigned threads);

/* The time spent in a wait, for timeouts. It leaves out time for which the process was stopped or
 * the machine asleep, which shows as a step far longer than the waiter's naps. */
struct claes_stopwatch {
    double last_step;
    double seconds;
};

/* The longest that a waiter may sleep between two steps. */
#define CLAES_NAP_SECONDS 1e-3

struct claes_stopwatch claes_stopwatch_start(void);

/* Returns the seconds counted so far. */
double claes_stopwatch_step(struct claes_stopwatch *watch);

#endif
