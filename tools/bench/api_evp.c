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
        (!padded || !key->decrypt || EVP_CIPHER_CTX_set_padding(context, 0))) {
        if (bench_whole_messages(key->cipher) || bench_data_units(key->cipher))
            EVP_CIPHER_CTX_set_app_data(context, (void *)key);
        return context;
    }
    evp_close(context);
    return NULL;
}

static bool evp_message(EVP_CIPHER_CTX *context, const struct bench_key *key, const uint8_t *in,
                        uint8_t *out, int bytes)
{
    const uint8_t *right = bench_tag(key, in);
    uint8_t tag[BENCH_TAG_BYTES];
    int written;

    if (!EVP_CipherInit_ex2(context, NULL, NULL, key->iv, -1, NULL) ||
        !EVP_CipherUpdate(context, NULL, &written, key->aad, sizeof key->aad) ||
        !EVP_CipherUpdate(context, out, &written, in, bytes) || written != bytes)
        return false;
    if (key->decrypt)
        return EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, sizeof tag, (void *)right) > 0 &&
               EVP_CipherFinal_ex(context, out + bytes, &written);
    return EVP_CipherFinal_ex(context, out + bytes, &written) &&
           EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, sizeof tag, tag) > 0 &&
           memcmp(tag, right, sizeof tag) == 0;
}

static bool evp_repeat(void *context, const uint8_t *in, uint8_t *out, size_t bytes, size_t calls)
{
    const struct bench_key *messages = EVP_CIPHER_CTX_get_app_data(context);
    int written = (int)bytes;

    for (; messages != NULL && bench_data_units(messages->cipher) && calls > 0; calls--) {
        if (!EVP_CipherInit_ex2(context, NULL, NULL, messages->iv, -1, NULL) ||
            !EVP_CipherUpdate(context, out, &written, in, (int)bytes))
            return false;
    }
    for (; messages != NULL && calls > 0; calls--) {
        if (!evp_message(context, messages, in, out, (int)bytes))
            return false;
    }
    for (; calls > 0; calls--) {
        if (!EVP_CipherUpdate(context, out, &written, in, (int)bytes))
            return false;
    }
    return written == (int)bytes;
}

const struct bench_api bench_evp_api = {evp_open, evp_repeat, evp_close};
