/* The ciphers, as rows of data. Everything else in claes is driven by these two tables. */
#ifndef CLAES_CIPHER_H
#define CLAES_CIPHER_H

#include "engine_core/host/host.h"

enum { CLAES_MAX_BLOCK = 16, CLAES_MAX_KEY = 32 };

enum claes_kernel { CLAES_KERNEL_TTABLE, CLAES_KERNEL_REFERENCE, CLAES_KERNEL_COUNT };

enum claes_algorithm_id {
    CLAES_AES_128,
    CLAES_AES_192,
    CLAES_AES_256,
    CLAES_MAGMA,
    CLAES_ALGORITHMS
};

/* A block cipher with one key size. */
struct claes_algorithm {
    enum claes_algorithm_id id;
    size_t block_bytes; /* A power of two. */
    size_t key_bytes;
    unsigned rounds;
    const struct claes_routine *(*routine)(enum claes_host choice);
    const char *kernel_source[CLAES_KERNEL_COUNT];
    struct {
        uint8_t key[CLAES_MAX_KEY];
        uint8_t plain[CLAES_MAX_BLOCK];
        uint8_t cipher[CLAES_MAX_BLOCK];
    } known; /* A published answer, for the self-tests. */
};

enum claes_family { CLAES_ECB, CLAES_CTR };

enum claes_cipher_id {
    CLAES_AES_128_ECB,
    CLAES_AES_192_ECB,
    CLAES_AES_256_ECB,
    CLAES_AES_128_CTR,
    CLAES_AES_192_CTR,
    CLAES_AES_256_CTR,
    CLAES_MAGMA_ECB,
    CLAES_MAGMA_CTR,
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

extern const struct claes_algorithm claes_algorithms[CLAES_ALGORITHMS];
extern const struct claes_cipher claes_ciphers[CLAES_CIPHERS];

/* The row called `name`, in any letter case, or NULL. */
const struct claes_cipher *claes_cipher_named(const char *name);

static inline enum claes_op claes_cipher_op(const struct claes_cipher *cipher, bool encrypt)
{
    if (cipher->family == CLAES_CTR)
        return CLAES_OP_CTR;
    return encrypt ? CLAES_OP_ENCRYPT : CLAES_OP_DECRYPT;
}

#endif
