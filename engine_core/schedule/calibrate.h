/* Measures the rates that the planner needs. */
#ifndef CLAES_CALIBRATE_H
#define CLAES_CALIBRATE_H

#include "engine_core/schedule/job.h"

/* Called inside the gate if `lease` holds a generation. If not, it measures the host alone. */
CLAES_CHECKED enum claes_status claes_calibrate(const struct claes_settings *settings,
                                                const struct claes_algorithm *algorithm,
                                                const struct claes_mode *mode,
                                                struct claes_pool *pool, struct claes_lease *lease,
                                                struct claes_rates *rates, struct claes_error *err);

#endif
