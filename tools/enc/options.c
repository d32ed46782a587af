#include "tools/enc/options.h"

#include "tools/common/flags.h"
#include "tools/common/messages.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STANDARD_ITERATIONS = 10000, STANDARD_SALT_BYTES = 8 };

/* One of `set`, `clear`, `text` and `number` receives the flag. */
struct flag {
    const char *name;
    bool *set, *clear;
    const char **text;
    int *number;
    bool kilo; /* The number may end in k, and may be 0. */
};

void enc_print_help(void)
{
    printf("Usage: claes enc -cipher [-e | -d] [-in FILE] [-out FILE] [OPTION...]\n\n"
           "Encrypts or decrypts on the GPU and all cores, with the flags and the file format of\n"
           "`openssl enc`. Either tool opens the other's files.\n\n"
           "Cipher:\n"
           "  -cipher       Any that `openssl enc` takes, such as -aes-256-cbc or -chacha20. The\n"
           "                fastest are claes's own, AES and Magma in CTR and ECB: -aes-256-ctr\n"
           "                and -aes-192-ecb or -magma-ctr for example\n"
           "  -list         List the ciphers (also -ciphers)\n"
           "  -none         No cipher: copy, or convert base64\n"
           "  -provider NAME, -provider-path FOLDER, -propquery QUERY\n"
           "                Old ciphers and digests need -provider legacy\n\n"
           "Data:\n"
           "  -e            Encrypt (the default)\n"
           "  -d            Decrypt\n"
           "  -in FILE      Read FILE (default: standard input)\n"
           "  -out FILE     Write FILE (default: standard output). A file is replaced only on\n"
           "                success, and may be the input\n"
           "  -nopad        ECB or CBC without PKCS#7 padding: the input must be whole blocks\n"
           "  -a            Write base64, or with -d read it (also -base64)\n"
           "  -A            Write the base64 as one line\n"
           "  -bufsize N    Work in batches of at most N bytes (or Nk), in steps of 64 KiB\n"
           "  -v            Report the bytes read and written (also -debug)\n\n"
           "Password (asked for at the terminal when there is no -pass, -k, -kfile or -K):\n"
           "  -pass SOURCE  pass:TEXT, env:VARIABLE, file:PATH, fd:NUMBER or stdin\n"
           "  -k TEXT       The same as -pass pass:TEXT\n"
           "  -kfile FILE   The first line of FILE\n"
           "  -pbkdf2       Derive the key with PBKDF2. Without this, the weak legacy way is used\n"
           "  -iter N       Use PBKDF2 with N iterations (default: %d)\n"
           "  -md DIGEST    The digest for the derivation (default: sha256)\n"
           "  -salt         Use a random salt, kept in the file's header (the default)\n"
           "  -nosalt       Use no salt and no header\n"
           "  -S HEX        Use this salt and no header; decryption needs the same -S\n"
           "  -saltlen N    Bytes of salt for PBKDF2, up to %d (default: %d)\n"
           "  -rand FILES, -writerand FILE\n"
           "                Add to the random generator's seed, or save a seed\n\n"
           "Raw key (each replaces what a password would give):\n"
           "  -K HEX        The key\n"
           "  -iv HEX       The IV, for a cipher that has one\n"
           "  -p            Print the salt, the key and the IV\n"
           "  -P            Print them and stop\n\n"
           "Exit status: 0 on success, 1 on failure, 2 for a wrong command line.\n\n"
           "Example:\n"
           "  claes enc -aes-256-ctr -pbkdf2 -in backup.tar -out backup.tar.enc\n"
           "  claes enc -aes-256-ctr -pbkdf2 -d -in backup.tar.enc -out backup.tar\n",
           STANDARD_ITERATIONS, ENC_MAX_SALT, STANDARD_SALT_BYTES);
}

static bool store_value(const struct flag *flag, const char *value)
{
    if (flag->text != NULL)
        return claes_store_once(flag->name, flag->text, value);
    char *end = NULL;
    long long number = strtoll(value, &end, 0); /* openssl reads 0x10 and 020 as 16 too. */
    int least = flag->kilo ? 0 : 1;
    bool has_digits = end != value;
    if (flag->kilo && (*end == 'k' || *end == 'K') && number >= 0 && number <= INT_MAX) {
        number *= 1024;
        end++;
    }
    if (!has_digits || *end != '\0' || number < least || number > INT_MAX) {
        claes_usage_error("-%s needs a number from %d to %d, not '%s'", flag->name, least, INT_MAX,
                          value);
        return false;
    }
    if (*flag->number != 0 && *flag->number != number)
        return claes_refuse_repeat(flag->name);
    *flag->number = (int)number;
    return true;
}

static bool add_provider(struct enc_options *options, const char *name)
{
    if (options->provider_count == ENC_MOST_PROVIDERS) {
        claes_usage_error("-provider can be given %d times at most", ENC_MOST_PROVIDERS);
        return false;
    }
    options->providers[options->provider_count++] = name;
    return true;
}

static bool add_cipher(struct enc_options *options, const char *name)
{
    const char **slot = options->cipher == NULL || strcasecmp(name, options->cipher) == 0
                            ? &options->cipher
                            : &options->second_cipher;

    if (*slot != NULL && strcasecmp(name, *slot) != 0) {
        claes_usage_error("-%s, -%s and -%s are not claes's flags, and only one can be the cipher",
                          options->cipher, options->second_cipher, name);
        return false;
    }
    *slot = name;
    return true;
}

/* Takes the flag at argv[*at], and steps over its value. As in openssl, a flag has one dash or two,
 * and its value follows '=' or is the next argument. getopt_long_only will not do: it accepts
 * abbreviations, and so would read some of openssl's other flags as ours. */
static bool take_flag(struct enc_options *options, int argc, char **argv, int *at)
{
    const char *provider = NULL;
    const struct flag flags[] = {
        {"e", .clear = &options->decrypt},
        {"d", .set = &options->decrypt},
        {"in", .text = &options->in},
        {"out", .text = &options->out},
        {"nopad", .set = &options->no_padding},
        {"pass", .text = &options->password.source},
        {"k", .text = &options->password.text},
        {"kfile", .text = &options->password.file},
        {"pbkdf2", .set = &options->pbkdf2},
        {"iter", .number = &options->iterations},
        {"md", .text = &options->digest},
        {"salt", .clear = &options->no_salt},
        {"nosalt", .set = &options->no_salt},
        {"S", .text = &options->salt},
        {"saltlen", .number = &options->salt_bytes},
        {"K", .text = &options->key},
        {"iv", .text = &options->iv},
        {"none", .set = &options->no_cipher},
        {"a", .set = &options->base64},
        {"base64", .set = &options->base64},
        {"A", .set = &options->one_line},
        {"p", .set = &options->print_keys},
        {"P", .set = &options->only_print_keys},
        {"bufsize", .number = &options->buffer_bytes, .kilo = true},
        {"v", .set = &options->verbose},
        {"debug", .set = &options->verbose},
        {"provider", .text = &provider},
        {"provider-path", .text = &options->provider_path},
        {"propquery", .text = &options->properties},
        {"rand", .text = &options->seed_from},
        {"writerand", .text = &options->seed_to},
        {"list", .set = &options->list},
        {"ciphers", .set = &options->list},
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
        return store_value(flag, value != NULL ? value : argv[*at]) &&
               (provider == NULL || add_provider(options, provider));
    }

    if (flag == NULL && value != NULL) {
        claes_usage_error("-%s is not one of claes's flags that take a value", name);
        return false;
    }
    if (flag == NULL)
        return add_cipher(options, name);
    if (flag->set != NULL)
        *flag->set = true;
    else
        *flag->clear = false;
    if (value != NULL)
        claes_usage_error("-%s takes no value", name);
    return value == NULL;
}

static bool check_hex(const char *flag, const char *digits, bool decrypt)
{
    if (digits != NULL && *digits == '\0' && !decrypt) { /* An unset variable, as a rule. */
        claes_usage_error("%s is empty, and would stand for zeros; give its hex digits", flag);
        return false;
    }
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

static int count_passwords(const struct enc_options *options)
{
    const struct io_password_flags *flags = &options->password;

    return (flags->text != NULL) + (flags->file != NULL) + (flags->source != NULL);
}

/* openssl would copy the plaintext without a word. */
static bool lacks_cipher(const struct enc_options *options)
{
    bool has_secret = count_passwords(options) > 0 || options->key != NULL || options->pbkdf2 ||
                      options->iterations != 0;

    return options->cipher == NULL && !options->no_cipher && (has_secret || !options->base64);
}

bool enc_options_use_password(const struct enc_options *options)
{
    return options->key == NULL || count_passwords(options) > 0;
}

bool enc_options_parse(struct enc_options *options, int argc, char **argv)
{
    *options = (struct enc_options){0};
    for (int at = 1; at < argc && !options->help; at++) {
        if (argv[at][0] != '-') {
            if (options->cipher == NULL)
                return claes_refuse_stray(at);
            options->stray_argument = at; /* In "-o FILE", the fault is the flag's. */
            break;
        }
        if (!take_flag(options, argc, argv, &at))
            return false;
    }
    if (options->help || options->list)
        return true;

    if (count_passwords(options) > 1) {
        claes_usage_error("give one of -k, -kfile and -pass: only one password can be used");
        return false;
    }
    if (lacks_cipher(options)) {
        claes_usage_error("name a cipher, such as -aes-256-ctr, or give -none to use none");
        return false;
    }
    settle_derivation(options);
    return check_hex("-K", options->key, options->decrypt) &&
           check_hex("-iv", options->iv, options->decrypt) &&
           check_hex("-S", options->salt, options->decrypt);
}

bool enc_options_check(const struct enc_options *options, const char *cipher, bool needs_iv)
{
    if (options->stray_argument != 0)
        return claes_refuse_stray(options->stray_argument);
    if (needs_iv && options->iv == NULL && !enc_options_use_password(options)) {
        claes_usage_error("%s needs -iv beside -K", cipher);
        return false;
    }
    return true;
}
