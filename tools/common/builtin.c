#include "tools/common/builtin.h"

#include "provider/provider.h"
#include "tools/common/config.h"
#include "tools/common/messages.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>

/* Sets `variable` to `value`, or unsets it for NULL. */
static bool put_variable(const char *variable, const char *value)
{
    return (value != NULL ? setenv(variable, value, 1) : unsetenv(variable)) == 0;
}

/* `values` is in the table's order, with NULL where the environment is to stay as it is. */
static OSSL_PROVIDER *load_with(OSSL_LIB_CTX *libctx, const char *const values[CLAES_SETTINGS])
{
    char *saved[CLAES_SETTINGS] = {NULL};
    OSSL_PROVIDER *provider = NULL;
    size_t changed = 0;

    for (; changed < CLAES_SETTINGS; changed++) {
        const char *variable = claes_setting_table[changed].variable;
        const char *old = getenv(variable);

        if (values[changed] == NULL)
            continue;
        saved[changed] = OPENSSL_strdup(old);
        if ((old != NULL && saved[changed] == NULL) || !put_variable(variable, values[changed]))
            break;
    }
    if (changed == CLAES_SETTINGS)
        provider = OSSL_PROVIDER_load(libctx, "claes");
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        if (i < changed && values[i] != NULL)
            put_variable(claes_setting_table[i].variable, saved[i]);
        OPENSSL_free(saved[i]);
    }
    return provider;
}

/* Fills `values` for load_with. A bad one is reported here, where its origin is still known. */
static bool choose_values(const struct claes_config *config, const struct claes_override *overrides,
                          size_t count, const char *values[CLAES_SETTINGS])
{
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        const struct claes_setting *setting = &claes_setting_table[i];
        enum claes_origin origin;
        const char *value = claes_setting_value(setting, config->values[i], &origin);
        const char *source = origin == CLAES_FROM_CONFIG ? config->path : setting->variable;
        struct claes_settings scratch;
        struct claes_error err;

        values[i] = origin == CLAES_FROM_CONFIG ? value : NULL;
        for (size_t j = 0; j < count; j++) {
            if (overrides[j].value != NULL && strcmp(overrides[j].key, setting->key) == 0) {
                values[i] = value = overrides[j].value;
                source = "the command line";
            }
        }
        if (claes_setting_apply(&scratch, setting, value, &err) != CLAES_OK) {
            claes_complain("%s (from %s)", err.text, source);
            return false;
        }
    }
    return true;
}

static bool load(struct claes_builtin *builtin, const char *const values[CLAES_SETTINGS])
{
    *builtin = (struct claes_builtin){.libctx = OSSL_LIB_CTX_new()};
    OSSL_LIB_CTX *libctx = builtin->libctx;
    if (libctx != NULL && OSSL_PROVIDER_add_builtin(libctx, "claes", claes_provider_init) &&
        RAND_set_DRBG_type(libctx, NULL, "provider=default", NULL, NULL))
        builtin->default_provider = OSSL_PROVIDER_load(libctx, "default");
    if (builtin->default_provider != NULL)
        builtin->provider = load_with(libctx, values);
    if (builtin->provider == NULL) {
        claes_openssl_error("cannot load the provider");
        claes_builtin_unload(builtin);
        return false;
    }
    const struct claes_provider *state = OSSL_PROVIDER_get0_provider_ctx(builtin->provider);
    builtin->engine = state->engine;
    return true;
}

bool claes_builtin_load(struct claes_builtin *builtin, const struct claes_override *overrides,
                        size_t count)
{
    const char *values[CLAES_SETTINGS];
    struct claes_config config;

    *builtin = (struct claes_builtin){0};
    claes_config_read(&config, NULL);
    if (config.error_line > 0)
        claes_warn("%s is ignored, as line %ld has an error; `claes doctor` says more", config.path,
                   config.error_line);
    ERR_clear_error();
    bool loaded = choose_values(&config, overrides, count, values) && load(builtin, values);
    claes_config_free(&config);
    return loaded;
}

EVP_CIPHER *claes_builtin_fetch(const struct claes_builtin *builtin,
                                const struct claes_cipher *cipher)
{
    EVP_CIPHER *fetched = EVP_CIPHER_fetch(builtin->libctx, cipher->name, "provider=claes");

    if (fetched == NULL)
        claes_openssl_error("cannot fetch %s", cipher->name);
    return fetched;
}

void claes_builtin_unload(struct claes_builtin *builtin)
{
    if (builtin->provider != NULL)
        OSSL_PROVIDER_unload(builtin->provider);
    if (builtin->default_provider != NULL)
        OSSL_PROVIDER_unload(builtin->default_provider);
    OSSL_LIB_CTX_free(builtin->libctx);
    *builtin = (struct claes_builtin){0};
}
