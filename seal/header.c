#include "seal/header.h"

#include "engine_core/base/cancel.h"
#include "seal/oddities.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/provider.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* OpenSSL 3.0's HKDF takes at most 32 KiB of info. */
enum { LONGEST_CONTEXT = 16384, PASSWORD_KEY_BYTES = 32 };

/* The program's configuration may lack the default provider, or HKDF and scrypt, so the library has
 * a context of its own, which lasts as long as the process. */
static OSSL_LIB_CTX *libctx;

static void make_libctx(void)
{
    OSSL_LIB_CTX *made = OSSL_LIB_CTX_new();
    if (made != NULL && OSSL_PROVIDER_load(made, "default") != NULL)
        libctx = made;
    else
        OSSL_LIB_CTX_free(made);
}

enum header_kind { KEY_HEADER, PASSWORD_HEADER };

/* The only place that tells the kinds apart. claes_size_when_sealed takes NULL for a key. */
static enum header_kind kind_for(const struct claes_secret *secret)
{
    return secret == NULL || secret->key != NULL ? KEY_HEADER : PASSWORD_HEADER;
}

/* What a kind puts before the salt. */
static const size_t prefix_bytes[] = {
    [KEY_HEADER] = 0, [PASSWORD_HEADER] = CLAES_PASSWORD_HEADER_BYTES};

size_t claes_header_bytes(const struct claes_secret *secret)
{
    return prefix_bytes[kind_for(secret)] + CLAES_SALT_BYTES + CLAES_COMMITMENT_BYTES;
}

/* As the configuration has it, or as the program has set it since. */
static bool under_fips(void)
{
    int cancel_state = claes_cancel_hold();
    ERR_set_mark();
    bool fips = EVP_default_properties_is_fips_enabled(NULL) != 0;
    ERR_pop_to_mark();
    claes_cancel_resume(cancel_state);
    return fips;
}

enum claes_seal_status claes_secret_check(const struct claes_secret *secret,
                                          struct claes_seal_error *error)
{
    if (secret == NULL || (secret->key == NULL) == (secret->password == NULL))
        return claes_refuse(error, CLAES_SEAL_INVALID, "give either a key or a password");
    if (kind_for(secret) == KEY_HEADER && secret->key_bytes != 16 && secret->key_bytes != 32)
        return claes_refuse(error, CLAES_SEAL_INVALID, "a key has 16 or 32 bytes, not %zu",
                            secret->key_bytes);
    if (kind_for(secret) == PASSWORD_HEADER && secret->password_bytes == 0)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the password is empty");
    if (secret->context == NULL && secret->context_bytes != 0)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the context is NULL, but has a length");
    if (secret->context_bytes > LONGEST_CONTEXT)
        return claes_refuse(error, CLAES_SEAL_INVALID, "a context has at most %d bytes, not %zu",
                            LONGEST_CONTEXT, secret->context_bytes);
    if (under_fips())
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "OpenSSL is set to fips=yes, and claes's sealed files are not "
                            "FIPS-validated. Where the policy allows an exception, run the program "
                            "with OPENSSL_CONF=/dev/null");
    return CLAES_SEAL_OK;
}

static enum claes_seal_status stretch(const struct claes_secret *secret, const uint8_t *header,
                                      uint8_t key[PASSWORD_KEY_BYTES],
                                      struct claes_seal_error *error)
{
    struct claes_scrypt scrypt;
    enum claes_seal_status status =
        claes_password_header_parse(header, CLAES_PASSWORD_HEADER_BYTES, &scrypt, error);
    /* OpenSSL counts a few MiB beside the table, and the parser has applied the limit. */
    if (status == CLAES_SEAL_OK &&
        !EVP_PBE_scrypt_ex(secret->password, secret->password_bytes, scrypt.salt,
                           CLAES_PASSWORD_SALT_BYTES, scrypt.n, scrypt.r, scrypt.p,
                           2 * CLAES_SCRYPT_MOST_MEMORY, key, PASSWORD_KEY_BYTES, libctx, NULL))
        return claes_cannot(error, "run", "scrypt on the password", ENOMEM);
    return status;
}

static bool hkdf_expand(const void *key, size_t key_bytes, void *info, size_t info_bytes,
                        uint8_t *out, size_t out_bytes)
{
    int mode = EVP_KDF_HKDF_MODE_EXPAND_ONLY;
    const OSSL_PARAM params[] = {
        OSSL_PARAM_construct_int(OSSL_KDF_PARAM_MODE, &mode),
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA512", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)key, key_bytes),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, info, info_bytes),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF *kdf = EVP_KDF_fetch(libctx, OSSL_KDF_NAME_HKDF, NULL);
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(kdf);
    bool done = context != NULL && EVP_KDF_derive(context, out, out_bytes, params) > 0;
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(kdf);
    return done;
}

/* From the header up to its commitment. A password header is the start of the context. */
static enum claes_seal_status derive(const struct claes_secret *secret, const uint8_t *header,
                                     struct claes_chunk_key *key, uint8_t *commitment,
                                     struct claes_seal_error *error)
{
    static const char label_128[] = "c2sp.org/chunked-encryption@v1+AEAD_AES_128_GCM";
    static const char label_256[] = "c2sp.org/chunked-encryption@v1+AEAD_AES_256_GCM";
    enum header_kind kind = kind_for(secret);
    size_t prefix = prefix_bytes[kind];
    size_t key_bytes = kind == PASSWORD_HEADER ? PASSWORD_KEY_BYTES : secret->key_bytes;
    size_t info_bytes = sizeof label_128 + CLAES_SALT_BYTES + prefix + secret->context_bytes;
    uint8_t *info = OPENSSL_malloc(info_bytes);
    if (info == NULL)
        return claes_cannot(error, "derive", "the key", ENOMEM);
    uint8_t *next = mempcpy(info, key_bytes == 16 ? label_128 : label_256, sizeof label_128);
    next = mempcpy(next, header + prefix, CLAES_SALT_BYTES);
    next = mempcpy(next, header, prefix);
    if (secret->context_bytes != 0)
        memcpy(next, secret->context, secret->context_bytes);

    uint8_t stretched[PASSWORD_KEY_BYTES];
    uint8_t derived[sizeof key->key + CLAES_NONCE_BYTES + CLAES_COMMITMENT_BYTES];
    enum claes_seal_status status =
        kind == PASSWORD_HEADER ? stretch(secret, header, stretched, error) : CLAES_SEAL_OK;
    if (status == CLAES_SEAL_OK &&
        !hkdf_expand(kind == PASSWORD_HEADER ? stretched : secret->key, key_bytes, info, info_bytes,
                     derived, key_bytes + CLAES_NONCE_BYTES + CLAES_COMMITMENT_BYTES))
        status = claes_cannot(error, "derive", "the key", ENOMEM);
    if (status == CLAES_SEAL_OK) {
        key->key_bytes = key_bytes;
        memcpy(key->key, derived, key_bytes);
        memcpy(key->nonce, derived + key_bytes, CLAES_NONCE_BYTES);
        memcpy(commitment, derived + key_bytes + CLAES_NONCE_BYTES, CLAES_COMMITMENT_BYTES);
    }
    OPENSSL_cleanse(stretched, sizeof stretched);
    OPENSSL_cleanse(derived, sizeof derived);
    OPENSSL_clear_free(info, info_bytes);
    return status;
}

/* The same in the library's own context, leaving the program's OpenSSL errors as they were. */
static enum claes_seal_status derive_apart(const struct claes_secret *secret, const uint8_t *header,
                                           struct claes_chunk_key *key, uint8_t *commitment,
                                           struct claes_seal_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ERR_set_mark();
    pthread_once(&once, make_libctx);
    enum claes_seal_status status =
        libctx != NULL ? derive(secret, header, key, commitment, error)
                       : claes_cannot(error, "load", "OpenSSL's default provider", ENOMEM);
    ERR_pop_to_mark();
    return status;
}

enum claes_seal_status claes_header_make(const struct claes_secret *secret, uint8_t *header,
                                         struct claes_chunk_key *key,
                                         struct claes_seal_error *error)
{
    uint8_t salts[CLAES_SALT_BYTES + CLAES_PASSWORD_SALT_BYTES];
    enum header_kind kind = kind_for(secret);
    size_t prefix = prefix_bytes[kind];
    if (kind == PASSWORD_HEADER && claes_is_armor_line(secret->password, secret->password_bytes))
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "the password is the -----BEGIN line of a PEM file, which is public. "
                            "Make a key with `claes keygen`");
    if (kind == PASSWORD_HEADER && claes_is_blank(secret->password, secret->password_bytes))
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "the password is blank, which is as good as an empty one");
    /* A salt that comes twice repeats every nonce. A generator in the process would give it again
     * in a copy of the process that has the same id, such as a restored snapshot. */
    if (getentropy(salts, sizeof salts) != 0)
        return claes_cannot(error, "draw", "a random salt", errno);
    if (kind == PASSWORD_HEADER)
        claes_password_header_make(header, salts + CLAES_SALT_BYTES);
    memcpy(header + prefix, salts, CLAES_SALT_BYTES);
    return derive_apart(secret, header, key, header + prefix + CLAES_SALT_BYTES, error);
}

/* For a header that is short, or does not fit the secret. */
static enum claes_seal_status explain(const struct claes_secret *secret, const uint8_t *header,
                                      size_t bytes, struct claes_seal_error *error)
{
    struct claes_scrypt scrypt;
    if (bytes == 0)
        return claes_refuse(error, CLAES_SEAL_CUT, "the file is empty");
    enum header_kind kind = kind_for(secret);
    const char *other =
        claes_has_password_header(header, bytes) ? NULL : claes_other_kind(header, bytes);
    if (other != NULL)
        return claes_refuse(error, CLAES_SEAL_WRONG_KEY, "the file is not sealed: it is %s", other);
    if (kind == KEY_HEADER && claes_has_password_header(header, bytes))
        return claes_refuse(error, CLAES_SEAL_WRONG_KEY,
                            "the file is sealed with a password, not with a key");
    if (kind == PASSWORD_HEADER) {
        enum claes_seal_status status = claes_password_header_parse(header, bytes, &scrypt, error);
        if (status != CLAES_SEAL_OK)
            return status;
    }
    if (bytes < claes_header_bytes(secret))
        return claes_refuse_at(error, CLAES_SEAL_CUT, bytes,
                               "the file is cut: it ends in its header, after %zu bytes", bytes);
    enum claes_seal_status status = claes_refuse(
        error, CLAES_SEAL_WRONG_KEY, "%s",
        kind == KEY_HEADER ? "wrong key or context, or the header is damaged or not a sealed file's"
                           : "wrong password or context, or the header is damaged");
    claes_add_oddities(secret, error);
    return status;
}

enum claes_seal_status claes_header_open(const struct claes_secret *secret, const uint8_t *header,
                                         size_t bytes, struct claes_chunk_key *key,
                                         struct claes_seal_error *error)
{
    if (bytes < claes_header_bytes(secret) ||
        (kind_for(secret) == PASSWORD_HEADER && !claes_has_password_header(header, bytes)))
        return explain(secret, header, bytes, error);

    uint8_t commitment[CLAES_COMMITMENT_BYTES];
    enum claes_seal_status status = derive_apart(secret, header, key, commitment, error);
    if (status == CLAES_SEAL_OK &&
        CRYPTO_memcmp(commitment, header + bytes - sizeof commitment, sizeof commitment) != 0)
        return explain(secret, header, bytes, error);
    return status;
}
