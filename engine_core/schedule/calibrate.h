/* Measures the rates that the planner needs, and keeps them in the cache. */
#ifndef CLAES_CALIBRATE_H
#define CLAES_CALIBRATE_H

#include "engine_core/state.h"

/* Called inside the gate, with the cipher's kernels tested. */
CLAES_CHECKED enum claes_status claes_calibrate(struct claes_engine *engine,
                                                const struct claes_cipher *cipher, bool afresh,
                                                struct claes_rates *rates, struct claes_error *err);

#endif
