/* One read of a source, which is given its bytes piece by piece. */
#ifndef CLAES_PYTHON_REQUEST_H
#define CLAES_PYTHON_REQUEST_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

struct claes_input_request {
    uint64_t offset, bytes; /* What is still wanted. */
    int failure;            /* The read's result, if bytes are still wanted at the end. */
    const struct iovec *part;
    size_t used; /* Of that part. */
};

#pragma GCC visibility push(default)

/* Gives the request its next bytes. Any more than it wants are ignored. */
void claes_input_give(struct claes_input_request *request, const uint8_t *data, size_t bytes);

#pragma GCC visibility pop

#endif
