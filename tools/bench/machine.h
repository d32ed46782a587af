/* What the benchmark asks of the operating system. */
#ifndef CLAES_BENCH_MACHINE_H
#define CLAES_BENCH_MACHINE_H

#include "engine_core/base/util.h"
#include "engine_core/settings.h"

/* Of all threads of this process. */
double bench_cpu_seconds(void);

/* The step of that clock, in seconds. Some sandboxes advance it only every 10 ms. */
double bench_cpu_clock_step(void);

void bench_cpu_name(char name[CLAES_NAME_BYTES]);

/* The CPUs that this process may run on, at most CLAES_MAX_THREADS. */
unsigned bench_cores(void);

/* Moves this thread to one of those CPUs, chosen by `turn` in rotation, and leaves it unbound. */
void bench_move_to_core(unsigned turn);

/* Confines this thread, and those that it starts, to the first `cores` of those CPUs. */
bool bench_confine(unsigned cores);

/* Whether `bytes` more can be touched without swapping or passing the container's limit. */
bool bench_memory_holds(size_t bytes);

/* Runs job(argument, i) for each i below `count` (at most CLAES_MAX_THREADS), one thread each, all
 * let go together. False says that threads were short, so some jobs ran after the others. */
typedef void bench_job_fn(void *argument, unsigned index);
bool bench_together(unsigned count, bench_job_fn *job, void *argument);

/* Cuts [begin, end) into slices at multiples of 4 KiB from `begin`, and works on them with all
 * cores. True when every slice gave true. */
typedef bool bench_slice_fn(const void *argument, size_t offset, size_t bytes);
bool bench_sliced(size_t begin, size_t end, bench_slice_fn *work, const void *argument);

#endif
