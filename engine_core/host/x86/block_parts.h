/* vector.h's load_part, and its reverse, for the widths that have no masks for bytes. Each is two
 * accesses that overlap: a copy through memory would stall the load that follows it. */
#ifndef CLAES_HOST_X86_BLOCK_PARTS_H
#define CLAES_HOST_X86_BLOCK_PARTS_H

#include "engine_core/host/routines.h"
#include "engine_core/host/words.h"

#include <immintrin.h>

SPECIALIZED __m128i load_part(const uint8_t *from, size_t bytes)
{
    if (bytes >= AES_BLOCK)
        return _mm_loadu_si128((const __m128i *)from);
    if (bytes >= 8) {
        __m128i repeated_bits = _mm_cvtsi32_si128(8 * (16 - (int)bytes));
        return _mm_unpacklo_epi64(_mm_loadu_si64(from),
                                  _mm_srl_epi64(_mm_loadu_si64(from + bytes - 8), repeated_bits));
    }
    if (bytes >= 4) {
        uint64_t last = load_le32(from + bytes - 4);
        return _mm_cvtsi64_si128((long long)(load_le32(from) | last << 8 * (bytes - 4)));
    }
    return _mm_cvtsi32_si128(from[0] | from[bytes / 2] << 8 * (bytes / 2) |
                             from[bytes - 1] << 8 * (bytes - 1));
}

/* Returns what load_part would then give. */
SPECIALIZED __m128i store_part(uint8_t *to, __m128i block, size_t bytes)
{
    if (bytes >= AES_BLOCK) {
        _mm_storeu_si128((__m128i *)to, block);
        return block;
    }
    __m128i places = _mm_set_epi64x(0x0f0e0d0c0b0a0908, 0x0706050403020100);
    __m128i count = _mm_set1_epi8((char)bytes);
    uint64_t front = (uint64_t)_mm_cvtsi128_si64(block);
    if (bytes >= 8) {
        __m128i last_eight = _mm_add_epi8(count, _mm_sub_epi8(places, _mm_set1_epi8(8)));
        _mm_storeu_si64(to, block);
        _mm_storeu_si64(to + bytes - 8, _mm_shuffle_epi8(block, last_eight));
    } else if (bytes >= 4) {
        store_le32(to, (uint32_t)front);
        store_le32(to + bytes - 4, (uint32_t)(front >> 8 * (bytes - 4)));
    } else {
        to[0] = (uint8_t)front;
        to[bytes / 2] = (uint8_t)(front >> 8 * (bytes / 2));
        to[bytes - 1] = (uint8_t)(front >> 8 * (bytes - 1));
    }
    return block & _mm_cmpgt_epi8(count, places);
}

#endif
