/* One user's hold on a generation of the device, and on what it has left in that generation's
 * slots. The lease's address is its name in the slots, so it must not move. */
#ifndef CLAES_LEASE_H
#define CLAES_LEASE_H

#include "engine_core/modes/algorithm.h"

struct claes_device;

/* Zeroed, it holds nothing. */
struct claes_lease {
    struct claes_generation *generation;
    bool used_slots;
};

/* Whether the lease now holds a sound generation that is ready for `algorithm`. It may end the old
 * hold, so no slot may be held. A lease serves one algorithm. */
bool claes_lease_renew(struct claes_lease *lease, struct claes_device *device,
                       const struct claes_algorithm *algorithm);

/* Wipes the slots that it has used, which must have been given back, and lets the generation go. */
void claes_lease_end(struct claes_lease *lease);

#endif
