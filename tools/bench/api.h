/* The programming interfaces through which contenders are driven. */
#ifndef CLAES_BENCH_API_H
#define CLAES_BENCH_API_H

#include "engine_core/engine.h"

#include <openssl/types.h>
#include <string.h>

enum { BENCH_AAD_BYTES = 13, BENCH_TAG_BYTES = 16 };

/* Whether each timed call is a whole message: IV, AAD, data and tag. All messages have one IV, so
 * one in place turns the input into the output, and the next turns it back. */
static inline bool bench_whole_messages(const struct claes_cipher *cipher)
{
    return cipher->family == CLAES_GCM;
}

/* Whether each timed call sets the tweak and then ciphers one data unit. All have one tweak, which
 * no contender gains from, so the output for a size is the front of that for a larger one. */
static inline bool bench_data_units(const struct claes_cipher *cipher)
{
    return cipher->family == CLAES_XTS;
}

/* What to tell the user when `repeat` fails. */
static inline const char *bench_call_failure(const struct claes_cipher *cipher)
{
    return bench_whole_messages(cipher) ? "a call failed, or a tag was WRONG" : "the call failed";
}

struct bench_key {
    const struct claes_cipher *cipher;
    bool decrypt;
    uint8_t key[CLAES_MAX_KEY];
    uint8_t iv[CLAES_MAX_BLOCK];

    /* For whole messages, of the one size at hand. */
    uint8_t aad[BENCH_AAD_BYTES];
    uint8_t first_block[CLAES_MAX_BLOCK]; /* Of the input. */
    uint8_t tags[2][BENCH_TAG_BYTES];     /* From encrypting the input, and the output. */
};

/* Whether `text` is the input, and not the output that a message in place has left. */
static inline bool bench_is_input(const struct bench_key *key, const uint8_t *text)
{
    return memcmp(text, key->first_block, sizeof key->first_block) == 0;
}

/* The right tag for a message that reads `in`. */
static inline const uint8_t *bench_tag(const struct bench_key *key, const uint8_t *in)
{
    return key->tags[bench_is_input(key, in) == key->decrypt];
}

struct bench_api {
    /* A keyed context, or NULL. `fetched` is NULL for interfaces other than EVP. `key` must outlive
     * it. */
    void *(*open)(const EVP_CIPHER *fetched, const struct bench_key *key);
    /* Makes the same update or message `calls` times; a wrong tag is a failure. The loop is in here
     * so that each interface pays for its own calls and for nothing else. */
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
