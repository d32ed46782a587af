/* Where in a client's buffers text is wanted. */
#ifndef CLAES_OPENCL_SPAN_H
#define CLAES_OPENCL_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A range of text, and its place in one of several buffers. */
struct claes_span {
    uint64_t offset, bytes;
    size_t buffer;
    uint64_t place;
};

/* What `span` has of the `bytes` of text at `offset`, counted from there. False if nothing. */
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

#endif
