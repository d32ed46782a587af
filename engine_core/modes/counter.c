#include "engine_core/modes/counter.h"

#include <endian.h>
#include <string.h>

struct claes_counter claes_counter_from(const uint8_t *iv, size_t iv_bytes, size_t block_bytes)
{
    uint64_t halves[2] = {0, 0};
    if (iv_bytes == sizeof halves)
        memcpy(halves, iv, sizeof halves); /* The common case, without a call. */
    else
        memcpy((uint8_t *)halves + sizeof halves - block_bytes, iv, iv_bytes);
    return (struct claes_counter){.high = be64toh(halves[0]), .low = be64toh(halves[1])};
}

void claes_counter_to(struct claes_counter counter, uint8_t *iv, size_t iv_bytes,
                      size_t block_bytes)
{
    uint64_t halves[2] = {htobe64(counter.high), htobe64(counter.low)};
    if (iv_bytes < sizeof halves) {
        memcpy(iv, (uint8_t *)halves + sizeof halves - block_bytes, iv_bytes);
        return;
    }
    /* One load of both would have to wait for the two stores. */
    memcpy(iv, &halves[0], sizeof *halves);
    memcpy(iv + sizeof *halves, &halves[1], sizeof *halves);
}
