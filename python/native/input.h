/* A claes_seal_input that Python code serves, with no loop over the parts in Python. */
#ifndef CLAES_PYTHON_INPUT_H
#define CLAES_PYTHON_INPUT_H

#include "python/native/shelf.h"

struct claes_input_server {
    void (*serve)(struct claes_input_request *request);
    struct claes_shelf *shelf; /* It is asked first. */
};

#pragma GCC visibility push(default)

/* The `read` function, whose object is a server. */
int claes_input_read(void *object, uint64_t offset, const struct iovec *parts, size_t count);

#pragma GCC visibility pop

#endif
