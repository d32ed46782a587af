/* A context, as the files of this folder see it. */
#ifndef CLAES_OPENCL_INSIDE_H
#define CLAES_OPENCL_INSIDE_H

#include "engine_core/base/cache.h"
#include "engine_core/device/opencl/api.h"
#include "engine_core/device/opencl/context.h"
#include "engine_core/device/opencl/driver.h"

struct claes_program {
    cl_program handle;
    bool from_source; /* And so not yet in the cache. */
    struct claes_cache_entry entry;
};

struct claes_cl_context {
    const struct claes_settings *settings;
    struct claes_device_info info;
    char identity[5 * CLAES_NAME_BYTES];
    cl_context handle;
    struct claes_program programs[CLAES_ALGORITHMS];
    struct claes_driver driver;
    struct claes_command closing;
};

#endif
