#include "tools/common/messages.h"
#include "tools/doctor/doctor.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <string.h>

enum { TEXT_BYTES = 17, TAG_BYTES = 16 }; /* The text ends in a partial block. */

/* Key, IV and text are the bytes 0, 1, 2 and so on. ECB pads, and GCM's tag follows its text. */
static const char *const answers[CLAES_CIPHERS] = {
    [CLAES_AES_128_ECB] = "0a940bb5416ef045f1c39458c653ea5a840766b749c09b4974288c10b9c20970",
    [CLAES_AES_192_ECB] = "0060bffe46834bb8da5cf9a61ff220aeff3c793327cd274e63c9dcbdc8e67f2c",
    [CLAES_AES_256_ECB] = "5a6e045708fb7196f02e553d02c3a6921d39741215eea276c47f0500f0f64ca1",
    [CLAES_AES_128_CTR] = "0a9509b6456bf642f9ca9e53ca5ee45512",
    [CLAES_AES_192_CTR] = "0061bdfd42864dbfd255f3ad13ff2ea139",
    [CLAES_AES_256_CTR] = "5a6f06540cfe7791f8275f360ecea89d70",
    [CLAES_AES_128_GCM] = "936da5cd621ef15343db6b813aae7e07a306ea0a99f117cbe2ced432b138c45de3",
    [CLAES_AES_192_GCM] = "e6f820989dbccf09d83ad689f3a4d27f1ef085d0e6d211375d53fb4ae839145753",
    [CLAES_AES_256_GCM] = "4703d418c1e0c41c85489d80bde4766293287090e0d55b372daf44921baaba7eb3",
    [CLAES_AES_128_XTS] = "2095a3d6b9bd62e3a31d6f77ca674531b6",
    [CLAES_AES_256_XTS] = "02044b67146e6a91bf0cc1fee7cd8812b8",
    [CLAES_MAGMA_ECB] = "cce2c5df7db58872150d482a9de9ccdf65886ede45599ce5",
    [CLAES_MAGMA_CTR] = "d4cf33c8ec1c91656fb339715fabaec299",
};

/* Whether the module turns the text into the answer, or the answer back into the text. */
static bool is_right(EVP_CIPHER_CTX *ctx, const EVP_CIPHER *fetched,
                     const struct claes_cipher *cipher, bool encrypt)
{
    uint8_t counting[CLAES_MAX_KEY], answer[TEXT_BYTES + TAG_BYTES],
        out[sizeof answer + EVP_MAX_BLOCK_LENGTH];
    int tag_bytes = cipher->family == CLAES_GCM ? TAG_BYTES : 0, body = 0, tail = 0;
    size_t answer_bytes = 0;

    for (size_t i = 0; i < sizeof counting; i++)
        counting[i] = (uint8_t)i;
    if (!OPENSSL_hexstr2buf_ex(answer, sizeof answer, &answer_bytes, answers[cipher->id], '\0') ||
        !EVP_CipherInit_ex2(ctx, fetched, counting, counting, encrypt, NULL) ||
        !EVP_CipherUpdate(ctx, out, &body, encrypt ? counting : answer,
                          encrypt ? TEXT_BYTES : (int)answer_bytes - tag_bytes))
        return false;
    if (encrypt)
        return EVP_CipherFinal_ex(ctx, out + body, &tail) &&
               body + tail + tag_bytes == (int)answer_bytes &&
               (tag_bytes == 0 ||
                EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_GET_TAG, tag_bytes, out + TEXT_BYTES) > 0) &&
               memcmp(out, answer, answer_bytes) == 0;
    return (tag_bytes == 0 ||
            EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_SET_TAG, tag_bytes, answer + TEXT_BYTES) > 0) &&
           EVP_CipherFinal_ex(ctx, out + body, &tail) && body + tail == TEXT_BYTES &&
           memcmp(out, counting, TEXT_BYTES) == 0;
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
    const struct claes_cipher *failed = NULL;
    unsigned passed = 0;

    for (size_t i = 0; i < CLAES_CIPHERS && failed == NULL; i++) {
        const struct claes_cipher *cipher = &claes_ciphers[i];

        if (!is_offered(doctor, cipher))
            continue;
        EVP_CIPHER *fetched = EVP_CIPHER_fetch(libctx, cipher->name, "provider=claes,-fips");
        EVP_CIPHER_CTX *ctx = EVP_CIPHER_CTX_new();

        if (fetched == NULL || ctx == NULL || !is_right(ctx, fetched, cipher, true) ||
            !is_right(ctx, fetched, cipher, false))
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
