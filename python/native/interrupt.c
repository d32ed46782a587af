#include "python/native/interrupt.h"

#include "engine_core/base/clock.h"

bool claes_interrupt_poll(void *object, uint64_t bytes)
{
    (void)bytes;
    struct claes_interrupt *interrupt = object;
    double now = claes_now();
    if (!interrupt->may_go_on || now < interrupt->next_time)
        return true;
    interrupt->next_time = now + 0.1;
    return interrupt->may_go_on();
}
