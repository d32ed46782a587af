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

/* What `span` has of the `bytes` of text at `offset`, with an offset within those. False if
 * nothing.
 */
static inline bool claes_span_cut(const struct claes_span *span, uint64_t offset, size_t bytes,
                                  struct claes_span *part)
{
    uint64_t begin = span->offset > offset ? span->offset : offset;
    uint64_t end =
        span->offset + span->bytes < offset + bytes ? span->offset + span->bytes : offset + bytes;
    *part = (struct claes_span){begin - offset, end - begin, span->buffer,
                                span->place + (begin - span->offset)};
    return begin < end;
}

/* A cl_mem of the device's context; or, if that is NULL, an opaque descriptor of `bytes`. */
struct claes_device_buffer {
    void *handle;
    int fd;
    uint64_t bytes;
};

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
