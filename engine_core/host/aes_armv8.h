/* The rounds that the Armv8 routines share. AESE and AESD add the key first, so these rounds are
 * offset by one from FIPS-197's. */
#ifndef CLAES_HOST_AES_ARMV8_H
#define CLAES_HOST_AES_ARMV8_H

#include "engine_core/host/routines.h"

#include <arm_neon.h>

enum { GROUP = 8 }; /* Blocks in flight: enough for cores with four AES pipes. */

static inline uint8x16_t round_key(const struct claes_key *key, size_t round)
{
    return vreinterpretq_u8_u32(vld1q_u32(&key->words[4 * round]));
}

SPECIALIZED void run_round(enum claes_op op, size_t count, uint8x16_t *state,
                           const struct claes_key *key, size_t round)
{
    uint8x16_t added = round_key(key, round);
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        state[i] = op == CLAES_OP_DECRYPT ? vaesimcq_u8(vaesdq_u8(state[i], added))
                                          : vaesmcq_u8(vaeseq_u8(state[i], added));
    }
}

/* Runs the rounds from `round` on, which is at most 8, and stores the blocks. Only CTR reads `in`.
 */
SPECIALIZED void finish_group(enum claes_op op, size_t count, uint8x16_t *state,
                              const struct claes_key *key, size_t round, const uint8_t *in,
                              uint8_t *out)
{
    size_t rounds = key->rounds;
    do {
        run_round(op, count, state, key, round);
    } while (++round < rounds - 1);

    uint8x16_t added = round_key(key, rounds - 1);
    uint8x16_t last = round_key(key, rounds);
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        uint8x16_t block =
            op == CLAES_OP_DECRYPT ? vaesdq_u8(state[i], added) : vaeseq_u8(state[i], added);
        uint8x16_t mask = op == CLAES_OP_CTR ? veorq_u8(last, vld1q_u8(in + i * AES_BLOCK)) : last;
        vst1q_u8(out + i * AES_BLOCK, veorq_u8(block, mask));
    }
}

#endif
