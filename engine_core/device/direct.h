/* Whether the device can reach an update's input and output by DMA: in claes.h memory, or in the
 * program's own under a kept pin. */
#ifndef CLAES_DIRECT_H
#define CLAES_DIRECT_H

#include "engine_core/device/device.h"
#include "engine_core/device/memory.h"
#include "engine_core/modes/mode.h"

/* Smaller updates gain nothing from a kept pin. */
#define CLAES_LEAST_KEPT (256 * CLAES_KIB)

struct claes_direct {
    enum claes_reach reach; /* The lesser of the two. */
    bool kept;              /* A pin of them is on the program's own memory. */
    size_t head, tail; /* Bytes at either end that lie outside the pages that the device may use. */

    struct claes_region *regions[2];
    struct claes_kept *ranges[2];
    struct claes_pages sound[2];
};

/* `generation` is NULL while no device runs, and `keeper` where the program's own memory is not to
 * be pinned. Pinning claes.h memory is left to the background, unless `wait`. */
void claes_direct_hold(struct claes_direct *direct, const struct claes_request *request,
                       struct claes_generation *generation, struct claes_keeper *keeper, bool wait);
void claes_direct_drop(struct claes_direct *direct);

/* Keeps any pins on the request's buffers from going idle, without the cost of checking them. */
void claes_direct_prolong(const struct claes_request *request, const struct claes_keeper *keeper);

#endif
