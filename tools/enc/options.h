/* The command line of `claes enc`, which is that of `openssl enc`. */
#ifndef CLAES_ENC_OPTIONS_H
#define CLAES_ENC_OPTIONS_H

#include "engine_core/base/status.h"
#include "tools/io/password.h"

#include <stddef.h>

enum { ENC_MAX_SALT = 16, ENC_MOST_PROVIDERS = 16 };

/* The texts point into argv, and are NULL where the flag is absent. */
struct enc_options {
    /* Any flag that is not known may be a cipher: only the providers can tell. */
    const char *cipher, *second_cipher;
    int stray_argument; /* The index of a word that follows such a flag and is none, or 0. */
    const char *providers[ENC_MOST_PROVIDERS];
    size_t provider_count;
    const char *provider_path, *properties;
    const char *in, *out;
    const char *key, *iv, *salt; /* Hexadecimal digits. */
    struct io_password_flags password;
    const char *digest;
    const char *seed_from, *seed_to; /* -rand and -writerand. */
    int iterations;                  /* Of PBKDF2. */
    int salt_bytes;
    int buffer_bytes; /* 0 where claes chooses. */
    bool pbkdf2;
    bool decrypt;
    bool no_salt;
    bool no_padding;
    bool no_cipher; /* -none, which a cipher's name overrides, as in openssl. */
    bool base64, one_line;
    bool print_keys, only_print_keys;
    bool verbose;
    bool help, list; /* If either is set, the rest is unchecked. */
};

/* On failure it has told the user why. */
CLAES_CHECKED bool enc_options_parse(struct enc_options *options, int argc, char **argv);

/* The checks that need the cipher. On failure it has told the user why. */
CLAES_CHECKED bool enc_options_check(const struct enc_options *options, const char *cipher,
                                     bool needs_iv);

/* Whether a cipher's key and IV start from a password, which may have to be asked for. */
bool enc_options_use_password(const struct enc_options *options);

void enc_print_help(void);

#endif
