#include "tools/enc/options.h"

#include "tools/common/messages.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STANDARD_ITERATIONS = 10000, STANDARD_SALT_BYTES = 8 };

/* One of `set`, `clear`, `text` and `number` receives the flag. */
struct flag {
    const char *name;
    bool *set, *clear;
    char **text;
    int *number;
};

/* The families that `openssl enc` refuses too. */
static const char *const why_refused[CLAES_FAMILIES] = {
    [CLAES_GCM] = "the format of `openssl enc` has no place for the tag of an AEAD cipher",
    [CLAES_XTS] = "XTS works on sectors, each with a tweak of its own, and not on a stream",
};

void enc_print_help(void)
{
    fputs("Usage: claes enc -CIPHER [-e | -d] [-in FILE] [-out FILE] [OPTION...]\n\n"
          "Encrypts or decrypts on the GPU and all cores, with the flags and the file format of\n"
          "`openssl enc`. Either tool opens the other's files.\n\n"
          "Ciphers:",
          stdout);
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        if (why_refused[claes_ciphers[i].family] != NULL)
            continue;
        fputs(i % 3 == 0 ? "\n  -" : "  -", stdout);
        for (const char *letter = claes_ciphers[i].name; *letter != '\0'; letter++)
            putchar(tolower((unsigned char)*letter));
    }
    printf("\n\nData:\n"
           "  -e            Encrypt (the default)\n"
           "  -d            Decrypt\n"
           "  -in FILE      Read FILE (default: standard input)\n"
           "  -out FILE     Write FILE (default: standard output). A file is replaced only on\n"
           "                success, and may be the input\n"
           "  -nopad        ECB without PKCS#7 padding: the input must be whole blocks\n\n"
           "Password (asked for at the terminal when there is no -pass, -k or -K):\n"
           "  -pass SOURCE  pass:TEXT, env:VARIABLE, file:PATH, fd:NUMBER or stdin\n"
           "  -k TEXT       The same as -pass pass:TEXT\n"
           "  -pbkdf2       Derive the key with PBKDF2. Without this, the weak legacy way is used\n"
           "  -iter N       Use PBKDF2 with N iterations (default: %d)\n"
           "  -md DIGEST    The digest for the derivation (default: sha256)\n"
           "  -salt         Use a random salt, kept in the file's header (the default)\n"
           "  -nosalt       Use no salt and no header\n"
           "  -S HEX        Use this salt and no header; decryption needs the same -S\n"
           "  -saltlen N    Bytes of salt for PBKDF2, up to %d (default: %d)\n\n"
           "Raw key (each replaces what a password would give):\n"
           "  -K HEX        The key\n"
           "  -iv HEX       The IV, which CTR needs\n\n"
           "Exit status: 0 on success, 1 on failure, 2 for a wrong command line.\n\n"
           "Example:\n"
           "  claes enc -aes-256-ctr -pbkdf2 -in backup.tar -out backup.tar.enc\n"
           "  claes enc -aes-256-ctr -pbkdf2 -d -in backup.tar.enc -out backup.tar\n",
           STANDARD_ITERATIONS, ENC_MAX_SALT, STANDARD_SALT_BYTES);
}

static bool store_value(const struct flag *flag, char *value)
{
    if (flag->text != NULL) {
        *flag->text = value;
        return true;
    }
    char *end = NULL;
    long long number = strtoll(value, &end, 0); /* openssl reads 0x10 and 020 as 16 too. */
    if (*end != '\0' || number < 1 || number > INT_MAX) {
        claes_usage_error("-%s needs a number from 1 to %d, not '%s'", flag->name, INT_MAX, value);
        return false;
    }
    *flag->number = (int)number;
    return true;
}

static bool choose_cipher(struct enc_options *options, const char *name)
{
    const struct claes_cipher *cipher = claes_cipher_named(name);

    if (cipher == NULL) {
        claes_usage_error("-%s is not one of claes's flags or ciphers; `openssl enc` may have it",
                          name);
        return false;
    }
    if (why_refused[cipher->family] != NULL) {
        claes_usage_error("%s is not supported: %s", cipher->name, why_refused[cipher->family]);
        return false;
    }
    if (options->cipher != NULL && options->cipher != cipher) {
        claes_usage_error("give one cipher, not both %s and %s", options->cipher->name,
                          cipher->name);
        return false;
    }
    options->cipher = cipher;
    return true;
}

/* Takes the flag at argv[*at], and steps over its value. As in openssl, a flag has one dash or two,
 * and its value follows '=' or is the next argument. getopt_long_only will not do: it accepts
 * abbreviations, and so would read some of openssl's other flags as ours. */
static bool take_flag(struct enc_options *options, int argc, char **argv, int *at)
{
    const struct flag flags[] = {
        {"e", .clear = &options->decrypt},
        {"d", .set = &options->decrypt},
        {"in", .text = &options->in},
        {"out", .text = &options->out},
        {"nopad", .set = &options->no_padding},
        {"pass", .text = &options->password_source},
        {"k", .text = &options->password},
        {"pbkdf2", .set = &options->pbkdf2},
        {"iter", .number = &options->iterations},
        {"md", .text = &options->digest},
        {"salt", .clear = &options->no_salt},
        {"nosalt", .set = &options->no_salt},
        {"S", .text = &options->salt},
        {"saltlen", .number = &options->salt_bytes},
        {"K", .text = &options->key},
        {"iv", .text = &options->iv},
        {"help", .set = &options->help},
        {"h", .set = &options->help},
    };
    char *value = argv[*at] + (argv[*at][1] == '-' ? 2 : 1);
    const char *name = strsep(&value, "=");
    const struct flag *flag = NULL;

    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++) {
        if (strcmp(name, flags[i].name) == 0)
            flag = &flags[i];
    }
    if (flag != NULL && (flag->text != NULL || flag->number != NULL)) {
        if (value == NULL && ++*at == argc) {
            claes_usage_error("-%s needs a value", name);
            return false;
        }
        return store_value(flag, value != NULL ? value : argv[*at]);
    }

    if (flag == NULL) {
        if (!choose_cipher(options, name))
            return false;
    } else if (flag->set != NULL) {
        *flag->set = true;
    } else {
        *flag->clear = false;
    }
    if (value != NULL)
        claes_usage_error("-%s takes no value", name);
    return value == NULL;
}

static bool check_hex(const char *flag, const char *digits)
{
    if (digits == NULL || digits[strspn(digits, "0123456789abcdefABCDEF")] == '\0')
        return true;
    claes_usage_error("%s needs hexadecimal digits only, with no 0x, spaces or colons", flag);
    return false;
}

static void settle_derivation(struct enc_options *options)
{
    if (options->iterations != 0)
        options->pbkdf2 = true;
    else
        options->iterations = STANDARD_ITERATIONS;

    int asked = options->salt_bytes;
    if (asked == 0 || !options->pbkdf2)
        options->salt_bytes = STANDARD_SALT_BYTES;
    else if (asked > ENC_MAX_SALT)
        options->salt_bytes = ENC_MAX_SALT;
    if (asked != 0 && asked != options->salt_bytes)
        claes_warn("the salt has %d bytes, as in openssl: -saltlen needs -pbkdf2 and ends at %d",
                   options->salt_bytes, ENC_MAX_SALT);
}

bool enc_options_parse(struct enc_options *options, int argc, char **argv)
{
    *options = (struct enc_options){0};
    for (int at = 1; at < argc && !options->help; at++) {
        if (argv[at][0] != '-') {
            /* It is not shown, as it may be half of an unquoted password. */
            claes_usage_error("argument %d is not a flag: name files with -in and -out, and quote "
                              "values that hold spaces",
                              at);
            return false;
        }
        if (!take_flag(options, argc, argv, &at))
            return false;
    }
    if (options->help)
        return true;

    if (options->cipher == NULL) {
        claes_usage_error("name a cipher, such as -aes-256-ctr");
        return false;
    }
    if (options->key != NULL && options->iv == NULL && options->cipher->iv_bytes != 0 &&
        options->password == NULL && options->password_source == NULL) {
        claes_usage_error("%s needs -iv beside -K", options->cipher->name);
        return false;
    }
    settle_derivation(options);
    return check_hex("-K", options->key) && check_hex("-iv", options->iv) &&
           check_hex("-S", options->salt);
}
