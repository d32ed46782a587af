/* Device memory of a client's, which text is copied to from the queues' own buffers. */
#ifndef CLAES_OPENCL_DESTINATION_H
#define CLAES_OPENCL_DESTINATION_H

#include "engine_core/device/opencl/context.h"

/* A range of text, and its place in one of several buffers. */
struct claes_span {
    uint64_t offset, bytes;
    size_t buffer;
    uint64_t place;
};

/* A cl_mem of the device's context; or, if that is NULL, an opaque descriptor of `bytes`. */
struct claes_device_buffer {
    void *handle;
    int fd;
    uint64_t bytes;
};

struct claes_destination;

/* Gives CLAES_E_NO_DEVICE where the driver does not take a descriptor, and CLAES_E_SHORTAGE. */
CLAES_CHECKED enum claes_status claes_destination_open(struct claes_cl_context *context,
                                                       const struct claes_device_buffer buffers[],
                                                       size_t count,
                                                       struct claes_destination **destination,
                                                       struct claes_error *err);

/* Hands the memory back to its owner. Every copy must have ended or hung. */
CLAES_CHECKED enum claes_status claes_destination_close(struct claes_destination *destination,
                                                        struct claes_error *err);

#endif
