/* The command line of `claes enc`, which is that of `openssl enc`. */
#ifndef CLAES_ENC_OPTIONS_H
#define CLAES_ENC_OPTIONS_H

#include "engine_core/base/status.h"
#include "engine_core/engine.h"

enum { ENC_MAX_SALT = 16 };

/* The texts point into argv, and are NULL where the flag is absent. */
struct enc_options {
    const struct claes_cipher *cipher;
    char *in, *out;
    char *key, *iv, *salt; /* Hexadecimal digits. */
    char *password;        /* -k, which wins over -pass. */
    char *password_source; /* -pass */
    char *digest;
    int iterations; /* Of PBKDF2. */
    int salt_bytes;
    bool pbkdf2;
    bool decrypt;
    bool no_salt;
    bool no_padding;
    bool help; /* If set, the rest is unchecked. */
};

/* On failure it has told the user why. */
CLAES_CHECKED bool enc_options_parse(struct enc_options *options, int argc, char **argv);

void enc_print_help(void);

#endif
