#include "engine_core/stream.h"
#include "tools/common/messages.h"
#include "tools/doctor/doctor.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <string.h>

/* Whether the module turns the published block into the published answer, and back. */
static bool ecb_is_right(EVP_CIPHER_CTX *ctx, const EVP_CIPHER *fetched,
                         const struct claes_algorithm *algorithm)
{
    for (int encrypt = 0; encrypt <= 1; encrypt++) {
        const uint8_t *in = encrypt ? algorithm->known.plain : algorithm->known.cipher;
        const uint8_t *want = encrypt ? algorithm->known.cipher : algorithm->known.plain;
        uint8_t out[2 * CLAES_MAX_BLOCK];
        int bytes = (int)algorithm->block_bytes, written = 0;

        if (!EVP_CipherInit_ex2(ctx, fetched, algorithm->known.key, NULL, encrypt, NULL) ||
            !EVP_CIPHER_CTX_set_padding(ctx, 0) ||
            !EVP_CipherUpdate(ctx, out, &written, in, bytes) || written != bytes ||
            memcmp(out, want, algorithm->block_bytes) != 0)
            return false;
    }
    return true;
}

/* Whether its keystream for an IV of zeros is the reference routine's. */
static bool ctr_is_right(EVP_CIPHER_CTX *ctx, const EVP_CIPHER *fetched,
                         const struct claes_algorithm *algorithm)
{
    static const uint8_t zeros[4 * CLAES_MAX_BLOCK];
    const struct claes_routine *reference = algorithm->routine(CLAES_HOST_REFERENCE);
    uint8_t want[sizeof zeros], out[sizeof zeros];
    struct claes_key key;
    int written = 0;

    reference->expand(&key, algorithm->known.key, algorithm->key_bytes, false);
    reference->run[CLAES_OP_CTR](&key, zeros, want, sizeof zeros / algorithm->block_bytes,
                                 (struct claes_counter){0, 0});
    return EVP_EncryptInit_ex2(ctx, fetched, algorithm->known.key, zeros, NULL) &&
           EVP_EncryptUpdate(ctx, out, &written, zeros, sizeof zeros) && written == sizeof zeros &&
           memcmp(out, want, sizeof want) == 0;
}

/* Test cases 2, 8 and 14 of GCM's specification: key, IV and one block of text are zeros. The tag
 * covers the ciphertext, so that is checked with it. */
static bool gcm_is_right(EVP_CIPHER_CTX *ctx, const EVP_CIPHER *fetched,
                         const struct claes_algorithm *algorithm)
{
    static const uint8_t zeros[CLAES_MAX_KEY];
    static const char *const tags[] = {
        "\xab\x6e\x47\xd4\x2c\xec\x13\xbd\xf5\x3a\x67\xb2\x12\x57\xbd\xdf",
        "\x2f\xf5\x8d\x80\x03\x39\x27\xab\x8e\xf4\xd4\x58\x75\x14\xf0\xfb",
        "\xd0\xd1\xc8\xa7\x99\x99\x6b\xf0\x26\x5b\x98\xb5\xd4\x8a\xb9\x19"};
    uint8_t text[CLAES_MAX_BLOCK] = {0}, tag[CLAES_MAX_BLOCK];
    int written = 0;

    for (int encrypt = 1; encrypt >= 0; encrypt--) {
        if (!EVP_CipherInit_ex2(ctx, fetched, zeros, zeros, encrypt, NULL) ||
            !EVP_CipherUpdate(ctx, text, &written, text, sizeof text) ||
            (!encrypt && EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_SET_TAG, sizeof tag, tag) <= 0) ||
            !EVP_CipherFinal_ex(ctx, text, &written) ||
            (encrypt && EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_GET_TAG, sizeof tag, tag) <= 0))
            return false;
    }
    return memcmp(tag, tags[(algorithm->key_bytes - 16) / 8], sizeof tag) == 0 &&
           memcmp(text, zeros, sizeof text) == 0;
}

/* Whether two and a half blocks, of which the last are stolen, are the reference routine's. */
static bool xts_is_right(EVP_CIPHER_CTX *ctx, const EVP_CIPHER *fetched,
                         const struct claes_algorithm *algorithm)
{
    static const uint8_t zeros[5 * CLAES_MAX_BLOCK / 2];
    uint8_t key[CLAES_MAX_KEY] = {0}, want[sizeof zeros], text[sizeof zeros];
    struct claes_sample_keys keys;
    struct claes_request request = claes_sample_request(
        algorithm, algorithm->routine(CLAES_HOST_REFERENCE), &claes_xts_encrypt, &keys);
    int written = 0;

    /* The published key encrypts the IV, so the tweak is the published answer. */
    request.routine->expand(&keys.cipher, key, algorithm->key_bytes, false);
    memcpy(key + algorithm->key_bytes, algorithm->known.key, algorithm->key_bytes);
    request.counter = claes_tweak_from(algorithm->known.cipher);
    request.in = zeros;
    request.out = want;
    request.bytes = CLAES_MAX_BLOCK;
    claes_request_finish(&request, 0);
    claes_xts_steal(&request, sizeof zeros % CLAES_MAX_BLOCK);
    for (int encrypt = 1; encrypt >= 0; encrypt--) {
        if (!EVP_CipherInit_ex2(ctx, fetched, key, algorithm->known.plain, encrypt, NULL) ||
            !EVP_CipherUpdate(ctx, text, &written, encrypt ? zeros : want, sizeof text) ||
            written != sizeof text || memcmp(text, encrypt ? want : zeros, sizeof text) != 0)
            return false;
    }
    return true;
}

static void check_version(struct findings *findings, const OSSL_PROVIDER *provider)
{
    const char *version = "unknown";
    OSSL_PARAM query[] = {OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_VERSION, &version, 0),
                          OSSL_PARAM_END};

    if (OSSL_PROVIDER_get_params(provider, query) && strcmp(version, CLAES_VERSION) == 0)
        return;
    finding(findings, WARNING, "The module's version is %s, and this command's is %s.", version,
            CLAES_VERSION);
    cure(findings, "Install both from one build: the device and routes shown are the command's.");
}

void check_answers(struct doctor *doctor, OSSL_LIB_CTX *libctx)
{
    static bool (*const is_right[CLAES_FAMILIES])(EVP_CIPHER_CTX *, const EVP_CIPHER *,
                                                  const struct claes_algorithm *) = {
        [CLAES_ECB] = ecb_is_right,
        [CLAES_CTR] = ctr_is_right,
        [CLAES_GCM] = gcm_is_right,
        [CLAES_XTS] = xts_is_right};
    const struct claes_cipher *failed = NULL;
    unsigned passed = 0;

    for (size_t i = 0; i < CLAES_CIPHERS && failed == NULL; i++) {
        const struct claes_cipher *cipher = &claes_ciphers[i];

        if (!is_offered(doctor, cipher))
            continue;
        EVP_CIPHER *fetched = EVP_CIPHER_fetch(libctx, cipher->name, "provider=claes,-fips");
        EVP_CIPHER_CTX *ctx = EVP_CIPHER_CTX_new();

        if (fetched == NULL || ctx == NULL ||
            !is_right[cipher->family](ctx, fetched, cipher->algorithm))
            failed = cipher;
        else if (passed++ == 0)
            check_version(&doctor->findings, EVP_CIPHER_get0_provider(fetched));
        EVP_CIPHER_CTX_free(ctx);
        EVP_CIPHER_free(fetched);
    }
    if (failed == NULL) {
        report("%-14s passed: known answers for all %u ciphers", "  self-test", passed);
        return;
    }
    struct claes_reasons reasons = claes_take_reasons();
    report("%-14s FAILED", "  self-test");
    finding(&doctor->findings, FAULT, "The module fails its self-test for %s: %s.", failed->name,
            reasons.text[0] != '\0' ? reasons.text : "wrong answer");
    cure(&doctor->findings, "See to any other fault first; then check that the module is a "
                            "claes.so, and install it again.");
}
