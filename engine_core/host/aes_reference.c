/* AES as FIPS-197 states it, one transformation at a time. The state is four columns, each a word
 * with row 0 lowest. */
#include "engine_core/host/aes_schedule.h"
#include "kernels/aes_sbox.h"

#define ENTRY(byte) byte,
static const uint8_t sbox[256] = {AES_SBOX(ENTRY)};
static const uint8_t inverse_sbox[256] = {AES_INVERSE_SBOX(ENTRY)};

static uint32_t substitute(uint32_t word, const uint8_t box[256])
{
    uint32_t result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8)
        result |= (uint32_t)box[word >> shift & 0xff] << shift;
    return result;
}

static void sub_bytes(uint32_t state[4], const uint8_t box[256])
{
    for (size_t column = 0; column < 4; column++)
        state[column] = substitute(state[column], box);
}

/* Row r moves left by r * `step` columns: 1 is ShiftRows, and 3 its inverse. */
static void shift_rows(uint32_t state[4], size_t step)
{
    uint32_t shifted[4] = {0};
    for (size_t column = 0; column < 4; column++) {
        for (size_t row = 0; row < 4; row++)
            shifted[column] |= state[(column + row * step) % 4] & 0xffU << 8 * row;
    }
    memcpy(state, shifted, sizeof shifted);
}

/* Multiplies each byte of a column by `factor` in GF(2^8). */
static uint32_t multiply(uint32_t column, unsigned factor)
{
    uint32_t product = 0;
    for (; factor != 0; factor >>= 1) {
        if (factor & 1)
            product ^= column;
        column = (column & 0x7f7f7f7f) << 1 ^ (column >> 7 & 0x01010101) * 0x1b;
    }
    return product;
}

/* Multiplies each column by the circulant matrix whose first row is (a, b, c, d). */
SPECIALIZED void mix(uint32_t state[4], unsigned a, unsigned b, unsigned c, unsigned d)
{
    for (size_t column = 0; column < 4; column++) {
        uint32_t word = state[column];
        state[column] = multiply(word, a) ^ multiply(ROTATE_LEFT(word, 24), b) ^
                        multiply(ROTATE_LEFT(word, 16), c) ^ multiply(ROTATE_LEFT(word, 8), d);
    }
}

static void mix_columns(uint32_t state[4])
{
    mix(state, 0x02, 0x03, 0x01, 0x01);
}

static void inv_mix_columns(uint32_t state[4])
{
    mix(state, 0x0e, 0x0b, 0x0d, 0x09);
}

static void add_round_key(uint32_t state[4], const struct claes_key *key, size_t round)
{
    for (size_t column = 0; column < 4; column++)
        state[column] ^= key->words[4 * round + column];
}

/* The cipher, or the equivalent inverse cipher, whose steps come in the same order. */
static void cipher(const struct claes_key *key, const uint8_t *in, uint8_t *out, bool inverse)
{
    uint32_t state[4];
    for (size_t column = 0; column < 4; column++)
        state[column] = load_le32(in + 4 * column);

    add_round_key(state, key, 0);
    for (size_t round = 1; round <= key->rounds; round++) {
        sub_bytes(state, inverse ? inverse_sbox : sbox);
        shift_rows(state, inverse ? 3 : 1);
        if (round < key->rounds)
            (inverse ? inv_mix_columns : mix_columns)(state);
        add_round_key(state, key, round);
    }

    for (size_t column = 0; column < 4; column++)
        store_le32(out + 4 * column, state[column]);
    explicit_bzero(state, sizeof state);
}

static void encrypt_blocks(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                           size_t blocks, struct claes_counter counter)
{
    (void)counter;
    for (size_t i = 0; i < blocks; i++)
        cipher(key, in + i * AES_BLOCK, out + i * AES_BLOCK, false);
}

static void decrypt_blocks(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                           size_t blocks, struct claes_counter counter)
{
    (void)counter;
    for (size_t i = 0; i < blocks; i++)
        cipher(key, in + i * AES_BLOCK, out + i * AES_BLOCK, true);
}

static void ctr_blocks(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                       struct claes_counter counter)
{
    uint8_t pad[AES_BLOCK];
    for (size_t i = 0; i < blocks; i++) {
        store_be64(pad, counter.high);
        store_be64(pad + 8, counter.low + i);
        cipher(key, pad, pad, false);
        claes_xor_portable(out + i * AES_BLOCK, in + i * AES_BLOCK, pad, AES_BLOCK);
    }
    explicit_bzero(pad, sizeof pad);
}

#include "engine_core/host/portable_modes.h"

static uint32_t sub_word(uint32_t word)
{
    return substitute(word, sbox);
}

void claes_aes_expand(struct claes_key *key, const uint8_t *raw, size_t raw_bytes, bool decrypt)
{
    expand_words(key, raw, raw_bytes, sub_word);
    if (decrypt)
        invert_schedule(key, inv_mix_columns);
}

const struct claes_routine claes_aes_reference = {
    .name = "reference",
    .nominal_rate = 0.05e9,
    .expand = claes_aes_expand,
    .run = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .run_uncached = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .gcm = &portable_gcm,
};
