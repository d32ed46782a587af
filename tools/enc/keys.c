#include "tools/enc/keys.h"

#include "tools/common/messages.h"
#include "tools/enc/password.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <string.h>

static const char magic[ENC_MAGIC_BYTES + 1] = "Salted__";

/* Fills `bytes` from checked digits, and wipes them from the command line. openssl accepts any
 * number of digits, so files made with the wrong number exist and must open. */
static void take_hex(const char *flag, char *digits, uint8_t *bytes, size_t length)
{
    size_t count = strlen(digits);

    if (count != 2 * length)
        claes_warn("%s has %zu hex digits and should have %zu: %s, as in openssl", flag, count,
                   2 * length, count < 2 * length ? "zeros are appended" : "the rest is ignored");
    memset(bytes, 0, length);
    for (size_t i = 0; i < count && i < 2 * length; i++)
        bytes[i / 2] |= (uint8_t)(OPENSSL_hexchar2int((unsigned char)digits[i]) << (i % 2 ? 0 : 4));
    OPENSSL_cleanse(digits, count);
}

static bool read_header(struct enc_header *header, struct enc_input *input)
{
    size_t got = 0;

    if (!enc_input_read_header(input, header->bytes, header->length, &got))
        return false;
    if (got == header->length && memcmp(header->bytes, magic, ENC_MAGIC_BYTES) == 0)
        return true;
    claes_complain(
        "bad magic number: %s does not start with \"%s\" and a salt. If it was encrypted "
        "with -nosalt, -S or -K, give the same flags",
        input->name, magic);
    return false;
}

/* Puts the salt in its place in `header`, whose length stays 0 if the user gave the salt. */
static bool choose_salt(struct enc_header *header, const struct enc_options *options,
                        OSSL_LIB_CTX *libctx, struct enc_input *input)
{
    uint8_t *salt = header->bytes + ENC_MAGIC_BYTES;
    size_t salt_bytes = (size_t)options->salt_bytes;

    if (options->salt != NULL) {
        take_hex("-S", options->salt, salt, salt_bytes);
        return true;
    }
    header->length = ENC_MAGIC_BYTES + salt_bytes;
    if (options->decrypt)
        return read_header(header, input);
    memcpy(header->bytes, magic, ENC_MAGIC_BYTES);
    if (RAND_bytes_ex(libctx, salt, salt_bytes, 0) == 1)
        return true;
    claes_openssl_error("cannot make a random salt");
    return false;
}

static bool derive(struct enc_keys *keys, const struct enc_options *options,
                   const EVP_CIPHER *cipher, const EVP_MD *digest, const char *password)
{
    const uint8_t *salt = options->no_salt ? NULL : keys->header.bytes + ENC_MAGIC_BYTES;
    size_t key_bytes = options->cipher->algorithm->key_bytes;
    size_t iv_bytes = options->cipher->iv_bytes;
    int length = (int)strlen(password);
    bool ok = false;

    if (options->pbkdf2) {
        uint8_t both[sizeof keys->key + sizeof keys->iv] = {0};
        ok = PKCS5_PBKDF2_HMAC(password, length, salt, salt != NULL ? options->salt_bytes : 0,
                               options->iterations, digest, (int)(key_bytes + iv_bytes), both) == 1;
        memcpy(keys->key, both, key_bytes);
        memcpy(keys->iv, both + key_bytes, iv_bytes);
        OPENSSL_cleanse(both, sizeof both);
    } else {
        claes_warn("the deprecated key derivation makes passwords cheap to guess; "
                   "use -pbkdf2 or -iter for new files");
        ok = EVP_BytesToKey(cipher, digest, salt, (const uint8_t *)password, length, 1, keys->key,
                            keys->iv) > 0;
    }
    if (!ok)
        claes_openssl_error("cannot derive a key with -md %s", EVP_MD_get0_name(digest));
    return ok;
}

static bool from_password(struct enc_keys *keys, const struct enc_options *options,
                          OSSL_LIB_CTX *libctx, const EVP_CIPHER *cipher, struct enc_input *input)
{
    const char *digest_name = options->digest != NULL ? options->digest : "sha256";
    EVP_MD *digest = EVP_MD_fetch(libctx, digest_name, NULL);

    if (digest == NULL || (EVP_MD_get_flags(digest) & EVP_MD_FLAG_XOF) != 0 ||
        EVP_MD_get_size(digest) <= 0) {
        claes_complain("-md %s is not a digest that can derive a key; try sha256 or sha512",
                       digest_name);
        EVP_MD_free(digest);
        return false;
    }
    char *password = enc_password_get(options);
    bool ok = password != NULL &&
              (options->no_salt || choose_salt(&keys->header, options, libctx, input)) &&
              derive(keys, options, cipher, digest, password);

    if (password != NULL)
        OPENSSL_clear_free(password, strlen(password));
    EVP_MD_free(digest);
    return ok;
}

bool enc_keys_make(struct enc_keys *keys, const struct enc_options *options, OSSL_LIB_CTX *libctx,
                   const EVP_CIPHER *cipher, struct enc_input *input)
{
    bool has_password =
        options->key == NULL || options->password != NULL || options->password_source != NULL;

    *keys = (struct enc_keys){0};
    if (has_password && !from_password(keys, options, libctx, cipher, input))
        return false;
    if (options->key != NULL)
        take_hex("-K", options->key, keys->key, options->cipher->algorithm->key_bytes);
    if (options->iv != NULL && options->cipher->iv_bytes == 0)
        claes_warn("%s has no IV, so -iv is ignored", options->cipher->name);
    else if (options->iv != NULL)
        take_hex("-iv", options->iv, keys->iv, options->cipher->iv_bytes);
    return true;
}
