/* One user's record of the generation in whose slots it has left secrets. It does not keep a failed
 * generation alive. The lease's address is its name in the slots, so it must not move. */
#ifndef CLAES_LEASE_H
#define CLAES_LEASE_H

#include "engine_core/base/status.h"
#include "engine_core/modes/algorithm.h"

struct claes_device;

/* Zeroed, it holds nothing. */
struct claes_lease {
    struct claes_generation *generation;
    bool used_slots;
};

/* Whether the lease now names a generation that is ready for `algorithm`. If so that is acquired,
 * and the caller releases it when its call ends. It may end the old lease, so no slot may be held.
 */
CLAES_CHECKED bool claes_lease_acquire(struct claes_lease *lease, struct claes_device *device,
                                       const struct claes_algorithm *algorithm);

/* Makes an empty lease name a generation that the caller has acquired. */
void claes_lease_share(struct claes_lease *lease, struct claes_generation *generation);

/* Wipes the slots that it has used, which must have been given back, and lets the generation go. */
void claes_lease_end(struct claes_lease *lease);

#endif
