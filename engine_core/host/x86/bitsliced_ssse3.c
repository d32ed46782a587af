/* The bitsliced routine with SSSE3's byte shuffle. */
#include "engine_core/host/aes_circuit.h"
#include "kernels/aes_sbox.h"

#include <immintrin.h>

static const plane_of_bytes places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

static inline plane shuffled(plane v, plane_of_bytes order)
{
    return (plane)_mm_shuffle_epi8((__m128i)v, (__m128i)order);
}

SPECIALIZED plane moved(plane v, size_t rows, size_t columns)
{
    return shuffled(v, ((places + (uint8_t)rows) & 3) | ((places + (uint8_t)(4 * columns)) & 12));
}

SPECIALIZED plane shift_rows(plane v, size_t times)
{
    uint32_t further = 0x0c080400 * (uint32_t)times;
    return shuffled(v, (plane_of_bytes)((plane)places + further) & 15);
}

#define ENTRY(s) s,
static const _Alignas(plane) uint8_t sboxes[2][256] = {{AES_SBOX(ENTRY)},
                                                       {AES_INVERSE_SBOX(ENTRY)}};

/* All of the S-box is read, a row at a time, and the bytes choose within a register. A shuffle
 * gives zero where its order has the top bit, which the sum sets for the bytes of other rows. */
SPECIALIZED plane substitute_block(plane block, bool inverse)
{
    plane substituted = {0};
    UNROLLED
    for (size_t row = 0; row < 16; row++) {
        plane entries = (plane)_mm_load_si128((const __m128i *)&sboxes[inverse][16 * row]);
        plane_of_bytes column = (plane_of_bytes)block ^ (uint8_t)(16 * row);
        substituted |=
            shuffled(entries, (plane_of_bytes)_mm_adds_epu8((__m128i)column, _mm_set1_epi8(0x70)));
    }
    return substituted;
}

enum { MOST_UNSLICED = 2 };
#define ROUTINE claes_aes_bitsliced_ssse3
#include "engine_core/host/bitsliced.h"
