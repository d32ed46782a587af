/* Device memory of a client's, which text is copied to and from by way of the queues' own buffers.
 */
#ifndef CLAES_OPENCL_CLIENT_MEMORY_H
#define CLAES_OPENCL_CLIENT_MEMORY_H

#include "engine_core/base/span.h"
#include "engine_core/device/opencl/context.h"

struct claes_client_memory;

/* The `bytes` of text from `offset`, which a queue's buffer holds or is to hold. They lie in the
 * memory as its spans say, from `first_span` on. */
struct claes_copies {
    const struct claes_client_memory *memory;
    uint64_t offset;
    size_t bytes, first_span;
};

/* Each span has one row. Gives CLAES_E_NO_DEVICE where the driver does not take a descriptor, and
 * CLAES_E_SHORTAGE. Once `*memory` is set it must be closed, after a failure too. */
CLAES_CHECKED enum claes_status claes_client_memory_open(struct claes_cl_context *context,
                                                         const struct claes_device_buffer buffers[],
                                                         size_t buffer_count,
                                                         struct claes_spans spans,
                                                         struct claes_client_memory **memory,
                                                         struct claes_error *err);

/* Hands the memory back to its owner. Every copy must have ended or hung. */
CLAES_CHECKED enum claes_status claes_client_memory_close(struct claes_client_memory *memory,
                                                          struct claes_error *err);

#endif
