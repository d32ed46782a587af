#include "python/native/interrupt.h"

#include <time.h>

bool claes_interrupt_poll(void *object, uint64_t bytes)
{
    struct claes_interrupt *interrupt = object;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = (double)clock.tv_sec + (double)clock.tv_nsec / 1e9;
    interrupt->bytes = bytes;
    if (!interrupt->may_go_on || now < interrupt->next_time)
        return true;
    interrupt->next_time = now + 0.1;
    return interrupt->may_go_on();
}
