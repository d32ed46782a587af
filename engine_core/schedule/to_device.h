/* Lanes that unseal a series into its buffers on the device. They read ciphertext into staging
 * memory, and text leaves a slot only once its tags are found right. */
#ifndef CLAES_TO_DEVICE_H
#define CLAES_TO_DEVICE_H

#include "engine_core/schedule/batches.h"

void claes_batches_to_device(struct claes_batches *batches);

#endif
