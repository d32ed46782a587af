/* The OpenCL devices of this machine, and which of them a `device` setting means. */
#ifndef CLAES_DEVICE_LIST_H
#define CLAES_DEVICE_LIST_H

#include "engine_core/base/settings.h"
#include "engine_core/base/status.h"

enum claes_device_type { CLAES_TYPE_GPU, CLAES_TYPE_CPU, CLAES_TYPE_OTHER };

/* Its texts come from the driver, with control characters removed. */
struct claes_device_info {
    unsigned platform, device; /* The P:D of the `device` setting. */
    enum claes_device_type type;
    char platform_name[CLAES_NAME_BYTES];
    char name[CLAES_NAME_BYTES];
    char version[CLAES_NAME_BYTES];
    char driver[CLAES_NAME_BYTES];
    bool usable;          /* Available, little-endian, with a compiler, and OpenCL 1.2 or later. */
    bool shares_memory;   /* Integrated: it has no memory of its own. */
    bool nvidia;          /* A GPU under NVIDIA's own driver. */
    bool amd, intel;      /* Likewise. */
    bool dedicated_local; /* Local memory is on the chip, and no part of global memory. */
    unsigned compute_units;
    unsigned clock_mhz;
    uint64_t global_bytes;
    uint64_t max_allocation_bytes;
    uint64_t local_bytes;
    size_t max_group_size;
    size_t max_item_sizes[3];
    void *handle; /* The driver's. */
};

struct claes_platform_info {
    char name[CLAES_NAME_BYTES];
    char version[CLAES_NAME_BYTES];
};

struct claes_device_list {
    struct claes_platform_info *platforms; /* By index; those without a device too. */
    size_t platform_count;
    struct claes_device_info *devices;
    size_t count;
};

/* Loads OpenCL and asks it. Gives CLAES_E_NO_DEVICE, with what to install, where there is no
 * loader or no platform. On failure the list is empty. */
CLAES_CHECKED enum claes_status claes_device_list_read(struct claes_device_list *list,
                                                       struct claes_error *err);
void claes_device_list_free(struct claes_device_list *list);

/* The best usable device that `choice` allows, or NULL. For a UUID it asks the driver. */
const struct claes_device_info *claes_device_list_choose(const struct claes_device_list *list,
                                                         const struct claes_device_choice *choice);

#endif
