/* Lanes that cipher a series's batches in host memory, and give them to its sink. */
#ifndef CLAES_TO_SINK_H
#define CLAES_TO_SINK_H

#include "engine_core/schedule/batches.h"

void claes_batches_to_sink(struct claes_batches *batches);

#endif
