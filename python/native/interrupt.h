/* Lets Python's signal handlers run during a long call. */
#ifndef CLAES_PYTHON_INTERRUPT_H
#define CLAES_PYTHON_INTERRUPT_H

#include <stdbool.h>
#include <stdint.h>

struct claes_interrupt {
    bool (*may_go_on)(void); /* Python code, or NULL. */
    double next_time;
    uint64_t bytes; /* That are done, for it to read. */
};

/* A `progress` function for such an object. It seldom asks, as the GIL may take 5 ms to get. */
__attribute__((visibility("default"))) bool claes_interrupt_poll(void *object, uint64_t bytes);

#endif
