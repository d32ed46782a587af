/* The functions of a claes_gcm_routine that need no code of its own, for a file that has defined
 *
 *     SPECIALIZED void run_gcm(bool decrypt, key, hash_key, hash, in, out, blocks, counter)
 *     hash_data, which is its `hash`
 *     ctr_blocks, which is its claes_blocks_fn for CTR */
#include "engine_core/host/words.h"

SPECIALIZED void run_bytes(bool decrypt, const struct claes_key *key,
                           const struct claes_hash_key *hash_key, struct claes_gcm_state *state,
                           const uint8_t *in, uint8_t *out, size_t bytes)
{
    size_t blocks = bytes / AES_BLOCK, tail = bytes % AES_BLOCK;
    run_gcm(decrypt, key, hash_key, state->hash, in, out, blocks, state->counter);
    state->counter = claes_gcm_count(state->counter, blocks);
    if (tail == 0)
        return;
    uint8_t last[AES_BLOCK] = {0};
    memcpy(last, in + bytes - tail, tail);
    if (decrypt)
        hash_data(hash_key, state->hash, last, tail);
    ctr_blocks(key, last, last, 1, state->counter);
    if (!decrypt)
        hash_data(hash_key, state->hash, last, tail);
    memcpy(out + bytes - tail, last, tail);
    explicit_bzero(last, sizeof last);
}

static void gcm_encrypt(const struct claes_key *key, const struct claes_hash_key *hash_key,
                        struct claes_gcm_state *state, const uint8_t *in, uint8_t *out,
                        size_t bytes)
{
    run_bytes(false, key, hash_key, state, in, out, bytes);
}

static void gcm_decrypt(const struct claes_key *key, const struct claes_hash_key *hash_key,
                        struct claes_gcm_state *state, const uint8_t *in, uint8_t *out,
                        size_t bytes)
{
    run_bytes(true, key, hash_key, state, in, out, bytes);
}

static void gcm_finish(const struct claes_key *key, const struct claes_hash_key *hash_key,
                       const struct claes_gcm_state *state, uint64_t aad_bytes, uint64_t text_bytes,
                       uint8_t *tag)
{
    uint8_t lengths[AES_BLOCK];
    store_be64(lengths, 8 * aad_bytes);
    store_be64(lengths + 8, 8 * text_bytes);
    hash_data(hash_key, memmove(tag, state->hash, AES_BLOCK), lengths, AES_BLOCK);
    ctr_blocks(key, tag, tag, 1,
               claes_gcm_count(state->counter, (size_t) ~(text_bytes / AES_BLOCK)));
}
