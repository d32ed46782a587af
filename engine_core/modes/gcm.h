/* What a GCM message needs beyond its requests. */
#ifndef CLAES_MODES_GCM_H
#define CLAES_MODES_GCM_H

#include "engine_core/modes/mode.h"

/* A request's result is the hash of its ciphertext alone. This adds the `hash` of all that came
 * before it, which gives the state after it. The request's counter must not wrap at 32 bits. */
void claes_gcm_carry(struct claes_request *request, const uint8_t *hash);

#endif
