/* The programming interfaces through which contenders are driven. */
#ifndef CLAES_BENCH_API_H
#define CLAES_BENCH_API_H

#include "engine_core/engine.h"

#include <openssl/types.h>

struct bench_key {
    const struct claes_cipher *cipher;
    bool decrypt;
    uint8_t key[CLAES_MAX_KEY];
    uint8_t iv[CLAES_MAX_BLOCK];
};

struct bench_api {
    /* A keyed context, or NULL. `fetched` is NULL for interfaces other than EVP. */
    void *(*open)(const EVP_CIPHER *fetched, const struct bench_key *key);
    /* Makes the same update of whole blocks `calls` times. The loop is in here so that each
     * interface pays for its own calls and for nothing else. */
    bool (*repeat)(void *context, const uint8_t *in, uint8_t *out, size_t bytes, size_t calls);
    void (*close)(void *context);
};

extern const struct bench_api bench_evp_api;

/* A loop over OpenSSL's AES_encrypt or AES_decrypt, for AES-ECB only. NULL, with the reason in
 * `absence`, where libcrypto was built without them. */
const struct bench_api *bench_aes_encrypt_api(const char **absence);

/* libgcrypt, for AES only. NULL, with the reason in `absence`, where it cannot be had. */
const struct bench_api *bench_gcrypt_api(const char **absence);

#endif
