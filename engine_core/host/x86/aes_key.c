/* The AES key schedule, four words at a time and with no table. SubWord comes from AESENCLAST,
 * which is several times faster than AESKEYGENASSIST: with four equal columns its ShiftRows changes
 * nothing, and its key operand adds the round constant. */
#include "engine_core/host/routines.h"

#include <immintrin.h>

/* Byte orders that put one word, rotated or not, in all four columns. */
enum { WORD_1_ROTATED = 0x04070605, WORD_3_ROTATED = 0x0c0f0e0d, WORD_3 = 0x0f0e0d0c };

static const int round_constants[] = {0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36};

static inline __m128i load(const void *from)
{
    return _mm_loadu_si128(from);
}

static inline void store(void *to, __m128i words)
{
    _mm_storeu_si128(to, words);
}

static inline __m128i pick(__m128i words, int order)
{
    return _mm_shuffle_epi8(words, _mm_set1_epi32(order));
}

static inline __m128i sub_word(__m128i words, int order, int constant)
{
    return _mm_aesenclast_si128(pick(words, order), _mm_set1_epi32(constant));
}

/* The four words that lie one key's length after `earlier`: its running XOR, plus `carried`. */
static inline __m128i next_words(__m128i earlier, __m128i carried)
{
    earlier ^= _mm_slli_epi64(earlier, 32);
    earlier ^= _mm_shuffle_epi8(earlier, _mm_set_epi32(0x07060504, 0x07060504, -1, -1));
    return earlier ^ carried;
}

static void expand_128(uint32_t *words, const uint8_t *raw)
{
    __m128i key = load(raw);
    store(words, key);
    UNROLLED
    for (size_t step = 0; step < 10; step++) {
        key = next_words(key, sub_word(key, WORD_3_ROTATED, round_constants[step]));
        store(words + 4 * (step + 1), key);
    }
}

/* Six words a step: four in `front`, and two in the low half of `back`. */
static void expand_192(uint32_t *words, const uint8_t *raw)
{
    __m128i front = load(raw);
    __m128i back = _mm_loadu_si64(raw + 16);
    store(words, front);
    UNROLLED
    for (size_t step = 0; step < 8; step++) {
        _mm_storeu_si64(words + 6 * step + 4, back);
        front = next_words(front, sub_word(back, WORD_1_ROTATED, round_constants[step]));
        store(words + 6 * step + 6, front);
        back = next_words(back, pick(front, WORD_3));
    }
}

static void expand_256(uint32_t *words, const uint8_t *raw)
{
    __m128i front = load(raw);
    __m128i back = load(raw + 16);
    store(words, front);
    UNROLLED
    for (size_t step = 0; step < 7; step++) {
        store(words + 8 * step + 4, back);
        front = next_words(front, sub_word(back, WORD_3_ROTATED, round_constants[step]));
        store(words + 8 * step + 8, front);
        back = next_words(back, sub_word(front, WORD_3, 0));
    }
}

static void invert(uint32_t *front, uint32_t *back)
{
    __m128i first = load(front);
    store(front, load(back));
    store(back, first);
    for (front += 4, back -= 4; front <= back; front += 4, back -= 4) {
        __m128i early = _mm_aesimc_si128(load(front));
        store(front, _mm_aesimc_si128(load(back)));
        store(back, early);
    }
}

void claes_aesni_expand(struct claes_key *key, const uint8_t *raw, size_t raw_bytes, bool decrypt)
{
    size_t rounds = raw_bytes / 4 + 6;
    key->rounds = (uint32_t)rounds;
    if (raw_bytes == 16)
        expand_128(key->words, raw);
    else if (raw_bytes == 24)
        expand_192(key->words, raw);
    else
        expand_256(key->words, raw);
    if (decrypt)
        invert(key->words, &key->words[4 * rounds]);
}
