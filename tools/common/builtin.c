#include "tools/common/builtin.h"

#include "provider/builtin.h"
#include "tools/common/config.h"
#include "tools/common/messages.h"

#include <openssl/err.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <string.h>

/* A bad value is reported here, where its origin is still known. */
static bool choose_settings(const struct claes_config *config,
                            const struct claes_override *overrides, size_t count,
                            struct claes_settings *settings)
{
    memset(settings, 0, sizeof *settings);
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        const struct claes_setting *setting = &claes_setting_table[i];
        enum claes_origin origin;
        const char *value = claes_setting_value(setting, config->values[i], &origin);
        const char *source = origin == CLAES_FROM_CONFIG ? config->path : setting->variable;
        struct claes_error err;

        for (size_t j = 0; j < count; j++) {
            if (overrides[j].value != NULL && strcmp(overrides[j].key, setting->key) == 0) {
                value = overrides[j].value;
                source = "the command line";
            }
        }
        if (claes_setting_apply(settings, setting, value, &err) != CLAES_OK) {
            claes_complain("%s (from %s)", err.text, source);
            return false;
        }
    }
    settings->ciphers.listed = CLAES_ALL_CIPHERS;
    return true;
}

static bool load(struct claes_builtin *builtin, const struct claes_settings *settings)
{
    *builtin = (struct claes_builtin){.libctx = OSSL_LIB_CTX_new()};
    OSSL_LIB_CTX *libctx = builtin->libctx;
    if (libctx != NULL && RAND_set_DRBG_type(libctx, NULL, "provider=default", NULL, NULL))
        builtin->default_provider = OSSL_PROVIDER_load(libctx, "default");
    if (builtin->default_provider != NULL)
        builtin->provider = claes_provider_load(libctx, settings);
    if (builtin->provider == NULL) {
        claes_openssl_error("cannot load the provider");
        claes_builtin_unload(builtin);
        return false;
    }
    builtin->engine = claes_provider_engine(builtin->provider);
    return true;
}

bool claes_builtin_load(struct claes_builtin *builtin, const struct claes_override *overrides,
                        size_t count)
{
    struct claes_settings settings;
    struct claes_config config;

    *builtin = (struct claes_builtin){0};
    claes_config_read(&config, NULL);
    if (config.error_line > 0)
        claes_warn("%s is ignored, as line %ld has an error; `claes doctor` says more", config.path,
                   config.error_line);
    ERR_clear_error();
    bool loaded = choose_settings(&config, overrides, count, &settings) && load(builtin, &settings);
    claes_config_free(&config);
    return loaded;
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
