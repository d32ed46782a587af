#include "tools/enc/keys.h"

#include "tools/common/messages.h"
#include "tools/io/password_flaws.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/rand.h>
#include <string.h>
#include <unistd.h>

static const char magic[ENC_MAGIC_BYTES + 1] = "Salted__";
static const char magic_in_base64[] = "U2FsdGVkX1";

/* Fills `bytes` from checked digits. openssl accepts any number of them, so files made with the
 * wrong number exist and must open. */
static void take_hex(const char *flag, const char *digits, uint8_t *bytes, size_t length)
{
    size_t count = strlen(digits);

    if (count != 2 * length)
        claes_warn("%s has %zu hex digits and should have %zu: %s, as in openssl", flag, count,
                   2 * length, count < 2 * length ? "zeros are appended" : "the rest is ignored");
    memset(bytes, 0, length);
    for (size_t i = 0; i < count && i < 2 * length; i++)
        bytes[i / 2] |= (uint8_t)(OPENSSL_hexchar2int((unsigned char)digits[i]) << (i % 2 ? 0 : 4));
}

/* Refuses to decrypt what could only give garbage. `salt` is that of -S, or NULL. */
static bool check_start(struct io_input *input, const struct enc_options *options,
                        const uint8_t *salt, bool expects_header)
{
    uint8_t start[ENC_MAGIC_BYTES + PKCS5_SALT_LEN] = {0};
    size_t got = 0;

    if (!options->decrypt || (options->only_print_keys && !expects_header))
        return true;
    if (!io_input_peek(input, start, sizeof start, &got))
        return false;
    if (memcmp(start, magic_in_base64, strlen(magic_in_base64)) == 0) {
        claes_complain("%s is base64%s", input->name,
                       options->base64 ? " twice over; decode it once with `claes enc -d -a`"
                                       : "; add -a to decrypt it");
        return false;
    }
    if (expects_header || got < sizeof start || memcmp(start, magic, ENC_MAGIC_BYTES) != 0)
        return true;
    if (salt != NULL && memcmp(start + ENC_MAGIC_BYTES, salt, PKCS5_SALT_LEN) == 0) {
        claes_complain("%s has the salt of -S in a header, as OpenSSL 1.1.1 wrote it; leave out -S",
                       input->name);
        return false;
    }
    claes_warn("%s starts with \"%s\", but with -K, -S or -nosalt a header is taken for ciphertext",
               input->name, magic);
    return true;
}

static bool read_header(struct enc_header *header, struct io_input *input)
{
    size_t got = 0;

    if (!io_input_read_header(input, header->bytes, header->length, &got))
        return false;
    if (got == header->length && memcmp(header->bytes, magic, ENC_MAGIC_BYTES) == 0)
        return true;
    claes_complain(
        "bad magic number: %s does not start with \"%s\" and a salt. If it was encrypted "
        "with -nosalt, -S or -K, give the same flags",
        input->name, magic);
    return false;
}

/* Puts any salt in its place in `header`, whose length stays 0 if the user gave the salt. */
static bool choose_salt(struct enc_header *header, const struct enc_options *options,
                        struct io_input *input)
{
    uint8_t *salt = header->bytes + ENC_MAGIC_BYTES;
    size_t salt_bytes = (size_t)options->salt_bytes;

    if (options->no_salt)
        return check_start(input, options, NULL, false);
    if (options->salt != NULL) {
        take_hex("-S", options->salt, salt, salt_bytes);
        return check_start(input, options, salt, false);
    }
    header->length = ENC_MAGIC_BYTES + salt_bytes;
    if (options->decrypt)
        return check_start(input, options, NULL, true) && read_header(header, input);
    memcpy(header->bytes, magic, ENC_MAGIC_BYTES);
    if (RAND_bytes(salt, (int)salt_bytes) == 1)
        return true;
    claes_openssl_error("cannot make a random salt");
    return false;
}

static bool derive(struct enc_keys *keys, const struct enc_options *options,
                   const EVP_CIPHER *cipher, const EVP_MD *digest, const char *password)
{
    const uint8_t *salt = options->no_salt ? NULL : keys->header.bytes + ENC_MAGIC_BYTES;
    size_t key_bytes = (size_t)EVP_CIPHER_get_key_length(cipher);
    size_t iv_bytes = (size_t)EVP_CIPHER_get_iv_length(cipher);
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

/* The format often cannot tell a wrong password, so what nobody can see is pointed out at once.
 * The password has no flaw, so it is not empty. */
static void warn_of_unseen(const struct io_password *password)
{
    const char *text = io_after_mark(password->text);
    size_t length = strlen(text);

    if (text != password->text)
        claes_warn("%s starts with a byte order mark; as in openssl, it is part of the password",
                   password->origin);
    if (text[length - 1] == '\r')
        claes_warn("%s has a CRLF line end; as in openssl, the CR is part of the password",
                   password->origin);
    else if (isspace((unsigned char)text[0]) || isspace((unsigned char)text[length - 1]))
        claes_warn("%s has a space at an end; as in openssl, it is part of the password",
                   password->origin);
}

bool enc_password_get(struct io_password *password, const struct enc_options *options,
                      const EVP_CIPHER *cipher, const struct io_input *input)
{
    /* Only who knows a wrong password can undo its work on the input, so a typo must not pass. */
    bool confirm = !options->decrypt || io_input_is_at(input, options->out);
    char purpose[96];

    snprintf(purpose, sizeof purpose, "%s %s", EVP_CIPHER_get0_name(cipher),
             options->decrypt ? "decryption" : "encryption");
    if (!io_password_get(password, &options->password, purpose, confirm) ||
        !io_password_accept(password, !options->decrypt))
        return false;
    if (password->flaw == NULL)
        warn_of_unseen(password);
    return true;
}

const char *enc_password_remark(const struct io_password *password)
{
    if (password->text == NULL || password->flaw != NULL)
        return "";
    for (const char *letter = io_after_mark(password->text); *letter != '\0'; letter++) {
        if (!isascii(*letter))
            return ". The password has non-ASCII letters, which have several Unicode forms";
    }
    return "";
}

bool enc_keys_make(struct enc_keys *keys, const struct enc_options *options, const char *password,
                   const EVP_MD *digest, const EVP_CIPHER *cipher, struct io_input *input)
{
    size_t key_bytes = (size_t)EVP_CIPHER_get_key_length(cipher);
    size_t iv_bytes = (size_t)EVP_CIPHER_get_iv_length(cipher);

    *keys = (struct enc_keys){0};
    if (key_bytes > sizeof keys->key || iv_bytes > sizeof keys->iv) {
        claes_complain("the key or IV of %s is too long", EVP_CIPHER_get0_name(cipher));
        return false;
    }
    if (password != NULL ? !choose_salt(&keys->header, options, input) ||
                               !derive(keys, options, cipher, digest, password)
                         : !check_start(input, options, NULL, false))
        return false;
    if (options->key != NULL)
        take_hex("-K", options->key, keys->key, key_bytes);
    if (options->iv != NULL && iv_bytes == 0)
        claes_warn("%s has no IV, so -iv is ignored", EVP_CIPHER_get0_name(cipher));
    else if (options->iv != NULL)
        take_hex("-iv", options->iv, keys->iv, iv_bytes);
    return true;
}

/* Goes past stdio, whose buffer nothing would wipe. */
static bool print_hex(const char *label, const uint8_t *bytes, int length)
{
    char line[sizeof "salt=" + 2 * EVP_MAX_KEY_LENGTH];
    size_t used = (size_t)snprintf(line, sizeof line, "%s=", label);

    if (length == 0)
        return true;
    bool ok =
        OPENSSL_buf2hexstr_ex(line + used, sizeof line - used, NULL, bytes, (size_t)length, '\0');
    used += 2 * (size_t)length;
    line[used++] = '\n';
    ok = ok && write(STDOUT_FILENO, line, used) == (ssize_t)used;
    if (!ok)
        claes_complain("cannot write to standard output: %s", strerror(errno));
    OPENSSL_cleanse(line, sizeof line);
    return ok;
}

bool enc_keys_print(const struct enc_keys *keys, const struct enc_options *options,
                    const EVP_CIPHER *cipher)
{
    bool has_password = enc_options_use_password(options);
    bool has_salt = has_password && !options->no_salt;
    bool has_iv = has_password || options->iv != NULL;

    return print_hex("salt", keys->header.bytes + ENC_MAGIC_BYTES,
                     has_salt ? options->salt_bytes : 0) &&
           print_hex("key", keys->key, EVP_CIPHER_get_key_length(cipher)) &&
           print_hex("iv ", keys->iv, has_iv ? EVP_CIPHER_get_iv_length(cipher) : 0);
}
