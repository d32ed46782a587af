/* The bitsliced routine for any CPU. */
#include "engine_core/host/aes_circuit.h"

SPECIALIZED plane moved(plane v, size_t rows, size_t columns)
{
    v = (plane){v[columns % 4], v[(columns + 1) % 4], v[(columns + 2) % 4], v[(columns + 3) % 4]};
    return rows == 0 ? v : v >> 8 * rows | v << (32 - 8 * rows);
}

SPECIALIZED plane shift_rows(plane v, size_t times)
{
    if (times % 2 != 0)
        v ^= (v ^ moved(v, 0, 1)) & 0xff00ff00;
    /* The rows that have two columns still to go. */
    static const uint32_t far[] = {0, 0xffff0000, 0xff00ff00, 0x00ffff00};
    return v ^ ((v ^ moved(v, 0, 2)) & far[times]);
}

/* Only the lowest bit of each byte of a plane counts here. */
SPECIALIZED plane substitute_block(plane block, bool inverse)
{
    plane bits[PLANES], substituted = {0};
    if (inverse)
        block ^= SBOX_CONSTANT;
    UNROLLED
    for (size_t i = 0; i < PLANES; i++)
        bits[i] = block >> i;
    (inverse ? unsubstitute : substitute)(bits);
    UNROLLED
    for (size_t i = 0; i < PLANES; i++)
        substituted |= (bits[i] & 0x01010101) << i;
    return inverse ? substituted : substituted ^ SBOX_CONSTANT;
}

enum { MOST_UNSLICED = 1 };
#define ROUTINE claes_aes_bitsliced
#include "engine_core/host/bitsliced.h"
