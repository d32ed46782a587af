#include "test/safety/harness/builtin.h"

#include "provider/builtin.h"

#include <string.h>

static const char *overrides[CLAES_SETTINGS];

void override_setting(const char *key, const char *value)
{
    size_t i = 0;
    while (strcmp(claes_setting_table[i].key, key) != 0)
        CHECK(++i < CLAES_SETTINGS);
    overrides[i] = value;
}

static void choose_settings(struct claes_settings *settings)
{
    memset(settings, 0, sizeof *settings);
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        const struct claes_setting *setting = &claes_setting_table[i];
        enum claes_origin origin;
        struct claes_error err;
        const char *value =
            overrides[i] != NULL ? overrides[i] : claes_setting_value(setting, NULL, &origin);
        if (claes_setting_apply(settings, setting, value, &err) != CLAES_OK)
            FAIL("%s", err.text);
    }
}

bool try_load_builtin(struct test_claes *claes)
{
    struct claes_settings settings;
    override_setting("device", test_device());
    choose_settings(&settings);
    claes->library = OSSL_LIB_CTX_new();
    CHECK(claes->library != NULL);
    claes->provider = claes_provider_load(claes->library, &settings);
    if (claes->provider == NULL) {
        OSSL_LIB_CTX_free(claes->library);
        return false;
    }
    /* Were it alone at the first fetch, claes would load the default provider for good. */
    OSSL_PROVIDER *other = OSSL_PROVIDER_load(claes->library, "null");
    EVP_CIPHER_free(test_fetch(claes, "AES-128-CTR"));
    CHECK(other != NULL && OSSL_PROVIDER_unload(other));
    return true;
}

struct claes_engine *engine_of(const struct test_claes *claes)
{
    return claes_provider_engine(claes->provider);
}
