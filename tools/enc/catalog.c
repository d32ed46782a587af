#include "tools/enc/catalog.h"

#include "tools/common/config.h"
#include "tools/common/messages.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <sched.h>
#include <string.h>

static bool load(struct enc_catalog *catalog, const char *name)
{
    OSSL_PROVIDER *provider = OSSL_PROVIDER_load(NULL, name);

    if (provider != NULL)
        catalog->providers[catalog->provider_count++] = provider;
    return provider != NULL;
}

/* Wrapping a key takes less time than starting claes, which would have no part in it. */
static bool only_wraps(const struct enc_options *options)
{
    if (options->list || options->cipher == NULL || options->second_cipher != NULL)
        return false;
    const EVP_CIPHER *known = EVP_get_cipherbyname(options->cipher);
    return known != NULL && EVP_CIPHER_get_mode(known) == EVP_CIPH_WRAP_MODE;
}

/* Copying and base64 are no cryptography, and a FIPS provider has no cipher NULL. */
static const char *why_fips(const struct enc_options *options, char path[PATH_MAX])
{
    struct claes_config config;

    if (options->cipher == NULL && !options->list)
        return NULL;
    claes_config_read(&config, NULL);
    const char *fips = claes_config_policy(&config, config.init_section).fips;
    memcpy(path, config.path, PATH_MAX);
    claes_config_free(&config);
    ERR_clear_error();
    return fips;
}

static bool load_configured(struct enc_catalog *catalog, const char *path)
{
    catalog->configured = OSSL_LIB_CTX_new();
    if (catalog->configured == NULL || OSSL_LIB_CTX_load_config(catalog->configured, path) <= 0) {
        claes_openssl_error("cannot load the FIPS configuration of %s", path);
        return false;
    }
    catalog->former_default = OSSL_LIB_CTX_set0_default(catalog->configured);
    return true;
}

bool enc_catalog_open(struct enc_catalog *catalog, const struct enc_options *options)
{
    char path[PATH_MAX];

    *catalog =
        (struct enc_catalog){.properties = "?provider=claes", .fips = why_fips(options, path)};
    if (catalog->fips != NULL) {
        /* A fetch's query adds to the configured properties, where new defaults would drop them. */
        catalog->properties = options->properties;
        if (!load_configured(catalog, path))
            return false;
    } else if (only_wraps(options)) {
        catalog->properties = NULL;
        if (!load(catalog, "default")) {
            claes_openssl_error("cannot load the default provider");
            return false;
        }
    } else {
        if (!claes_builtin_load(&catalog->claes, NULL, 0))
            return false;
        /* PKCS5_PBKDF2_HMAC takes no context, and fetches its digest anew from the default one. */
        catalog->former_default = OSSL_LIB_CTX_set0_default(catalog->claes.libctx);
    }

    if (options->provider_path != NULL &&
        !OSSL_PROVIDER_set_default_search_path(NULL, options->provider_path)) {
        claes_openssl_error("cannot use -provider-path %s", options->provider_path);
        return false;
    }
    for (size_t i = 0; i < options->provider_count; i++) {
        const char *name = options->providers[i];
        if (strcmp(name, "claes") != 0 && !load(catalog, name)) {
            claes_openssl_error("cannot load -provider %s", name);
            return false;
        }
    }
    if (options->properties != NULL && catalog->fips == NULL) {
        catalog->properties = NULL;
        if (!EVP_set_default_properties(NULL, options->properties)) {
            claes_openssl_error("cannot use -propquery %s", options->properties);
            return false;
        }
    }
    return true;
}

void enc_catalog_close(struct enc_catalog *catalog)
{
    while (catalog->provider_count > 0)
        OSSL_PROVIDER_unload(catalog->providers[--catalog->provider_count]);
    if (catalog->former_default != NULL)
        OSSL_LIB_CTX_set0_default(catalog->former_default);
    claes_builtin_unload(&catalog->claes);
    OSSL_LIB_CTX_free(catalog->configured);
}

unsigned enc_catalog_cores(const struct enc_catalog *catalog)
{
    cpu_set_t cores;

    if (catalog->claes.engine != NULL)
        return claes_engine_threads(catalog->claes.engine);
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (unsigned)CPU_COUNT(&cores) : 1;
}

/* Loads the legacy provider if openssl would have it from its configuration. This is put off until
 * a name is missing, as it adds to the time of starting. */
static bool load_configured_legacy(struct enc_catalog *catalog)
{
    struct claes_config config;

    if (catalog->fips != NULL || OSSL_PROVIDER_available(NULL, "legacy"))
        return false;
    claes_config_read(&config, NULL);
    const CONF_VALUE *line = claes_config_provider(&config, config.init_section, "legacy");
    bool wanted = line != NULL && claes_config_activates(&config, line->value);
    claes_config_free(&config);
    return wanted && load(catalog, "legacy");
}

/* NULL for a cipher that `openssl enc` takes. It counts the stitched ciphers as AEAD. */
static const char *why_refused(const EVP_CIPHER *cipher)
{
    if ((EVP_CIPHER_get_flags(cipher) & EVP_CIPH_FLAG_AEAD_CIPHER) != 0)
        return "the format of `openssl enc` has no place for the tag of an AEAD cipher";
    if (EVP_CIPHER_get_mode(cipher) == EVP_CIPH_XTS_MODE)
        return "XTS needs a tweak for each sector, and the format of `openssl enc` has no sectors";
    return NULL;
}

EVP_CIPHER *enc_catalog_cipher(struct enc_catalog *catalog, const char *name)
{
    /* Some aliases are only in libcrypto's own table of names. */
    const EVP_CIPHER *known = EVP_get_cipherbyname(name);
    const char *usual = known != NULL ? EVP_CIPHER_get0_name(known) : name;
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, usual, catalog->properties);

    if (cipher == NULL && load_configured_legacy(catalog))
        cipher = EVP_CIPHER_fetch(NULL, usual, catalog->properties);
    ERR_clear_error();

    if (cipher == NULL && catalog->fips != NULL)
        claes_usage_error("no configured provider has a cipher -%s under the FIPS policy (%s); "
                          "-list has those that it allows",
                          name, catalog->fips);
    else if (cipher == NULL && known == NULL)
        claes_usage_error("-%s is not one of claes's flags or ciphers; -list has the ciphers",
                          name);
    else if (cipher == NULL)
        claes_usage_error("no provider in use has %s; old ciphers need -provider legacy", usual);
    else if (why_refused(cipher) != NULL)
        claes_usage_error("%s is not supported: %s", EVP_CIPHER_get0_name(cipher),
                          why_refused(cipher));
    else
        return cipher;
    EVP_CIPHER_free(cipher);
    return NULL;
}

EVP_MD *enc_catalog_digest(struct enc_catalog *catalog, const char *name)
{
    /* The table has the names of signatures too: RSA-SHA1 stands for SHA1. */
    const EVP_MD *known = EVP_get_digestbyname(name);
    const char *usual = known != NULL ? EVP_MD_get0_name(known) : name;
    EVP_MD *digest = EVP_MD_fetch(NULL, usual, NULL);

    if (digest == NULL && load_configured_legacy(catalog))
        digest = EVP_MD_fetch(NULL, usual, NULL);
    ERR_clear_error();

    if (digest == NULL && catalog->fips != NULL)
        claes_complain("no configured provider has -md %s under the FIPS policy (%s)", name,
                       catalog->fips);
    else if (digest == NULL && known != NULL)
        claes_complain("no provider in use has -md %s; old digests need -provider legacy", name);
    else if (digest == NULL || EVP_MD_get_size(digest) <= 0)
        claes_complain("-md %s is not a digest that can derive a key; try sha256 or sha512", name);
    else
        return digest;
    EVP_MD_free(digest);
    return NULL;
}

struct names {
    STACK_OF(OPENSSL_STRING) * all;
    const struct enc_catalog *catalog;
    bool failed;
};

/* As in openssl's list, names are in lower case, but for the identifiers of ASN.1. */
static void add_name(const char *name, void *argument)
{
    struct names *names = argument;

    if (!isalpha((unsigned char)name[0]) || strchr(name, ' ') != NULL)
        return;
    char *copy = OPENSSL_strdup(name);
    if (copy == NULL || !sk_OPENSSL_STRING_push(names->all, copy)) {
        OPENSSL_free(copy);
        names->failed = true;
    } else if (strncmp(copy, "id-", 3) != 0) {
        for (char *letter = copy; *letter != '\0'; letter++)
            *letter = (char)tolower((unsigned char)*letter);
    }
}

/* OpenSSL lists a provider's ciphers whatever the properties allow. */
static bool is_allowed(const EVP_CIPHER *cipher, const struct enc_catalog *catalog)
{
    if (catalog->fips == NULL)
        return true;
    EVP_CIPHER *fetched = EVP_CIPHER_fetch(NULL, EVP_CIPHER_get0_name(cipher), catalog->properties);
    bool allowed = fetched != NULL;
    EVP_CIPHER_free(fetched);
    return allowed;
}

static void add_cipher(EVP_CIPHER *cipher, void *argument)
{
    struct names *names = argument;

    if (why_refused(cipher) == NULL && is_allowed(cipher, names->catalog))
        EVP_CIPHER_names_do_all(cipher, add_name, names);
}

static int compare_names(const char *const *a, const char *const *b)
{
    return strcmp(*a, *b);
}

bool enc_catalog_list(struct enc_catalog *catalog)
{
    struct names names = {.all = sk_OPENSSL_STRING_new(compare_names), .catalog = catalog};
    const char *previous = "";
    unsigned shown = 0;

    (void)load_configured_legacy(catalog);
    EVP_CIPHER_do_all_provided(NULL, add_cipher, &names);
    sk_OPENSSL_STRING_sort(names.all);
    fputs("Supported ciphers:", stdout);
    for (int i = 0; i < sk_OPENSSL_STRING_num(names.all); i++) {
        const char *name = sk_OPENSSL_STRING_value(names.all, i);
        if (strcmp(name, previous) != 0)
            printf("%c-%-25s", shown++ % 3 == 0 ? '\n' : ' ', name);
        previous = name;
    }
    putchar('\n');

    while (sk_OPENSSL_STRING_num(names.all) > 0)
        OPENSSL_free(sk_OPENSSL_STRING_pop(names.all));
    sk_OPENSSL_STRING_free(names.all);
    if (names.failed)
        claes_complain("out of memory");
    return !names.failed;
}
