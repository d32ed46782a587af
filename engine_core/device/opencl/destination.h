/* Device memory of a client's, which text is copied to from the queues' own buffers. */
#ifndef CLAES_OPENCL_DESTINATION_H
#define CLAES_OPENCL_DESTINATION_H

#include "engine_core/device/opencl/context.h"
#include "engine_core/device/opencl/span.h"

struct claes_destination;

/* Gives CLAES_E_NO_DEVICE where the driver does not take a descriptor, and CLAES_E_SHORTAGE.
 * Once `*destination` is set it must be closed, after a failure too. */
CLAES_CHECKED enum claes_status
claes_destination_open(struct claes_cl_context *context, const struct claes_device_buffer buffers[],
                       size_t buffer_count, const struct claes_span spans[], size_t span_count,
                       struct claes_destination **destination, struct claes_error *err);

/* Hands the memory back to its owner. Every copy must have ended or hung. */
CLAES_CHECKED enum claes_status claes_destination_close(struct claes_destination *destination,
                                                        struct claes_error *err);

#endif
