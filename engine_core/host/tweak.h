/* XTS's tweak: an element of GF(2^128) modulo x^128 + x^7 + x^2 + x + 1. It travels as a struct
 * claes_counter, whose halves are those of the block as a little-endian number. */
#ifndef CLAES_HOST_TWEAK_H
#define CLAES_HOST_TWEAK_H

#include "engine_core/host/host.h"

#include <endian.h>
#include <string.h>

enum { CLAES_LONGEST_SHIFT = 56 };

/* The tweak `blocks` later, for up to CLAES_LONGEST_SHIFT blocks: times x to that power. */
static inline struct claes_counter claes_tweak_shift(struct claes_counter tweak, size_t blocks)
{
    uint64_t over = tweak.high >> 1 >> (63 - blocks);
    return (struct claes_counter){.high = tweak.high << blocks | tweak.low >> 1 >> (63 - blocks),
                                  .low = tweak.low << blocks ^ over ^ over << 1 ^ over << 2 ^
                                         over << 7};
}

static inline struct claes_counter claes_tweak_from(const uint8_t *block)
{
    uint64_t low, high;
    memcpy(&low, block, sizeof low);
    memcpy(&high, block + sizeof low, sizeof high);
    return (struct claes_counter){.high = le64toh(high), .low = le64toh(low)};
}

/* out = in ^ tweak, for one block. `out` may equal `in` or lie below it. */
static inline void claes_tweak_add(uint8_t *out, const uint8_t *in, struct claes_counter tweak)
{
    struct claes_counter text = claes_tweak_from(in);
    uint64_t low = htole64(text.low ^ tweak.low), high = htole64(text.high ^ tweak.high);
    memcpy(out, &low, sizeof low);
    memcpy(out + sizeof low, &high, sizeof high);
}

#endif
