#include "tools/enc/split.h"

#include <openssl/evp.h>
#include <openssl/provider.h>
#include <string.h>

enum enc_split enc_split_of(const EVP_CIPHER *cipher, bool decrypt)
{
    const char *provider = OSSL_PROVIDER_get0_name(EVP_CIPHER_get0_provider(cipher));

    /* Another provider may mean more by a mode: GOST's CFB and CTR change the key as they go. */
    if (strcmp(provider, "default") != 0 && strcmp(provider, "legacy") != 0)
        return ENC_SPLIT_NEVER;
    switch (EVP_CIPHER_get_mode(cipher)) {
    case EVP_CIPH_ECB_MODE:
        return ENC_SPLIT_NO_IV;
    case EVP_CIPH_CBC_MODE:
    case EVP_CIPH_CFB_MODE:
        return decrypt ? ENC_SPLIT_LAST_BLOCK : ENC_SPLIT_NEVER;
    case EVP_CIPH_CTR_MODE:
        return ENC_SPLIT_COUNTER;
    default:
        return ENC_SPLIT_NEVER;
    }
}

void enc_split_advance(enum enc_split split, uint8_t *iv, size_t iv_bytes,
                       const struct io_batch *batch)
{
    if (split == ENC_SPLIT_LAST_BLOCK) {
        memcpy(iv, batch->data + batch->bytes - iv_bytes, iv_bytes);
    } else if (split == ENC_SPLIT_COUNTER) { /* The whole IV is one big-endian number. */
        size_t carry = batch->bytes / iv_bytes;
        for (size_t i = iv_bytes; i-- > 0; carry >>= 8) {
            carry += iv[i];
            iv[i] = (uint8_t)carry;
        }
    }
}
