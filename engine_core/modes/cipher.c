#include "engine_core/modes/cipher.h"

#include "engine_core/base/util.h"

const struct claes_cipher claes_ciphers[CLAES_CIPHERS] = {
    {CLAES_AES_128_ECB, "AES-128-ECB", "AES-128-ECB:2.16.840.1.101.3.4.1.1",
     &claes_algorithms[CLAES_AES_128], CLAES_ECB, .iv_bytes = 0},
    {CLAES_AES_192_ECB, "AES-192-ECB", "AES-192-ECB:2.16.840.1.101.3.4.1.21",
     &claes_algorithms[CLAES_AES_192], CLAES_ECB, .iv_bytes = 0},
    {CLAES_AES_256_ECB, "AES-256-ECB", "AES-256-ECB:2.16.840.1.101.3.4.1.41",
     &claes_algorithms[CLAES_AES_256], CLAES_ECB, .iv_bytes = 0},
    {CLAES_AES_128_CTR, "AES-128-CTR", "AES-128-CTR", &claes_algorithms[CLAES_AES_128], CLAES_CTR,
     .iv_bytes = 16},
    {CLAES_AES_192_CTR, "AES-192-CTR", "AES-192-CTR", &claes_algorithms[CLAES_AES_192], CLAES_CTR,
     .iv_bytes = 16},
    {CLAES_AES_256_CTR, "AES-256-CTR", "AES-256-CTR", &claes_algorithms[CLAES_AES_256], CLAES_CTR,
     .iv_bytes = 16},
    {CLAES_MAGMA_ECB, "MAGMA-ECB", "MAGMA-ECB", &claes_algorithms[CLAES_MAGMA], CLAES_ECB,
     .iv_bytes = 0},
    {CLAES_MAGMA_CTR, "MAGMA-CTR", "MAGMA-CTR", &claes_algorithms[CLAES_MAGMA], CLAES_CTR,
     .iv_bytes = 4, .max_blocks = UINT64_C(1) << 32},
    {CLAES_AES_128_GCM, "AES-128-GCM", "AES-128-GCM:id-aes128-GCM:2.16.840.1.101.3.4.1.6",
     &claes_algorithms[CLAES_AES_128_FOR_GCM], CLAES_GCM, .iv_bytes = 12},
    {CLAES_AES_192_GCM, "AES-192-GCM", "AES-192-GCM:id-aes192-GCM:2.16.840.1.101.3.4.1.26",
     &claes_algorithms[CLAES_AES_192_FOR_GCM], CLAES_GCM, .iv_bytes = 12},
    {CLAES_AES_256_GCM, "AES-256-GCM", "AES-256-GCM:id-aes256-GCM:2.16.840.1.101.3.4.1.46",
     &claes_algorithms[CLAES_AES_256_FOR_GCM], CLAES_GCM, .iv_bytes = 12},
    {CLAES_AES_128_XTS, "AES-128-XTS", "AES-128-XTS:1.3.111.2.1619.0.1.1",
     &claes_algorithms[CLAES_AES_128_FOR_XTS], CLAES_XTS, .iv_bytes = 16},
    {CLAES_AES_256_XTS, "AES-256-XTS", "AES-256-XTS:1.3.111.2.1619.0.1.2",
     &claes_algorithms[CLAES_AES_256_FOR_XTS], CLAES_XTS, .iv_bytes = 16},
};

const struct claes_cipher *claes_cipher_named(const char *name)
{
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        if (claes_same_word(name, claes_ciphers[i].name))
            return &claes_ciphers[i];
    }
    return NULL;
}

const struct claes_mode *claes_cipher_mode(const struct claes_cipher *cipher, bool encrypt)
{
    static const struct {
        const struct claes_mode *encrypt, *decrypt;
    } families[CLAES_FAMILIES] = {
        [CLAES_ECB] = {&claes_ecb_encrypt, &claes_ecb_decrypt},
        [CLAES_CTR] = {&claes_ctr, &claes_ctr},
        [CLAES_GCM] = {&claes_gcm_encrypt, &claes_gcm_decrypt},
        [CLAES_XTS] = {&claes_xts_encrypt, &claes_xts_decrypt},
    };
    return encrypt ? families[cipher->family].encrypt : families[cipher->family].decrypt;
}

const struct claes_cipher *claes_cipher_of(const struct claes_algorithm *algorithm,
                                           const struct claes_mode *mode)
{
    const struct claes_cipher *cipher = claes_ciphers;
    while (cipher->algorithm != algorithm ||
           (claes_cipher_mode(cipher, true) != mode && claes_cipher_mode(cipher, false) != mode))
        cipher++;
    return cipher;
}
