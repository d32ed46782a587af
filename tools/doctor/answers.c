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
    unsigned passed = 0;

    for (; passed < CLAES_CIPHERS; passed++) {
        const struct claes_cipher *cipher = &claes_ciphers[passed];
        EVP_CIPHER *fetched = EVP_CIPHER_fetch(libctx, cipher->name, "provider=claes,-fips");
        EVP_CIPHER_CTX *ctx = EVP_CIPHER_CTX_new();
        bool right = fetched != NULL && ctx != NULL &&
                     (cipher->family == CLAES_ECB ? ecb_is_right : ctr_is_right)(ctx, fetched,
                                                                                 cipher->algorithm);

        if (right && passed == 0)
            check_version(&doctor->findings, EVP_CIPHER_get0_provider(fetched));
        EVP_CIPHER_CTX_free(ctx);
        EVP_CIPHER_free(fetched);
        if (!right)
            break;
    }
    if (passed == CLAES_CIPHERS) {
        report("%-14s passed: known answers for all %u ciphers", "  self-test", passed);
        return;
    }
    struct claes_reasons reasons = claes_take_reasons();
    report("%-14s FAILED", "  self-test");
    finding(&doctor->findings, FAULT, "The module fails its self-test for %s: %s.",
            claes_ciphers[passed].name, reasons.text[0] != '\0' ? reasons.text : "wrong answer");
    cure(&doctor->findings, "See to any other fault first; then check that the module is a "
                            "claes.so, and install it again.");
}
