/* Decides who does a large update, and has it done. */
#ifndef CLAES_ROUTE_H
#define CLAES_ROUTE_H

#include "engine_core/state.h"

/* `*device_bytes` gets the device's part of the work. `*used_slots` is set if slots may now hold
 * something of `owner`'s. */
CLAES_CHECKED enum claes_status claes_route_large(struct claes_engine *engine,
                                                  const struct claes_cipher *cipher,
                                                  const struct claes_work *work, const void *owner,
                                                  size_t *device_bytes, bool *used_slots,
                                                  struct claes_error *err);

#endif
