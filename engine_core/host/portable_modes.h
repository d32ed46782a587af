/* XTS and GCM with no carry-less multiplication, to follow a routine's encrypt_blocks,
 * decrypt_blocks and ctr_blocks. They add no branch or address that depends on a secret. */
#include "engine_core/host/tweak.h"
#include "engine_core/host/words.h"

/* Blocks for each call of those three: enough to repay its setup, and well within the cache. */
enum { STRETCH = 128 };

/* The masked blocks stay out of the caller's memory: beside the text, they would give the tweak. */
SPECIALIZED void run_xts(claes_blocks_fn *ecb, const struct claes_key *key, const uint8_t *in,
                         uint8_t *out, size_t blocks, struct claes_counter tweak)
{
    uint8_t masked[STRETCH][AES_BLOCK];
    struct claes_counter tweaks[STRETCH + 1];
    size_t most = blocks < STRETCH ? blocks : STRETCH;
    tweaks[0] = tweak;
    while (blocks > 0) {
        size_t count = blocks < STRETCH ? blocks : STRETCH;
        for (size_t i = 0; i < count; i++, in += AES_BLOCK) {
            claes_tweak_add(masked[i], in, tweaks[i]);
            tweaks[i + 1] = claes_tweak_shift(tweaks[i], 1);
        }
        ecb(key, (uint8_t *)masked, (uint8_t *)masked, count, (struct claes_counter){0});
        for (size_t i = 0; i < count; i++, out += AES_BLOCK)
            claes_tweak_add(out, masked[i], tweaks[i]);
        tweaks[0] = tweaks[count];
        blocks -= count;
    }
    explicit_bzero(masked, most * sizeof *masked);
    explicit_bzero(tweaks, (most + 1) * sizeof *tweaks);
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

static void expand_hash_key(struct claes_hash_key *hash_key, const struct claes_key *key)
{
    hash_key->in_counter = false;
    memset(hash_key->h, 0, AES_BLOCK);
    encrypt_blocks(key, hash_key->h, hash_key->h, 1, (struct claes_counter){0});
}

/* By way of ECB: CTR would have to be split at the wrap, and may branch on a secret counter. */
SPECIALIZED void run_gcm(bool decrypt, const struct claes_key *key,
                         const struct claes_hash_key *hash_key, uint8_t *hash, const uint8_t *in,
                         uint8_t *out, size_t blocks, struct claes_counter counter)
{
    uint8_t pad[STRETCH * AES_BLOCK];
    size_t left = blocks * AES_BLOCK, most = left < sizeof pad ? left : sizeof pad;
    for (size_t bytes; left > 0; in += bytes, out += bytes, left -= bytes) {
        bytes = left < sizeof pad ? left : sizeof pad;
        for (size_t at = 0; at < bytes; at += AES_BLOCK, counter = claes_gcm_count(counter, 1)) {
            store_be64(pad + at, counter.high);
            store_be64(pad + at + 8, counter.low);
        }
        encrypt_blocks(key, pad, pad, bytes / AES_BLOCK, (struct claes_counter){0});
        if (decrypt)
            claes_ghash_portable(hash_key, hash, in, bytes);
        claes_xor(out, in, pad, bytes, false);
        if (!decrypt)
            claes_ghash_portable(hash_key, hash, out, bytes);
    }
    explicit_bzero(pad, most);
}

static void hash_data(const struct claes_hash_key *hash_key, uint8_t *hash, const uint8_t *data,
                      size_t bytes)
{
    claes_ghash_portable(hash_key, hash, data, bytes);
}

#include "engine_core/host/gcm_entries.h"

static const struct claes_gcm_routine portable_gcm = {
    expand_hash_key, claes_multiply_portable,    hash_data,
    gcm_finish,      {gcm_encrypt, gcm_decrypt}, {gcm_encrypt, gcm_decrypt}};
