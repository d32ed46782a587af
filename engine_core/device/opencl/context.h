/* An open OpenCL device, with its programs. No OpenCL type leaves this folder. */
#ifndef CLAES_OPENCL_CONTEXT_H
#define CLAES_OPENCL_CONTEXT_H

#include "engine_core/device/opencl/device_list.h"
#include "engine_core/modes/algorithm.h"

#include <stdatomic.h>

struct claes_cl_context;

/* A cl_mem of the device's context; or, if that is NULL, an opaque descriptor of `bytes`. */
struct claes_device_buffer {
    void *handle;
    int fd;
    uint64_t bytes;
};

/* These three call the driver on the calling thread, which is inside the gate. */

/* Gives CLAES_E_NO_DEVICE where nothing matches. `settings` must outlive the last build. */
CLAES_CHECKED enum claes_status claes_cl_open(const struct claes_settings *settings,
                                              struct claes_cl_context **context,
                                              struct claes_error *err);

/* Gets the algorithm's program from the cache, or else sets `*compiling` and compiles it. One
 * thread builds at a time. */
CLAES_CHECKED enum claes_status claes_program_build(struct claes_cl_context *context,
                                                    const struct claes_algorithm *algorithm,
                                                    atomic_bool *compiling,
                                                    struct claes_error *err);

/* Puts a newly compiled program into the cache, once it has proved right. */
void claes_program_keep(struct claes_cl_context *context, const struct claes_algorithm *algorithm);

/* False if the context has to stay, as it has hung or the gate is shut. */
CLAES_CHECKED bool claes_cl_close(struct claes_cl_context *context);

const struct claes_device_info *claes_cl_info(const struct claes_cl_context *context);

/* A line that differs between any two devices or drivers, for cache keys. */
const char *claes_cl_identity(const struct claes_cl_context *context);

/* Whether any command has timed out. Nothing of such a context is released, and no memory that it
 * could reach may be unmapped. */
bool claes_cl_hung(const struct claes_cl_context *context);

#endif
