#include "tools/bench/oracle.h"

#include "engine_core/base/util.h"

#include <openssl/evp.h>
#include <string.h>

static bool from_openssl(const struct bench_key *key, uint64_t blocks_before, const uint8_t *in,
                         uint8_t *out, size_t bytes)
{
    struct bench_key moved = *key;
    uint64_t carry = blocks_before;

    /* GCM's text is that of CTR from block 2 on, which can be entered at any offset. */
    if (key->cipher->family == CLAES_GCM) {
        moved.cipher = &claes_ciphers[key->cipher->id - CLAES_AES_128_GCM + CLAES_AES_128_CTR];
        memset(moved.iv + key->cipher->iv_bytes, 0, sizeof moved.iv - key->cipher->iv_bytes);
        carry += 2;
    }
    for (size_t i = sizeof moved.iv; i-- > 0; carry >>= 8) {
        carry += moved.iv[i];
        moved.iv[i] = (uint8_t)carry;
    }

    EVP_CIPHER *fetched = EVP_CIPHER_fetch(NULL, moved.cipher->name, "provider=default");
    void *context = fetched != NULL ? bench_evp_api.open(fetched, &moved) : NULL;
    bool done = context != NULL && bench_evp_api.repeat(context, in, out, bytes, 1);

    bench_evp_api.close(context);
    EVP_CIPHER_free(fetched);
    return done;
}

/* For 8-byte blocks, whose counter is one 64-bit number. */
static void run_routine(enum claes_host choice, const struct bench_key *key, uint64_t blocks_before,
                        const uint8_t *in, uint8_t *out, size_t bytes)
{
    const struct claes_algorithm *algorithm = key->cipher->algorithm;
    const struct claes_routine *routine = algorithm->routine(choice);
    const struct claes_mode *mode = claes_cipher_mode(key->cipher, !key->decrypt);
    struct claes_counter counter = {0, 0};
    struct claes_key schedule;

    for (size_t i = 0; i < sizeof counter.low; i++)
        counter.low = counter.low << 8 | (i < key->cipher->iv_bytes ? key->iv[i] : 0U);
    counter.low += blocks_before;
    routine->expand(&schedule, key->key, algorithm->key_bytes, mode->inverse_key);
    routine->run[mode->op](&schedule, in, out, bytes / sizeof counter.low, counter);
}

bool bench_oracle(const struct bench_key *key, uint64_t offset, const uint8_t *in, uint8_t *out,
                  size_t bytes)
{
    uint64_t blocks_before = offset / key->cipher->algorithm->block_bytes;
    uint8_t reference[1024];
    size_t compared = bytes < sizeof reference ? bytes : sizeof reference;

    if (key->cipher->algorithm->id != CLAES_MAGMA)
        return from_openssl(key, blocks_before, in, out, bytes);
    run_routine(CLAES_HOST_TTABLE, key, blocks_before, in, out, bytes);
    run_routine(CLAES_HOST_REFERENCE, key, blocks_before, in, reference, compared);
    return memcmp(out, reference, compared) == 0;
}

bool bench_oracle_tag(const struct bench_key *key, const uint8_t *in, size_t bytes,
                      uint8_t tag[BENCH_TAG_BYTES])
{
    EVP_CIPHER *fetched = EVP_CIPHER_fetch(NULL, key->cipher->name, "provider=default");
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    uint8_t text[16 * CLAES_KIB];
    int written;
    bool done = fetched != NULL && context != NULL &&
                EVP_EncryptInit_ex2(context, fetched, key->key, key->iv, NULL) &&
                EVP_EncryptUpdate(context, NULL, &written, key->aad, sizeof key->aad);

    for (size_t at = 0; at < bytes && done; at += sizeof text)
        done = EVP_EncryptUpdate(context, text, &written, in + at,
                                 (int)claes_min(sizeof text, bytes - at));
    done = done && EVP_EncryptFinal_ex(context, text, &written) &&
           EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, BENCH_TAG_BYTES, tag) > 0;
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(fetched);
    return done;
}
