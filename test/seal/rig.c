#include "test/seal/rig.h"

#include <openssl/kdf.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct claes_seal_error rig_error;
static bool on_device;

const struct claes_secret rig_key_128 = {.key = "sixteen byte key", .key_bytes = 16};
const struct claes_secret rig_key_256 = {.key = "a key that has thirty-two bytes.",
                                         .key_bytes = 32,
                                         .context = "con\0text",
                                         .context_bytes = 8};

void rig_expect(const char *file, int line, enum claes_seal_status got, enum claes_seal_status want)
{
    if (got != want || (got != CLAES_SEAL_OK && rig_error.status != got))
        test_fail(file, line, "status %d, not %d; last error: %s", got, want, rig_error.text);
}

size_t rig_route(const char *route)
{
    CHECK(route != NULL);
    on_device = strcmp(route, "device") == 0;
    CHECK(setenv("CLAES_ROUTE", route, 1) == 0 && setenv("CLAES_THREADS", "4", 1) == 0 &&
          setenv("CLAES_DEVICE", on_device ? test_device() : "auto", 1) == 0 &&
          setenv("CLAES_ON_DEVICE_ERROR", "fail", 1) == 0 &&
          setenv("CLAES_OFFLOAD_THRESHOLD", "0", 1) == 0 &&
          setenv("CLAES_CHUNK_SIZE", on_device ? "128K" : "auto", 1) == 0);
    return on_device ? 128 * KIB : 32 * CHUNK;
}

struct claes_sealer *rig_sealer(void)
{
    struct claes_sealer *sealer;
    EXPECT(claes_sealer_new(&sealer, &rig_error), OK);
    return sealer;
}

void rig_finish(struct claes_sealer *sealer)
{
    struct claes_seal_counters counters = claes_sealer_counters(sealer);
    CHECK_EQUAL(counters.device_errors, 0);
    CHECK(on_device ? counters.device_bytes > counters.host_bytes
                    : counters.host_bytes > 0 && counters.device_bytes == 0);
    claes_sealer_free(sealer);
}

static void derive(const struct claes_secret *secret, const uint8_t salt[24], uint8_t *out)
{
    uint8_t info[256];
    size_t used = (size_t)sprintf((char *)info, "c2sp.org/chunked-encryption@v1+AEAD_AES_%zu_GCM",
                                  8 * secret->key_bytes);
    uint8_t *end = mempcpy(info + used + 1, salt, 24);
    if (secret->context_bytes != 0)
        end = mempcpy(end, secret->context, secret->context_bytes);
    const OSSL_PARAM params[] = {
        OSSL_PARAM_construct_utf8_string("mode", "EXPAND_ONLY", 0),
        OSSL_PARAM_construct_utf8_string("digest", "SHA2-512", 0),
        OSSL_PARAM_construct_octet_string("key", (void *)secret->key, secret->key_bytes),
        OSSL_PARAM_construct_octet_string("info", info, (size_t)(end - info)),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF *kdf = EVP_KDF_fetch(test_default_library(), "HKDF", NULL);
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(kdf);
    CHECK(EVP_KDF_derive(context, out, secret->key_bytes + 12 + 32, params) == 1);
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(kdf);
}

void rig_seal_chunk(const struct claes_secret *secret, const uint8_t salt[24], uint64_t number,
                    const uint8_t *text, size_t bytes, uint8_t *out)
{
    uint8_t key[32 + 12 + 32], *nonce = key + secret->key_bytes;
    derive(secret, salt, key);
    for (int i = 0; i < 8; i++)
        nonce[11 - i] ^= (uint8_t)(number >> 8 * i);

    EVP_CIPHER *gcm = EVP_CIPHER_fetch(
        test_default_library(), secret->key_bytes == 16 ? "AES-128-GCM" : "AES-256-GCM", NULL);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int written;
    CHECK(EVP_EncryptInit_ex2(context, gcm, key, nonce, NULL) &&
          EVP_EncryptUpdate(context, out, &written, text, (int)bytes) &&
          EVP_EncryptFinal_ex(context, out, &written) &&
          EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, 16, out + bytes) > 0);
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(gcm);
}

void rig_reseal(struct sample *sample, const struct claes_secret *secret, const uint8_t salt[24])
{
    uint8_t key[32 + 12 + 32];
    derive(secret, salt, key);
    memcpy(mempcpy(sample->sealed, salt, 24), key + secret->key_bytes + 12, 32);
    for (size_t n = 0; n <= sample->plain_bytes / CHUNK; n++) {
        size_t left = sample->plain_bytes - n * CHUNK;
        rig_seal_chunk(secret, salt, n, sample->plain + n * CHUNK, left < CHUNK ? left : CHUNK,
                       sample->sealed + HEADER + n * SEALED_CHUNK);
    }
}

struct sample rig_sample(const struct claes_secret *secret, size_t bytes)
{
    struct test_random random = {bytes};
    struct sample sample = {.plain_bytes = bytes,
                            .sealed_bytes = HEADER + bytes + (bytes / CHUNK + 1) * 16};
    uint8_t salt[24];
    sample.plain = test_alloc(bytes + 1);
    sample.sealed = test_alloc(sample.sealed_bytes);
    test_random_fill(&random, sample.plain, bytes);
    test_random_fill(&random, salt, sizeof salt);
    rig_reseal(&sample, secret, salt);
    return sample;
}

void rig_free(struct sample *sample)
{
    free(sample->plain);
    free(sample->sealed);
}

int rig_file(const void *data, size_t bytes)
{
    int fd = memfd_create("sealed", MFD_CLOEXEC);
    CHECK(fd >= 0);
    CHECK(bytes == 0 || pwrite(fd, data, bytes, 0) == (ssize_t)bytes);
    return fd;
}

bool rig_all_are(const uint8_t *data, size_t bytes, uint8_t value)
{
    return bytes == 0 || (data[0] == value && memcmp(data, data + 1, bytes - 1) == 0);
}

static void *run_cancelled(void *body)
{
    CHECK(pthread_cancel(pthread_self()) == 0);
    (*(void (**)(void))body)();
    return NULL;
}

void rig_survive_cancellation(void (*body)(void))
{
    pthread_t thread;
    void *result;
    CHECK(pthread_create(&thread, NULL, run_cancelled, (void *)&body) == 0);
    CHECK(pthread_join(thread, &result) == 0 && result != PTHREAD_CANCELED);
}
