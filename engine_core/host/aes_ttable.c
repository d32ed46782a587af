/* AES by T-tables: one lookup does a byte's SubBytes and its share of MixColumns. The lookups are
 * indexed by secrets, so this routine is not constant-time. */
#include "engine_core/host/aes_schedule.h"
#include "kernels/aes_sbox.h"

/* A byte in row 0 times (Inv)MixColumns' first column. Lower rows give the same, rotated. */
#define MIXED(s) (0x01010100U * (s) ^ 0x01000001U * XTIME(s))
#define UNMIXED(s)                                                                                 \
    (0x01010100U * (s) ^ 0x01000001U * XTIME(s) ^ 0x00010001U * XTIME(XTIME(s)) ^                  \
     0x01010101U * XTIME(XTIME(XTIME(s))))

#define MIXED_0(s) MIXED(s),
#define MIXED_1(s) ROTATE_LEFT(MIXED(s), 8),
#define MIXED_2(s) ROTATE_LEFT(MIXED(s), 16),
#define MIXED_3(s) ROTATE_LEFT(MIXED(s), 24),
#define UNMIXED_0(s) UNMIXED(s),
#define UNMIXED_1(s) ROTATE_LEFT(UNMIXED(s), 8),
#define UNMIXED_2(s) ROTATE_LEFT(UNMIXED(s), 16),
#define UNMIXED_3(s) ROTATE_LEFT(UNMIXED(s), 24),
#define PLAIN(s) s,

struct tables {
    _Alignas(64) uint32_t row[4][256];
    uint8_t sbox[256]; /* For the last round, which does not mix. */
};

static const struct tables forward = {
    .row = {{AES_SBOX(MIXED_0)}, {AES_SBOX(MIXED_1)}, {AES_SBOX(MIXED_2)}, {AES_SBOX(MIXED_3)}},
    .sbox = {AES_SBOX(PLAIN)},
};

static const struct tables inverse = {
    .row = {{AES_INVERSE_SBOX(UNMIXED_0)},
            {AES_INVERSE_SBOX(UNMIXED_1)},
            {AES_INVERSE_SBOX(UNMIXED_2)},
            {AES_INVERSE_SBOX(UNMIXED_3)}},
    .sbox = {AES_INVERSE_SBOX(PLAIN)},
};

/* Makes the compiler finish computing `word` here. Left alone, it gathers a round's lookups before
 * adding any, and spills them to the stack. */
static inline uint32_t settled(uint32_t word)
{
    __asm__("" : "+r"(word));
    return word;
}

/* Goes source column by source column, so that each is used up before the next is touched: the
 * old and the new state then fit the registers of x86-64 together. */
SPECIALIZED void one_round(uint32_t state[4], const uint32_t *round_key, bool decrypt, bool last)
{
    const struct tables *tables = decrypt ? &inverse : &forward;
    uint32_t next[4] = {round_key[0], round_key[1], round_key[2], round_key[3]};
    UNROLLED
    for (size_t column = 0; column < 4; column++) {
        UNROLLED
        for (size_t row = 0; row < 4; row++) {
            size_t byte = state[column] >> 8 * row & 0xff;
            size_t target = (decrypt ? column + row : column - row) % 4;
            uint32_t share =
                last ? (uint32_t)tables->sbox[byte] << 8 * row : tables->row[row][byte];
            next[target] = settled(next[target] ^ share);
        }
    }
    UNROLLED
    for (size_t column = 0; column < 4; column++)
        state[column] = next[column];
}

SPECIALIZED void run(enum claes_op op, const struct claes_key *key, const uint8_t *in, uint8_t *out,
                     size_t blocks, struct claes_counter counter)
{
    const uint32_t *last_key = &key->words[4 * (size_t)key->rounds];
    for (; blocks > 0; blocks--, in += AES_BLOCK, out += AES_BLOCK, counter.low++) {
        uint32_t state[4];
        UNROLLED
        for (size_t column = 0; column < 4; column++) {
            uint64_t half = __builtin_bswap64(column < 2 ? counter.high : counter.low);
            state[column] = op == CLAES_OP_CTR ? (uint32_t)(half >> column % 2 * 32)
                                               : load_le32(in + 4 * column);
            state[column] ^= key->words[column];
        }

        for (const uint32_t *round_key = &key->words[4]; round_key != last_key; round_key += 4)
            one_round(state, round_key, op == CLAES_OP_DECRYPT, false);
        one_round(state, last_key, op == CLAES_OP_DECRYPT, true);

        UNROLLED
        for (size_t column = 0; column < 4; column++) {
            uint32_t text = op == CLAES_OP_CTR ? load_le32(in + 4 * column) : 0;
            store_le32(out + 4 * column, state[column] ^ text);
        }
    }
}

#include "engine_core/host/entries.h"
#include "engine_core/host/portable_modes.h"

const struct claes_routine claes_aes_ttable = {
    .name = "ttable",
    .nominal_rate = 0.25e9,
    .expand = claes_aes_expand,
    .run = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .run_uncached = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .gcm = &portable_gcm,
};
