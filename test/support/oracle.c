#include "test/support/support.h"

#include <endian.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

const struct test_cipher test_ciphers[TEST_ALL_CIPHERS] = {
    {"AES-128-ECB", 16, 16, 0},  {"AES-192-ECB", 16, 24, 0},  {"AES-256-ECB", 16, 32, 0},
    {"AES-128-CTR", 16, 16, 16}, {"AES-192-CTR", 16, 24, 16}, {"AES-256-CTR", 16, 32, 16},
    {"MAGMA-ECB", 8, 32, 0},     {"MAGMA-CTR", 8, 32, 4},     {"AES-128-GCM", 16, 16, 12},
    {"AES-192-GCM", 16, 24, 12}, {"AES-256-GCM", 16, 32, 12}, {"AES-128-XTS", 16, 32, 16},
    {"AES-256-XTS", 16, 64, 16},
};

const struct test_cipher *test_cipher_named(const char *name)
{
    for (size_t i = 0; i < TEST_ALL_CIPHERS; i++)
        if (strcasecmp(test_ciphers[i].name, name) == 0)
            return &test_ciphers[i];
    FAIL("no cipher is called %s", name);
}

struct test_keying test_keying(const char *name, struct test_random *random)
{
    struct test_keying keying = {.cipher = test_cipher_named(name), .encrypt = true};
    test_random_fill(random, keying.key, sizeof keying.key);
    test_random_fill(random, keying.iv, sizeof keying.iv);
    return keying;
}

static OSSL_LIB_CTX *default_library;

static void load_default_library(void)
{
    default_library = OSSL_LIB_CTX_new();
    CHECK(default_library != NULL && OSSL_PROVIDER_available(default_library, "default"));
}

OSSL_LIB_CTX *test_default_library(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_default_library);
    return default_library;
}

static void aes(const struct test_keying *keying, uint64_t offset, const uint8_t *in, uint8_t *out,
                size_t bytes)
{
    uint8_t counter[16];
    uint8_t skipped[16] = {0};
    uint64_t carry = offset / 16;
    int length;
    for (size_t i = sizeof counter; i-- > 0; carry >>= 8) {
        carry += keying->iv[i];
        counter[i] = (uint8_t)carry;
    }

    EVP_CIPHER *cipher = EVP_CIPHER_fetch(test_default_library(), keying->cipher->name, NULL);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    CHECK(cipher != NULL && context != NULL && bytes <= INT_MAX);
    CHECK(EVP_CipherInit_ex2(context, cipher, keying->key, counter, keying->encrypt, NULL));
    CHECK(EVP_CIPHER_CTX_set_padding(context, 0));
    CHECK(offset % 16 == 0 ||
          EVP_CipherUpdate(context, skipped, &length, skipped, (int)(offset % 16)));
    CHECK(EVP_CipherUpdate(context, out, &length, in, (int)bytes));
    CHECK_EQUAL(length, bytes);
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(cipher);
}

/* GCM's text is that of CTR from the IV's second block. */
static void gcm(struct test_keying keying, uint64_t offset, const uint8_t *in, uint8_t *out,
                size_t bytes)
{
    char name[16];
    snprintf(name, sizeof name, "AES-%zu-CTR", 8 * keying.cipher->key_bytes);
    keying.cipher = test_cipher_named(name);
    memcpy(keying.iv + 12, (const uint8_t[]){0, 0, 0, 2}, 4);
    aes(&keying, offset, in, out, bytes);
}

/* RFC 8891, with each substitution written as its sixteen outputs in order. */
static uint64_t magma_block(const uint32_t key[8], bool encrypt, uint64_t block)
{
    static const uint64_t pi[8] = {0xc462a5b9e8d703f1, 0x68239a5c1e47bd0f, 0xb3582fade174c960,
                                   0xc821d4f670a53e9b, 0x7f5a816d093eb42c, 0x5df692cab78143e0,
                                   0x8e25691cf4b0da37, 0x17ed05834fa69cb2};
    uint32_t left = (uint32_t)(block >> 32);
    uint32_t right = (uint32_t)block;
    for (unsigned step = 0; step < 32; step++) {
        unsigned round = encrypt ? step : 31 - step;
        uint32_t sum = right + key[round < 24 ? round % 8 : 31 - round];
        uint32_t mixed = 0;
        for (unsigned i = 0; i < 8; i++)
            mixed |= (uint32_t)(pi[i] >> (60 - 4 * (sum >> 4 * i & 15)) & 15) << 4 * i;
        uint32_t next = left ^ (mixed << 11 | mixed >> 21);
        left = right;
        right = next;
    }
    return (uint64_t)right << 32 | left;
}

static void magma(const struct test_keying *keying, uint64_t offset, const uint8_t *in,
                  uint8_t *out, size_t bytes)
{
    uint32_t key[8];
    uint32_t iv;
    uint64_t block = 0;
    memcpy(key, keying->key, sizeof key);
    for (size_t i = 0; i < COUNT(key); i++)
        key[i] = be32toh(key[i]);

    if (keying->cipher->iv_bytes == 0) {
        CHECK(bytes % 8 == 0);
        for (size_t at = 0; at < bytes; at += 8) {
            memcpy(&block, in + at, 8);
            block = htobe64(magma_block(key, keying->encrypt, be64toh(block)));
            memcpy(out + at, &block, 8);
        }
        return;
    }
    memcpy(&iv, keying->iv, sizeof iv);
    for (size_t at = 0; at < bytes; at++, offset++) {
        if (at == 0 || offset % 8 == 0)
            block = magma_block(key, true, ((uint64_t)be32toh(iv) << 32) + offset / 8);
        out[at] = in[at] ^ (uint8_t)(block >> (56 - 8 * (offset % 8)));
    }
}

void test_oracle(const struct test_keying *keying, uint64_t offset, const uint8_t *in, uint8_t *out,
                 size_t bytes)
{
    if (test_is_gcm(keying->cipher))
        gcm(*keying, offset, in, out, bytes);
    else if (keying->cipher->block_bytes == 16)
        aes(keying, test_is_xts(keying->cipher) ? 0 : offset, in, out, bytes);
    else
        magma(keying, offset, in, out, bytes);
}
