/* AES by the Armv8 cryptographic extension, on little-endian AArch64. */
#include "engine_core/host/aes_schedule.h"

#if defined(CLAES_ARM)
#include "engine_core/host/aes_armv8.h"

static inline uint8x16_t counter_block(uint64_t high, uint64_t low)
{
    return vrev64q_u8(vcombine_u8(vcreate_u8(high), vcreate_u8(low)));
}

SPECIALIZED void run_group(enum claes_op op, size_t count, const struct claes_key *key,
                           const uint8_t *in, uint8_t *out, struct claes_counter counter)
{
    uint8x16_t state[GROUP];
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        state[i] = op == CLAES_OP_CTR ? counter_block(counter.high, counter.low + i)
                                      : vld1q_u8(in + i * AES_BLOCK);
    }
    finish_group(op, count, state, key, 0, in, out);
}

SPECIALIZED void run(enum claes_op op, const struct claes_key *key, const uint8_t *in, uint8_t *out,
                     size_t blocks, struct claes_counter counter)
{
    UNROLLED
    for (size_t halvings = 0; halvings < 4; halvings++) {
        size_t count = (size_t)GROUP >> halvings;
        for (; blocks >= count; blocks -= count) {
            run_group(op, count, key, in, out, counter);
            in += count * AES_BLOCK;
            out += count * AES_BLOCK;
            counter.low += count;
        }
    }
}

#include "engine_core/host/entries.h"
#include "engine_core/host/xts_armv8.h"

/* With four equal columns ShiftRows changes nothing, which leaves SubBytes. */
static uint32_t sub_word(uint32_t word)
{
    uint8x16_t columns = vreinterpretq_u8_u32(vdupq_n_u32(word));
    return vgetq_lane_u32(vreinterpretq_u32_u8(vaeseq_u8(columns, vdupq_n_u8(0))), 0);
}

static void inv_mix_columns(uint32_t words[4])
{
    vst1q_u32(words, vreinterpretq_u32_u8(vaesimcq_u8(vreinterpretq_u8_u32(vld1q_u32(words)))));
}

static void expand(struct claes_key *key, const uint8_t *raw, size_t raw_bytes, bool decrypt)
{
    expand_words(key, raw, raw_bytes, sub_word);
    if (decrypt)
        invert_schedule(key, inv_mix_columns);
}

const struct claes_routine claes_aes_armv8 = {
    .name = "armv8",
    .nominal_rate = 4e9,
    .expand = expand,
    .run = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .run_uncached = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .gcm = &claes_gcm_armv8,
};
#endif
