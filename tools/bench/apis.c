/* The programming interfaces through which contenders are driven. */
#define OPENSSL_SUPPRESS_DEPRECATED /* AES_encrypt is the fair rival of claes's T-tables. */

#include "tools/bench/harness.h"

#include <dlfcn.h>
#include <openssl/aes.h>
#include <openssl/evp.h>

static const uint8_t *right_tag(const struct bench_key *key, const uint8_t *in)
{
    return key->tags[(memcmp(in, key->first_block, sizeof key->first_block) == 0) == key->decrypt];
}

static void evp_close(void *context)
{
    EVP_CIPHER_CTX_free(context);
}

static void *evp_open(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    bool ecb = key->cipher->family == CLAES_ECB;

    /* With padding, decryption would hold each update's last block back. */
    if (context != NULL &&
        EVP_CipherInit_ex2(context, fetched, key->key, ecb ? NULL : key->iv, !key->decrypt, NULL) &&
        (!ecb || !key->decrypt || EVP_CIPHER_CTX_set_padding(context, 0)))
        return context;
    evp_close(context);
    return NULL;
}

static bool evp_message(EVP_CIPHER_CTX *context, const struct bench_key *key, const uint8_t *in,
                        uint8_t *out, int bytes)
{
    const uint8_t *right = right_tag(key, in);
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

static bool evp_repeat(void *context, const struct bench_key *key, const uint8_t *in, uint8_t *out,
                       size_t bytes, size_t calls)
{
    bool gcm = key->cipher->family == CLAES_GCM, xts = key->cipher->family == CLAES_XTS;
    bool done = true;
    int written = (int)bytes;

    for (; calls > 0 && done; calls--) {
        done = gcm ? evp_message(context, key, in, out, (int)bytes)
                   : (!xts || EVP_CipherInit_ex2(context, NULL, NULL, key->iv, -1, NULL)) &&
                         EVP_CipherUpdate(context, out, &written, in, (int)bytes);
    }
    return done && written == (int)bytes;
}

const struct bench_api bench_evp_api = {evp_open, evp_repeat, evp_close};

#ifndef OPENSSL_NO_DEPRECATED_3_0
static void *aes_open(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    AES_KEY *schedule = malloc(sizeof *schedule);
    int bits = 8 * (int)key->cipher->algorithm->key_bytes;

    (void)fetched;
    if (schedule != NULL)
        (key->decrypt ? AES_set_decrypt_key : AES_set_encrypt_key)(key->key, bits, schedule);
    return schedule;
}

static bool aes_repeat(void *schedule, const struct bench_key *key, const uint8_t *in, uint8_t *out,
                       size_t bytes, size_t calls)
{
    for (; calls > 0; calls--) {
        for (size_t at = 0; at < bytes; at += AES_BLOCK_SIZE)
            (key->decrypt ? AES_decrypt : AES_encrypt)(in + at, out + at, schedule);
    }
    return true;
}
#endif

const struct bench_api *bench_aes_encrypt_api(void)
{
#ifndef OPENSSL_NO_DEPRECATED_3_0
    static const struct bench_api api = {aes_open, aes_repeat, free};
    return &api;
#else
    return NULL;
#endif
}

#ifdef CLAES_HAVE_GCRYPT
#include <gcrypt.h>

static void *gcrypt;

/* A function of the open library, with its declared type. Each use looks it up once a thread. */
#define GCRYPT(name)                                                                               \
    (__extension__({                                                                               \
        static _Thread_local void *found;                                                          \
        (__typeof__(name) *)(found != NULL ? found : (found = dlsym(gcrypt, #name)));              \
    }))

static void gcrypt_close(void *handle)
{
    GCRYPT(gcry_cipher_close)(handle);
}

static void *gcrypt_open(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    static const int algorithms[] = {GCRY_CIPHER_AES128, GCRY_CIPHER_AES192, GCRY_CIPHER_AES256};
    static const int modes[CLAES_FAMILIES] = {[CLAES_ECB] = GCRY_CIPHER_MODE_ECB,
                                              [CLAES_CTR] = GCRY_CIPHER_MODE_CTR,
                                              [CLAES_GCM] = GCRY_CIPHER_MODE_GCM,
                                              [CLAES_XTS] = GCRY_CIPHER_MODE_XTS};
    const struct claes_cipher *cipher = key->cipher;
    int algorithm = algorithms[(cipher->algorithm->key_bytes - 16) / 8];
    gcry_cipher_hd_t handle = NULL;

    (void)fetched;
    if (GCRYPT(gcry_cipher_open)(&handle, algorithm, modes[cipher->family], 0) == 0 &&
        GCRYPT(gcry_cipher_setkey)(handle, key->key, claes_cipher_key_bytes(cipher)) == 0 &&
        (cipher->family != CLAES_CTR || GCRYPT(gcry_cipher_setctr)(handle, key->iv, 16) == 0))
        return handle;
    gcrypt_close(handle);
    return NULL;
}

static bool gcrypt_repeat(void *handle, const struct bench_key *key, const uint8_t *in,
                          uint8_t *out, size_t bytes, size_t calls)
{
    bool gcm = key->cipher->family == CLAES_GCM, sets_iv = gcm || key->cipher->family == CLAES_XTS;
    __typeof__(gcry_cipher_encrypt) *update =
        key->decrypt ? GCRYPT(gcry_cipher_decrypt) : GCRYPT(gcry_cipher_encrypt);

    for (; calls > 0; calls--) {
        const uint8_t *tag = gcm ? right_tag(key, in) : NULL;

        if ((sets_iv && GCRYPT(gcry_cipher_setiv)(handle, key->iv, key->cipher->iv_bytes) != 0) ||
            (gcm && GCRYPT(gcry_cipher_authenticate)(handle, key->aad, sizeof key->aad) != 0) ||
            update(handle, out, bytes, in, bytes) != 0 ||
            (gcm && GCRYPT(gcry_cipher_checktag)(handle, tag, BENCH_TAG_BYTES) != 0))
            return false;
    }
    return true;
}
#endif

const struct bench_api *bench_gcrypt_api(void)
{
#ifdef CLAES_HAVE_GCRYPT
    static const struct bench_api api = {gcrypt_open, gcrypt_repeat, gcrypt_close};

    gcrypt = dlopen("libgcrypt.so.20", RTLD_NOW | RTLD_LOCAL);
    if (gcrypt != NULL && GCRYPT(gcry_check_version)("1.8.0") != NULL) /* The first with XTS. */
        return &api;
#endif
    return NULL;
}
