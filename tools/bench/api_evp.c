#include "tools/bench/api.h"

#include <openssl/evp.h>

static void evp_close(void *context)
{
    EVP_CIPHER_CTX_free(context);
}

static void *evp_open(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    const uint8_t *iv = key->cipher->iv_bytes > 0 ? key->iv : NULL;
    bool padded = key->cipher->family == CLAES_ECB;

    /* With padding, decryption would hold each update's last block back. */
    if (context != NULL &&
        EVP_CipherInit_ex2(context, fetched, key->key, iv, !key->decrypt, NULL) &&
        (!padded || !key->decrypt || EVP_CIPHER_CTX_set_padding(context, 0)))
        return context;
    evp_close(context);
    return NULL;
}

static bool evp_repeat(void *context, const uint8_t *in, uint8_t *out, size_t bytes, size_t calls)
{
    int written = (int)bytes;

    for (; calls > 0; calls--) {
        if (!EVP_CipherUpdate(context, out, &written, in, (int)bytes))
            return false;
    }
    return written == (int)bytes;
}

const struct bench_api bench_evp_api = {evp_open, evp_repeat, evp_close};
