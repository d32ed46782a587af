/* GCM and XTS for a CPU that has AES instructions but no carry-less multiplication, as some
 * hypervisors present it. */
#include "engine_core/host/routines.h"

#if defined(CLAES_X86) || defined(CLAES_ARM)
#if defined(CLAES_X86)
#define AES claes_aes_aesni
#define NAME "aesni"
#else
#define AES claes_aes_armv8
#define NAME "armv8"
#endif

static void expand(struct claes_key *key, const uint8_t *raw, size_t raw_bytes, bool decrypt)
{
    AES.expand(key, raw, raw_bytes, decrypt);
}

SPECIALIZED void run(enum claes_op op, const struct claes_key *key, const uint8_t *in, uint8_t *out,
                     size_t blocks, struct claes_counter counter)
{
    AES.run[op](key, in, out, blocks, counter);
}

#include "engine_core/host/entries.h"
#include "engine_core/host/portable_modes.h"

const struct claes_routine claes_aes_without_clmul = {
    .name = NAME "+portable",
    .nominal_rate = 0.4e9, /* GHASH sets the pace. */
    .expand = expand,
    .run = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .run_uncached = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .gcm = &portable_gcm,
};
#endif
