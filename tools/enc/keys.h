/* The key, the IV and the file's header, by the rules of `openssl enc` 3. */
#ifndef CLAES_ENC_KEYS_H
#define CLAES_ENC_KEYS_H

#include "tools/enc/options.h"
#include "tools/io/input.h"

#include <openssl/evp.h>

enum { ENC_MAGIC_BYTES = 8 };

struct enc_header {
    uint8_t bytes[ENC_MAGIC_BYTES + ENC_MAX_SALT]; /* "Salted__", then the salt. */
    size_t length;                                 /* 0 where the file has no header. */
};

struct enc_keys {
    uint8_t key[EVP_MAX_KEY_LENGTH];
    uint8_t iv[EVP_MAX_IV_LENGTH];
    struct enc_header header;
};

/* Gets the password, and reads none of the data. On failure it has told the user
 * why. The caller wipes `password` either way. */
CLAES_CHECKED bool enc_password_get(struct io_password *password, const struct enc_options *options,
                                    const EVP_CIPHER *cipher, const struct io_input *input);

/* Ends the message about a password that has failed with what is unusual about it, if anything. */
const char *enc_password_remark(const struct io_password *password);

/* `password` and `digest` are NULL where no password is used. To decrypt, it takes the header off
 * `input`; to encrypt, it makes one. On failure it has told the user why. The caller wipes `keys`
 * either way. */
CLAES_CHECKED bool enc_keys_make(struct enc_keys *keys, const struct enc_options *options,
                                 const char *password, const EVP_MD *digest,
                                 const EVP_CIPHER *cipher, struct io_input *input);

/* For -p and -P: on standard output, in openssl's form. On failure it has told the user why. */
CLAES_CHECKED bool enc_keys_print(const struct enc_keys *keys, const struct enc_options *options,
                                  const EVP_CIPHER *cipher);

#endif
