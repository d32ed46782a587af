/* Lanes for a series with an end on the device. Only its ciphertext passes through host memory. */
#ifndef CLAES_DEVICE_LANES_H
#define CLAES_DEVICE_LANES_H

#include "engine_core/series/batches.h"

/* Does batches until none is left or the device fails. */
void claes_device_lanes_run(struct claes_batches *batches);

#endif
