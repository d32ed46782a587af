/* Known answers that a host routine must give before it gets real data. */
#ifndef CLAES_MODES_HOST_TEST_H
#define CLAES_MODES_HOST_TEST_H

#include "engine_core/base/status.h"
#include "engine_core/modes/algorithm.h"

/* The largest sample: enough blocks for the widest loop of a vector routine, and its tails. */
enum {
    CLAES_HOST_TEST_BLOCKS = 95,
    CLAES_HOST_TEST_BYTES = CLAES_HOST_TEST_BLOCKS * CLAES_MAX_BLOCK
};

/* Gives CLAES_E_SELF_TEST. Takes microseconds, and makes no system call. */
CLAES_CHECKED enum claes_status claes_test_routine(const struct claes_algorithm *algorithm,
                                                   const struct claes_routine *routine,
                                                   struct claes_error *err);

#endif
