/* Counter blocks as numbers. */
#ifndef CLAES_COUNTER_H
#define CLAES_COUNTER_H

#include "engine_core/host/host.h"

/* How many of `want` blocks fit before the counter's low half wraps. */
static inline uint64_t claes_blocks_before_carry(struct claes_counter counter, uint64_t want)
{
    return want > 0 && want - 1 > ~counter.low ? ~counter.low + 1 : want;
}

/* The counter whose block is `iv` followed by zeros, and the other way round. */
struct claes_counter claes_counter_from(const uint8_t *iv, size_t iv_bytes, size_t block_bytes);
void claes_counter_to(struct claes_counter counter, uint8_t *iv, size_t iv_bytes,
                      size_t block_bytes);

#endif
