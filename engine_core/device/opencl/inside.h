/* A context, as the files of this folder see it. */
#ifndef CLAES_OPENCL_INSIDE_H
#define CLAES_OPENCL_INSIDE_H

#include "engine_core/base/cache.h"
#include "engine_core/base/span.h"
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
    size_t uploading_bytes; /* Of patient transfers. It is the driver thread's. */
    struct claes_command closing;
    struct claes_client_memory *_Atomic kept_memory; /* After a hang, for leak checkers. */
};

/* It has its own copy of the spans, as the driver thread may outlive a caller's timeout. */
struct claes_client_memory {
    struct claes_cl_context *context;
    struct claes_command command;
    /* All copies into it take this one: OpenCL lets only one queue at a time change a buffer. */
    cl_command_queue queue;
    struct claes_device_buffer *buffers;
    size_t buffer_count;
    struct claes_spans spans;
    struct claes_client_memory *next_kept;
};

#endif
