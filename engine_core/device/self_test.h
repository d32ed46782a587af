/* Known answers that a host routine and a device must give before they get real data. */
#ifndef CLAES_SELF_TEST_H
#define CLAES_SELF_TEST_H

#include "engine_core/device/slots.h"

/* Gives CLAES_E_SELF_TEST. Takes microseconds, and makes no system call. */
CLAES_CHECKED enum claes_status claes_test_routine(const struct claes_algorithm *algorithm,
                                                   const struct claes_routine *routine,
                                                   struct claes_error *err);

/* Runs each of the algorithm's built kernels, on the known answer and on other blocks, against the
 * tested `routine`. Gives CLAES_E_DEVICE. Called inside the gate. */
CLAES_CHECKED enum claes_status claes_test_device(struct claes_slots *slots,
                                                  const struct claes_algorithm *algorithm,
                                                  const struct claes_routine *routine,
                                                  struct claes_error *err);

#endif
