#include "engine_core/device/lease.h"

#include "engine_core/device/device.h"
#include "engine_core/process/gate.h"

void claes_lease_share(struct claes_lease *lease, struct claes_generation *generation)
{
    lease->generation = generation;
    generation->references++;
}

bool claes_lease_acquire(struct claes_lease *lease, struct claes_device *device,
                         const struct claes_algorithm *algorithm)
{
    struct claes_generation *ready = claes_device_acquire(device, algorithm);
    if (ready != lease->generation) {
        claes_lease_end(lease);
        if (ready != NULL)
            claes_lease_share(lease, ready);
    }
    return ready != NULL;
}

void claes_lease_end(struct claes_lease *lease)
{
    struct claes_generation *generation = lease->generation;
    /* A forked child leaves the slots alone: they are its parent's. */
    if (lease->used_slots && !claes_gate_inherited() && claes_generation_acquire(generation)) {
        struct claes_error err;
        if (claes_slots_wipe(&generation->slots, lease, &err) != CLAES_OK)
            claes_generation_report(generation, &err);
        claes_generation_release(generation);
    }
    claes_generation_forget(generation);
    *lease = (struct claes_lease){0};
}
