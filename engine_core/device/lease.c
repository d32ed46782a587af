#include "engine_core/device/lease.h"

#include "engine_core/device/device.h"
#include "engine_core/process/gate.h"

bool claes_lease_renew(struct claes_lease *lease, struct claes_device *device,
                       const struct claes_algorithm *algorithm)
{
    if (lease->generation != NULL && claes_generation_sound(lease->generation))
        return true;
    claes_lease_end(lease);
    lease->generation = claes_device_acquire(device, algorithm);
    return lease->generation != NULL;
}

void claes_lease_end(struct claes_lease *lease)
{
    struct claes_error err;
    /* A forked child leaves the slots alone: they are its parent's. */
    if (lease->used_slots && !claes_gate_inherited() &&
        claes_slots_wipe(&lease->generation->slots, lease, &err) != CLAES_OK)
        claes_generation_report(lease->generation, &err);
    claes_generation_release(lease->generation);
    *lease = (struct claes_lease){0};
}
