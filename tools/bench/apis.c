/* The programming interfaces through which contenders are driven. */
#define OPENSSL_SUPPRESS_DEPRECATED /* AES_encrypt is the fair rival of claes's T-tables. */

#include "tools/bench/harness.h"

#include <dlfcn.h>
#include <endian.h>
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

/* Each style is compiled by itself, so that none pays for another's branches. */
enum style { WHOLE, HALVES, FLOOR };
#define STYLED static inline __attribute__((always_inline))

STYLED bool evp_data(EVP_CIPHER_CTX *context, const uint8_t *in, uint8_t *out, int bytes,
                     enum style style)
{
    int half = style == HALVES ? bytes / 32 * 16 : 0, written;

    return (half == 0 || (EVP_CipherUpdate(context, out, &written, in, half) && written == half)) &&
           EVP_CipherUpdate(context, out + half, &written, in + half, bytes - half) &&
           written == bytes - half;
}

/* The calls that OpenSSL makes for a record of TLS 1.3, in its order. */
STYLED bool evp_message(EVP_CIPHER_CTX *context, const struct bench_key *key, const uint8_t *in,
                        uint8_t *out, int bytes, enum style style)
{
    const uint8_t *right = style == FLOOR ? key->tags[0] : right_tag(key, in);
    uint8_t tag[BENCH_TAG_BYTES];
    int written;

    return EVP_CipherInit_ex(context, NULL, NULL, NULL, key->iv, !key->decrypt) &&
           (!key->decrypt ||
            EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, sizeof tag, (void *)right) > 0) &&
           EVP_CipherUpdate(context, NULL, &written, key->aad, sizeof key->aad) &&
           evp_data(context, in, out, bytes, style) &&
           EVP_CipherFinal_ex(context, out + bytes, &written) &&
           (key->decrypt ||
            (EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, sizeof tag, tag) > 0 &&
             (style == FLOOR || memcmp(tag, right, sizeof tag) == 0)));
}

STYLED bool evp_calls(void *context, const struct bench_key *key, const uint8_t *in, uint8_t *out,
                      size_t bytes, size_t calls, enum style style)
{
    bool gcm = key->cipher->family == CLAES_GCM, xts = key->cipher->family == CLAES_XTS;
    bool done = true;

    for (; calls > 0 && done; calls--) {
        done = gcm ? evp_message(context, key, in, out, (int)bytes, style)
                   : (!xts || EVP_CipherInit_ex2(context, NULL, NULL, key->iv, -1, NULL)) &&
                         evp_data(context, in, out, (int)bytes, style);
    }
    return done;
}

#define EVP_REPEAT(name, style)                                                                    \
    static bool name(void *context, const struct bench_key *key, const uint8_t *in, uint8_t *out,  \
                     size_t bytes, size_t calls)                                                   \
    {                                                                                              \
        return evp_calls(context, key, in, out, bytes, calls, style);                              \
    }
EVP_REPEAT(evp_repeat, WHOLE)
EVP_REPEAT(halves_repeat, HALVES)
EVP_REPEAT(floor_repeat, FLOOR)

const struct bench_api bench_evp_api = {evp_open, evp_repeat, evp_close};
const struct bench_api bench_halves_api = {evp_open, halves_repeat, evp_close};
const struct bench_api bench_floor_api = {evp_open, floor_repeat, evp_close};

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

/* A function of an open library, with its declared type. Each use looks it up once a thread. */
#define FUNCTION(library, name)                                                                    \
    (__extension__({                                                                               \
        static _Thread_local void *found;                                                          \
        (__typeof__(name) *)(found != NULL ? found : (found = dlsym(library, #name)));             \
    }))

#ifdef CLAES_HAVE_GCRYPT
#include <gcrypt.h>

static void *gcrypt;
#define GCRYPT(name) FUNCTION(gcrypt, name)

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

#ifdef CLAES_HAVE_IPSEC_MB
#define NO_COMPAT_IMB_API_053
#include <intel-ipsec-mb.h>

static IMB_MGR *ipsec; /* The routines for this CPU. Those used here keep no state in it. */

struct ipsec_context {
    _Alignas(64) struct gcm_key_data key; /* It starts with the round keys, which CTR uses too. */
    aes_gcm_enc_dec_t message;
    uint8_t counter[16];
};

static void *ipsec_open(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    const aes_gcm_pre_t expand[] = {ipsec->gcm128_pre, ipsec->gcm192_pre, ipsec->gcm256_pre};
    const aes_gcm_enc_dec_t messages[][3] = {
        {ipsec->gcm128_enc, ipsec->gcm192_enc, ipsec->gcm256_enc},
        {ipsec->gcm128_dec, ipsec->gcm192_dec, ipsec->gcm256_dec}};
    struct ipsec_context *context = aligned_alloc(64, sizeof *context);
    size_t size = (key->cipher->algorithm->key_bytes - 16) / 8;

    (void)fetched;
    if (context != NULL) {
        expand[size](key->key, &context->key);
        context->message = messages[key->decrypt][size];
        memcpy(context->counter, key->iv, sizeof context->counter);
    }
    return context;
}

/* CTR has no direct call, and a burst of one job skips the queue. The library counts in 32 bits, so
 * a job ends where they wrap. */
static bool ipsec_ctr(struct ipsec_context *context, size_t key_bytes, IMB_JOB *job, size_t bytes)
{
    for (uint8_t *counter = context->counter; bytes > 0;) {
        uint32_t low;

        memcpy(&low, counter + 12, sizeof low);
        uint64_t blocks = claes_min(bytes / 16 - 1, ~be32toh(low)) + 1;
        job->msg_len_to_cipher_in_bytes = 16 * blocks;
        if (IMB_SUBMIT_CIPHER_BURST_NOCHECK(ipsec, job, 1, IMB_CIPHER_CNTR, IMB_DIR_ENCRYPT,
                                            (IMB_KEY_SIZE_BYTES)key_bytes) != 1)
            return false;
        job->src += 16 * blocks;
        job->dst += 16 * blocks;
        bytes -= 16 * (size_t)blocks;
        for (size_t i = sizeof context->counter; blocks > 0 && i-- > 0; blocks >>= 8) {
            blocks += counter[i];
            counter[i] = (uint8_t)blocks;
        }
    }
    return true;
}

static bool ipsec_repeat(void *opened, const struct bench_key *key, const uint8_t *in, uint8_t *out,
                         size_t bytes, size_t calls)
{
    struct ipsec_context *context = opened;
    IMB_JOB job = {.enc_keys = &context->key, .iv = context->counter, .iv_len_in_bytes = 16};
    struct gcm_context_data state;
    uint8_t tag[BENCH_TAG_BYTES];
    bool done = true;

    for (; calls > 0 && done && key->cipher->family == CLAES_CTR; calls--) {
        job.src = in;
        job.dst = out;
        done = ipsec_ctr(context, key->cipher->algorithm->key_bytes, &job, bytes);
    }
    for (; calls > 0 && done; calls--) {
        const uint8_t *right = right_tag(key, in);

        context->message(&context->key, &state, out, in, bytes, key->iv, key->aad, sizeof key->aad,
                         tag, sizeof tag);
        done = memcmp(tag, right, sizeof tag) == 0;
    }
    return done;
}
#endif

const struct bench_api *bench_ipsec_api(void)
{
#ifdef CLAES_HAVE_IPSEC_MB
    static const struct bench_api api = {ipsec_open, ipsec_repeat, free};
    /* Its structures change between versions, so only the header's own will do. */
    void *library = dlopen("libIPSec_MB.so." IMB_VERSION_STR, RTLD_NOW | RTLD_LOCAL);

    if (library != NULL && (ipsec = FUNCTION(library, alloc_mb_mgr)(0)) != NULL) {
        FUNCTION(library, init_mb_mgr_auto)(ipsec, NULL);
        return ipsec->imb_errno == 0 ? &api : NULL;
    }
#endif
    return NULL;
}
