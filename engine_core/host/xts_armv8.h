/* XTS by the Armv8 AES instructions, to follow aes_armv8.h. The integer units, otherwise idle, step
 * the tweak. */
#include "engine_core/host/tweak.h"

/* Returns the tweak that follows the group. */
SPECIALIZED struct claes_counter xts_group(enum claes_op op, size_t count,
                                           const struct claes_key *key, const uint8_t *in,
                                           uint8_t *out, struct claes_counter tweak)
{
    uint8x16_t state[GROUP], masks[GROUP];
    size_t rounds = key->rounds, round = 0;
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        masks[i] = vcombine_u8(vcreate_u8(tweak.low), vcreate_u8(tweak.high));
        state[i] = veorq_u8(vld1q_u8(in + i * AES_BLOCK), masks[i]);
        tweak = claes_tweak_shift(tweak, 1);
    }
    do {
        run_round(op, count, state, key, round);
    } while (++round < rounds - 1);

    uint8x16_t added = round_key(key, rounds - 1);
    uint8x16_t last = round_key(key, rounds);
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        uint8x16_t block =
            op == CLAES_OP_DECRYPT ? vaesdq_u8(state[i], added) : vaeseq_u8(state[i], added);
        vst1q_u8(out + i * AES_BLOCK, veorq_u8(block, veorq_u8(last, masks[i])));
    }
    return tweak;
}

SPECIALIZED void run_xts(enum claes_op op, const struct claes_key *key, const uint8_t *in,
                         uint8_t *out, size_t blocks, struct claes_counter tweak)
{
    UNROLLED
    for (size_t halvings = 0; halvings < 4; halvings++) {
        size_t count = (size_t)GROUP >> halvings;
        for (; blocks >= count; blocks -= count) {
            tweak = xts_group(op, count, key, in, out, tweak);
            in += count * AES_BLOCK;
            out += count * AES_BLOCK;
        }
    }
}

static void xts_encrypt(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                        struct claes_counter tweak)
{
    run_xts(CLAES_OP_ENCRYPT, key, in, out, blocks, tweak);
}

static void xts_decrypt(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                        struct claes_counter tweak)
{
    run_xts(CLAES_OP_DECRYPT, key, in, out, blocks, tweak);
}
