/* Series of chunks, and device memory of a client's, for sealed files. */
#ifndef CLAES_SERIES_H
#define CLAES_SERIES_H

#include "engine_core/device/opencl/foreign.h"
#include "engine_core/engine.h"
#include "engine_core/series/series.h"

/* The engine's `chunk_size` must be auto, or at least this. */
enum { CLAES_SMALLEST_BATCH_BYTES = 4 * CLAES_CHUNK_BYTES };

CLAES_CHECKED enum claes_status claes_engine_run_series(struct claes_engine *engine,
                                                        struct claes_series *series,
                                                        struct claes_error *err);

/* Runs lane 0 here, and up to `most` in all if threads are free, so lanes must pull their work from
 * a common source. It returns when none is running. */
void claes_engine_run_lanes(struct claes_engine *engine, size_t most,
                            void (*run)(void *argument, unsigned lane), void *argument);

#endif
