/* What an XTS data unit needs beyond its request. */
#ifndef CLAES_MODES_XTS_H
#define CLAES_MODES_XTS_H

#include "engine_core/host/tweak.h"
#include "engine_core/modes/mode.h"

/* Ciphertext stealing: does the whole block and the `tail` of 1 to 15 bytes that follow the
 * request's own bytes. */
void claes_xts_steal(const struct claes_request *request, size_t tail);

#endif
