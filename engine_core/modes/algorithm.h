/* The block ciphers, as rows of data. */
#ifndef CLAES_ALGORITHM_H
#define CLAES_ALGORITHM_H

#include "engine_core/host/host.h"

enum { CLAES_MAX_BLOCK = 16, CLAES_MAX_KEY = 64, CLAES_MAX_MODES = 3 };

enum claes_algorithm_id {
    CLAES_AES_128,
    CLAES_AES_192,
    CLAES_AES_256,
    CLAES_MAGMA,
    CLAES_AES_128_FOR_GCM,
    CLAES_AES_192_FOR_GCM,
    CLAES_AES_256_FOR_GCM,
    CLAES_AES_128_FOR_XTS,
    CLAES_AES_256_FOR_XTS,
    CLAES_AES_128_FOR_CHUNKS,
    CLAES_AES_256_FOR_CHUNKS,
    CLAES_ALGORITHMS
};

/* mode.h has the type. */
extern const struct claes_mode claes_ecb_encrypt, claes_ecb_decrypt, claes_ctr;
extern const struct claes_mode claes_gcm_encrypt, claes_gcm_decrypt;
extern const struct claes_mode claes_xts_encrypt, claes_xts_decrypt;
extern const struct claes_mode claes_chunks_encrypt, claes_chunks_decrypt;

/* A block cipher with one key size, and the modes that share one program on the device. A program
 * is built and tested only when one of its modes is used. */
struct claes_algorithm {
    enum claes_algorithm_id id;
    size_t block_bytes; /* A power of two. */
    size_t key_bytes;
    unsigned rounds;
    const struct claes_routine *(*routine)(enum claes_host choice);
    const char *kernel_source[CLAES_KERNEL_COUNT];
    const struct claes_mode *modes[CLAES_MAX_MODES + 1]; /* Ended by NULL. */
    struct {
        uint8_t key[CLAES_MAX_KEY];
        uint8_t plain[CLAES_MAX_BLOCK];
        uint8_t cipher[CLAES_MAX_BLOCK];
    } known; /* A published answer, for the self-tests. */
};

extern const struct claes_algorithm claes_algorithms[CLAES_ALGORITHMS];

#endif
