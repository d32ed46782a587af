#ifndef CLAES_SEAL_SEALER_H
#define CLAES_SEAL_SEALER_H

#include "engine_core/series.h"
#include "seal/error.h"

struct claes_sealer {
    struct claes_engine *engine;
    struct claes_device_choice wanted; /* A queue's or a UUID's, even if `host_only`. */
    void *queue;
    bool host_only; /* The settings rule a device out. */
};

#endif
