/* A claes_seal_input that Python code serves, with no loop over the parts in Python. */
#ifndef CLAES_PYTHON_INPUT_H
#define CLAES_PYTHON_INPUT_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

struct claes_input_request {
    uint64_t offset, bytes; /* What is still wanted. */
    int failure;            /* The read's result, if bytes are still wanted at the end. */
    const struct iovec *part;
    size_t used; /* Of that part. */
};

struct claes_input_server {
    void (*serve)(struct claes_input_request *request);
    struct claes_shelf *shelf; /* It is asked first. */
};

#pragma GCC visibility push(default)

/* The `read` function, whose object is a server. */
int claes_input_read(void *object, uint64_t offset, const struct iovec *parts, size_t count);

/* Gives the request its next bytes. Any more than it wants are ignored. */
void claes_input_give(struct claes_input_request *request, const uint8_t *data, size_t bytes);

#pragma GCC visibility pop

#endif
