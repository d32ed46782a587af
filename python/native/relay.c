#include "python/native/relay.h"

#include <errno.h>

static int pass_parts(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                      size_t count)
{
    struct claes_relay *relay = object;
    (void)buffer;
    (void)place;
    relay->parts = parts;
    relay->count = count;
    relay->taken = false;
    relay->take();
    return relay->taken ? 0 : EIO;
}

static bool pass_progress(void *object, uint64_t bytes)
{
    const struct claes_seal_progress *to = &((struct claes_relay *)object)->progress;
    return to->progress == NULL || to->progress(to->object, bytes);
}

struct claes_seal_output claes_relay_output(struct claes_relay *relay)
{
    return (struct claes_seal_output){
        .fd = -1, .write = pass_parts, .progress = pass_progress, .object = relay};
}
