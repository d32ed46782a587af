/* The self-test that a device must pass before it gets real data. */
#ifndef CLAES_DEVICE_TEST_H
#define CLAES_DEVICE_TEST_H

#include "engine_core/device/slots.h"

/* Runs each of the algorithm's built kernels against the tested `routine`. */
CLAES_CHECKED enum claes_status claes_test_device(struct claes_slots *slots,
                                                  const struct claes_algorithm *algorithm,
                                                  const struct claes_routine *routine,
                                                  struct claes_error *err);

#endif
