/* GCM beside the two C routines. */
#include "engine_core/host/routines.h"
#include "engine_core/host/words.h"

static void multiply(uint8_t *a, const uint8_t *b)
{
    uint64_t high = load_be64(b), low = load_be64(b + 8), sum_high = 0, sum_low = 0;
    for (size_t bit = 0; bit < 128; bit++) {
        uint64_t mask = 0 - (uint64_t)(a[bit / 8] >> (7 - bit % 8) & 1);
        uint64_t overflow = 0 - (low & 1);
        sum_high ^= high & mask;
        sum_low ^= low & mask;
        low = low >> 1 | high << 63;
        high = high >> 1 ^ (overflow & UINT64_C(0xe1) << 56);
    }
    store_be64(a, sum_high);
    store_be64(a + 8, sum_low);
}

static void hash_data(const struct claes_hash_key *hash_key, uint8_t *hash, const uint8_t *data,
                      size_t bytes)
{
    for (size_t at = 0; at < bytes; at += AES_BLOCK) {
        claes_xor_portable(hash, hash, data + at, bytes - at < AES_BLOCK ? bytes - at : AES_BLOCK);
        multiply(hash, hash_key->h);
    }
}

static void expand(struct claes_hash_key *hash_key, const struct claes_key *key)
{
    memset(hash_key->h, 0, AES_BLOCK);
    claes_aes_ttable.run[CLAES_OP_ENCRYPT](key, hash_key->h, hash_key->h, 1,
                                           (struct claes_counter){0});
}

static void run(bool decrypt, const struct claes_key *key, const struct claes_hash_key *hash_key,
                uint8_t *hash, const uint8_t *in, uint8_t *out, size_t blocks,
                struct claes_counter counter)
{
    for (size_t at = 0; at < blocks * AES_BLOCK; at += AES_BLOCK) {
        if (decrypt)
            hash_data(hash_key, hash, in + at, AES_BLOCK);
        claes_aes_ttable.run[CLAES_OP_CTR](key, in + at, out + at, 1, counter);
        if (!decrypt)
            hash_data(hash_key, hash, out + at, AES_BLOCK);
        counter.low = counter.low >> 32 << 32 | (uint32_t)(counter.low + 1);
    }
}

static void encrypt(const struct claes_key *key, const struct claes_hash_key *hash_key,
                    uint8_t *hash, const uint8_t *in, uint8_t *out, size_t blocks,
                    struct claes_counter counter)
{
    run(false, key, hash_key, hash, in, out, blocks, counter);
}

static void decrypt(const struct claes_key *key, const struct claes_hash_key *hash_key,
                    uint8_t *hash, const uint8_t *in, uint8_t *out, size_t blocks,
                    struct claes_counter counter)
{
    run(true, key, hash_key, hash, in, out, blocks, counter);
}

const struct claes_gcm_routine claes_gcm_reference = {
    expand, multiply, hash_data, {encrypt, decrypt}, {encrypt, decrypt}};
const struct claes_gcm_routine claes_gcm_ttable = {
    expand, multiply, hash_data, {encrypt, decrypt}, {encrypt, decrypt}};
