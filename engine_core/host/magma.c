/* Magma (RFC 8891), step by step and by tables. Decryption is encryption with the round keys
 * reversed. Both routines index tables by secrets, so neither is constant-time. */
#include "engine_core/host/routines.h"
#include "engine_core/host/words.h"
#include "kernels/magma_sbox.h"

enum { BLOCK = 8, ROUNDS = 32, GROUP = 4 };

/* The key's eight words three times forward, then once backward. */
static void expand(struct claes_key *key, const uint8_t *raw, size_t raw_bytes, bool decrypt)
{
    (void)raw_bytes;
    key->rounds = ROUNDS;
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t word = round < 24 ? round % 8 : 31 - round;
        key->words[decrypt ? 31 - round : round] = __builtin_bswap32(load_le32(raw + 4 * word));
    }
}

static const uint8_t pi[8][16] = MAGMA_SBOX;

/* The RFC's g[k](a). */
static uint32_t reference_g(uint32_t round_key, uint32_t half)
{
    uint32_t sum = half + round_key;
    uint32_t substituted = 0;
    for (unsigned nibble = 0; nibble < 8; nibble++)
        substituted |= (uint32_t)pi[nibble][sum >> 4 * nibble & 15] << 4 * nibble;
    return ROTATE_LEFT(substituted, 11);
}

static uint64_t reference_block(const struct claes_key *key, uint64_t block)
{
    uint32_t a1 = (uint32_t)(block >> 32);
    uint32_t a0 = (uint32_t)block;
    for (size_t round = 0; round < ROUNDS; round++) {
        uint32_t next = reference_g(key->words[round], a0) ^ a1;
        a1 = a0;
        a0 = next;
    }
    return (uint64_t)a0 << 32 | a1; /* The last round does not swap. */
}

static void reference_ecb(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                          size_t blocks, struct claes_counter counter)
{
    (void)counter;
    for (size_t i = 0; i < blocks; i++)
        store_be64(out + i * BLOCK, reference_block(key, load_be64(in + i * BLOCK)));
}

static void reference_ctr(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                          size_t blocks, struct claes_counter counter)
{
    for (size_t i = 0; i < blocks; i++) {
        uint64_t pad = reference_block(key, counter.low + i);
        store_be64(out + i * BLOCK, load_be64(in + i * BLOCK) ^ pad);
    }
}

/* table[n][b] is what byte n of the sum, of value b, gives after substitution and rotation. */
/* clang-format off */
#define ENTRY(high, low, bits) ROTATE_LEFT((high) << 4 | (low), bits)
#define ROW(high, low_pi, bits) \
    ENTRY(high, MAGMA_ENTRY(low_pi, 0), bits), ENTRY(high, MAGMA_ENTRY(low_pi, 1), bits), \
    ENTRY(high, MAGMA_ENTRY(low_pi, 2), bits), ENTRY(high, MAGMA_ENTRY(low_pi, 3), bits), \
    ENTRY(high, MAGMA_ENTRY(low_pi, 4), bits), ENTRY(high, MAGMA_ENTRY(low_pi, 5), bits), \
    ENTRY(high, MAGMA_ENTRY(low_pi, 6), bits), ENTRY(high, MAGMA_ENTRY(low_pi, 7), bits), \
    ENTRY(high, MAGMA_ENTRY(low_pi, 8), bits), ENTRY(high, MAGMA_ENTRY(low_pi, 9), bits), \
    ENTRY(high, MAGMA_ENTRY(low_pi, 10), bits), ENTRY(high, MAGMA_ENTRY(low_pi, 11), bits), \
    ENTRY(high, MAGMA_ENTRY(low_pi, 12), bits), ENTRY(high, MAGMA_ENTRY(low_pi, 13), bits), \
    ENTRY(high, MAGMA_ENTRY(low_pi, 14), bits), ENTRY(high, MAGMA_ENTRY(low_pi, 15), bits)
#define TABLE(high_pi, low_pi, bits) { \
    ROW(MAGMA_ENTRY(high_pi, 0), low_pi, bits), ROW(MAGMA_ENTRY(high_pi, 1), low_pi, bits), \
    ROW(MAGMA_ENTRY(high_pi, 2), low_pi, bits), ROW(MAGMA_ENTRY(high_pi, 3), low_pi, bits), \
    ROW(MAGMA_ENTRY(high_pi, 4), low_pi, bits), ROW(MAGMA_ENTRY(high_pi, 5), low_pi, bits), \
    ROW(MAGMA_ENTRY(high_pi, 6), low_pi, bits), ROW(MAGMA_ENTRY(high_pi, 7), low_pi, bits), \
    ROW(MAGMA_ENTRY(high_pi, 8), low_pi, bits), ROW(MAGMA_ENTRY(high_pi, 9), low_pi, bits), \
    ROW(MAGMA_ENTRY(high_pi, 10), low_pi, bits), ROW(MAGMA_ENTRY(high_pi, 11), low_pi, bits), \
    ROW(MAGMA_ENTRY(high_pi, 12), low_pi, bits), ROW(MAGMA_ENTRY(high_pi, 13), low_pi, bits), \
    ROW(MAGMA_ENTRY(high_pi, 14), low_pi, bits), ROW(MAGMA_ENTRY(high_pi, 15), low_pi, bits) }
/* clang-format on */

static const _Alignas(64) uint32_t table[4][256] = {
    TABLE(MAGMA_PI_1, MAGMA_PI_0, 11),
    TABLE(MAGMA_PI_3, MAGMA_PI_2, 19),
    TABLE(MAGMA_PI_5, MAGMA_PI_4, 27),
    TABLE(MAGMA_PI_7, MAGMA_PI_6, 3),
};

SPECIALIZED void table_round(size_t count, uint32_t *target, const uint32_t *source,
                             uint32_t round_key)
{
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        uint32_t sum = source[i] + round_key;
        target[i] ^= table[0][sum & 0xff] ^ table[1][sum >> 8 & 0xff] ^ table[2][sum >> 16 & 0xff] ^
                     table[3][sum >> 24];
    }
}

/* A block is one chain of dependent lookups, so `count` of them go side by side. */
SPECIALIZED void table_group(bool ctr, size_t count, const struct claes_key *key, const uint8_t *in,
                             uint8_t *out, uint64_t counter)
{
    uint32_t a1[GROUP];
    uint32_t a0[GROUP];
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        uint64_t block = ctr ? counter + i : load_be64(in + i * BLOCK);
        a1[i] = (uint32_t)(block >> 32);
        a0[i] = (uint32_t)block;
    }
#pragma GCC unroll 1
    for (const uint32_t *pair = key->words; pair != key->words + ROUNDS; pair += 2) {
        table_round(count, a1, a0, pair[0]);
        table_round(count, a0, a1, pair[1]);
    }
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        uint64_t text = ctr ? load_be64(in + i * BLOCK) : 0;
        store_be64(out + i * BLOCK, ((uint64_t)a0[i] << 32 | a1[i]) ^ text);
    }
}

SPECIALIZED void table_run(bool ctr, const struct claes_key *key, const uint8_t *in, uint8_t *out,
                           size_t blocks, uint64_t counter)
{
    size_t done = 0;
    for (; blocks - done >= GROUP; done += GROUP)
        table_group(ctr, GROUP, key, in + done * BLOCK, out + done * BLOCK, counter + done);
    for (; blocks - done >= 2; done += 2)
        table_group(ctr, 2, key, in + done * BLOCK, out + done * BLOCK, counter + done);
    if (done < blocks)
        table_group(ctr, 1, key, in + done * BLOCK, out + done * BLOCK, counter + done);
}

static void table_ecb(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                      struct claes_counter counter)
{
    table_run(false, key, in, out, blocks, counter.low);
}

static void table_ctr(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                      struct claes_counter counter)
{
    table_run(true, key, in, out, blocks, counter.low);
}

static const struct claes_routine reference = {
    .name = "reference",
    .nominal_rate = 0.035e9,
    .expand = expand,
    .run = {reference_ecb, reference_ecb, reference_ctr},
    .run_uncached = {reference_ecb, reference_ecb, reference_ctr},
};

static const struct claes_routine ttable = {
    .name = "ttable",
    .nominal_rate = 0.17e9,
    .expand = expand,
    .run = {table_ecb, table_ecb, table_ctr},
    .run_uncached = {table_ecb, table_ecb, table_ctr},
};

const struct claes_routine *claes_magma_routine(enum claes_host choice)
{
    return choice == CLAES_HOST_REFERENCE ? &reference : &ttable;
}
