/* The loops of this folder are written once and compiled at three widths. Before including them, a
 * file defines the type `vector`, of one or more 128-bit lanes, and these operations on it:
 *
 *     spread           a block copied to every lane
 *     add_halves       the sums of 64-bit elements
 *     shuffle_bytes    PSHUFB, lane by lane
 *     store_streaming  a non-temporal store, to an address aligned to the vector
 *     aes_round, aes_last_round
 *     BYTES_UP, BYTES_DOWN  PSLLDQ and PSRLDQ, lane by lane
 *     CLMUL            PCLMULQDQ, lane by lane
 *     widen            a block in the first lane, and zeros
 *     first_lane, sum_of_lanes, swap_halves
 *     low_halves, high_halves  PUNPCKLQDQ and PUNPCKHQDQ
 *     interleave_lanes `width` lanes of one vector, then `width` of the other, and so on
 *     load_part        1 to 16 bytes, and zeros to fill a block
 *     load_bytes       as many of one or more bytes as fit, and zeros
 *     store_bytes      the reverse, which returns what load_bytes would then give */
#ifndef CLAES_HOST_X86_VECTOR_H
#define CLAES_HOST_X86_VECTOR_H

#include "engine_core/host/routines.h"

typedef vector unaligned_vector __attribute__((aligned(1), may_alias));

/* Has `value` computed here, and not later. */
#define SETTLE(value) __asm__ volatile("" : "+v"(value))

static inline vector load(const void *from)
{
    return *(const unaligned_vector *)from;
}

SPECIALIZED void store(void *to, vector value, bool streaming)
{
    if (streaming)
        store_streaming(to, value);
    else
        *(unaligned_vector *)to = value;
}

#endif
