/* The ciphers that claes offers, as rows of data. */
#ifndef CLAES_CIPHER_H
#define CLAES_CIPHER_H

#include "engine_core/modes/mode.h"

/* Ciphers of one family have the same interface, and so one type of context in the provider. */
enum claes_family { CLAES_ECB, CLAES_CTR, CLAES_GCM, CLAES_XTS, CLAES_FAMILIES };

enum claes_cipher_id {
    CLAES_AES_128_ECB,
    CLAES_AES_192_ECB,
    CLAES_AES_256_ECB,
    CLAES_AES_128_CTR,
    CLAES_AES_192_CTR,
    CLAES_AES_256_CTR,
    CLAES_MAGMA_ECB,
    CLAES_MAGMA_CTR,
    CLAES_AES_128_GCM,
    CLAES_AES_192_GCM,
    CLAES_AES_256_GCM,
    CLAES_AES_128_XTS,
    CLAES_AES_256_XTS,
    CLAES_CIPHERS
};

/* An algorithm in a mode. */
struct claes_cipher {
    enum claes_cipher_id id;
    const char *name;  /* As EVP_CIPHER_fetch takes it: "AES-128-ECB". */
    const char *names; /* The name, aliases and OID, joined by colons. */
    const struct claes_algorithm *algorithm;
    enum claes_family family;
    size_t iv_bytes;     /* The IV fills the counter block from the front; the rest is zero. */
    uint64_t max_blocks; /* How many blocks one IV may cover, or 0 for no limit. */
};

extern const struct claes_cipher claes_ciphers[CLAES_CIPHERS];

/* The length of the key that a caller gives. XTS takes two of its algorithm's. */
static inline size_t claes_cipher_key_bytes(const struct claes_cipher *cipher)
{
    return cipher->algorithm->key_bytes * (cipher->family == CLAES_XTS ? 2 : 1);
}

/* The largest update. That of XTS is a data unit, for which SP 800-38E allows 2^20 blocks. The
 * core's own requests may be larger. */
enum { CLAES_XTS_MOST_BYTES = 16 << 20 };
static inline size_t claes_cipher_largest_update(const struct claes_cipher *cipher)
{
    return cipher->family == CLAES_XTS ? CLAES_XTS_MOST_BYTES : SIZE_MAX;
}

/* The row called `name`, in any letter case, or NULL. */
const struct claes_cipher *claes_cipher_named(const char *name);

/* The row that has this algorithm and mode. */
const struct claes_cipher *claes_cipher_of(const struct claes_algorithm *algorithm,
                                           const struct claes_mode *mode);

const struct claes_mode *claes_cipher_mode(const struct claes_cipher *cipher, bool encrypt);

#endif
