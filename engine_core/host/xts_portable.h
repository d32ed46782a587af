/* XTS for the two C routines, to follow their encrypt_blocks and decrypt_blocks. */
#include "engine_core/host/tweak.h"

/* The masked block stays out of the caller's memory: beside the text, it would give the tweak. */
SPECIALIZED void run_xts(claes_blocks_fn *ecb, const struct claes_key *key, const uint8_t *in,
                         uint8_t *out, size_t blocks, struct claes_counter tweak)
{
    uint8_t masked[AES_BLOCK];
    for (size_t at = 0; at < blocks * AES_BLOCK; at += AES_BLOCK) {
        claes_tweak_add(masked, in + at, tweak);
        ecb(key, masked, masked, 1, (struct claes_counter){0});
        claes_tweak_add(out + at, masked, tweak);
        tweak = claes_tweak_shift(tweak, 1);
    }
    explicit_bzero(masked, sizeof masked);
}

static void xts_encrypt(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                        struct claes_counter tweak)
{
    run_xts(encrypt_blocks, key, in, out, blocks, tweak);
}

static void xts_decrypt(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                        struct claes_counter tweak)
{
    run_xts(decrypt_blocks, key, in, out, blocks, tweak);
}
