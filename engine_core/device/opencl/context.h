/* An open device, as the files of this folder see it. */
#ifndef CLAES_OPENCL_CONTEXT_H
#define CLAES_OPENCL_CONTEXT_H

#include "engine_core/base/cache.h"
#include "engine_core/device/device.h"
#include "engine_core/device/opencl/api.h"

#include <stdatomic.h>

struct claes_program {
    cl_program handle;
    bool from_source; /* And so not yet in the cache. */
    struct claes_cache_entry entry;
};

struct claes_device {
    const struct claes_settings *settings;
    struct claes_device_info info;
    char identity[5 * CLAES_NAME_BYTES];
    cl_context context;
    struct claes_program programs[CLAES_ALGORITHMS];
    atomic_uint completions; /* A transfer that waits behind others which complete is not hung. */
    atomic_bool hung;
    atomic_uint at_the_driver; /* Threads that are making calls for a transfer, or wait to. */
    atomic_bool calling;
};

#endif
