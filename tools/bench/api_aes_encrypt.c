/* AES_encrypt is deprecated, but it is OpenSSL's own table-driven AES: the fair rival of ours. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "tools/bench/api.h"

#include <openssl/aes.h>
#include <openssl/crypto.h>

#ifdef OPENSSL_NO_DEPRECATED_3_0

const struct bench_api *bench_aes_encrypt_api(const char **absence)
{
    *absence = "this OpenSSL was built without AES_encrypt";
    return NULL;
}

#else

struct loop {
    AES_KEY schedule;
    void (*block)(const unsigned char *in, unsigned char *out, const AES_KEY *schedule);
};

static void loop_close(void *context)
{
    OPENSSL_clear_free(context, sizeof(struct loop));
}

static void *loop_open(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    struct loop *loop = OPENSSL_malloc(sizeof *loop);
    int bits = 8 * (int)key->cipher->algorithm->key_bytes;

    (void)fetched;
    if (loop == NULL)
        return NULL;
    loop->block = key->decrypt ? AES_decrypt : AES_encrypt;
    if ((key->decrypt ? AES_set_decrypt_key : AES_set_encrypt_key)(key->key, bits,
                                                                   &loop->schedule) == 0)
        return loop;
    loop_close(loop);
    return NULL;
}

static bool loop_repeat(void *context, const uint8_t *in, uint8_t *out, size_t bytes, size_t calls)
{
    const struct loop *loop = context;

    for (; calls > 0; calls--) {
        for (size_t at = 0; at < bytes; at += AES_BLOCK_SIZE)
            loop->block(in + at, out + at, &loop->schedule);
    }
    return true;
}

const struct bench_api *bench_aes_encrypt_api(const char **absence)
{
    static const struct bench_api api = {loop_open, loop_repeat, loop_close};

    (void)absence;
    return &api;
}

#endif
