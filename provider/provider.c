#include "provider/provider.h"

#include "engine_core/base/log.h"
#include "engine_core/base/util.h"
#include "engine_core/engine.h"
#include "provider/algorithms.h"
#include "provider/claes.h"
#include "provider/default_provider.h"
#include "provider/key_objects.h"
#include "provider/reasons.h"

#include <openssl/core_names.h>
#include <openssl/opensslv.h>
#include <string.h>

static OSSL_FUNC_provider_teardown_fn teardown;
static OSSL_FUNC_provider_gettable_params_fn gettable_params;
static OSSL_FUNC_provider_get_params_fn get_params;
static OSSL_FUNC_provider_query_operation_fn query_operation;
static OSSL_FUNC_provider_get_reason_strings_fn get_reason_strings;

static void teardown(void *provctx)
{
    struct claes_provider *provider = provctx;
    claes_engine_free(provider->engine);
    OPENSSL_free(provider);
}

static const OSSL_PARAM *gettable_params(void *provctx)
{
    static const OSSL_PARAM params[] = {
        OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_NAME, NULL, 0),
        OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_VERSION, NULL, 0),
        OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_BUILDINFO, NULL, 0),
        OSSL_PARAM_int(OSSL_PROV_PARAM_STATUS, NULL),
        OSSL_PARAM_utf8_ptr("device-name", NULL, 0),
        OSSL_PARAM_uint64("device-bytes", NULL),
        OSSL_PARAM_uint64("direct-bytes", NULL),
        OSSL_PARAM_uint64("host-bytes", NULL),
        OSSL_PARAM_uint64("device-errors", NULL),
        OSSL_PARAM_octet_ptr(CLAES_PARAM_MEMORY_V1, NULL, 0),
        OSSL_PARAM_END,
    };
    (void)provctx;
    return params;
}

static bool set_text(OSSL_PARAM params[], const char *key, const char *text)
{
    OSSL_PARAM *param = OSSL_PARAM_locate(params, key);
    return param == NULL ||
           (param->data_type == OSSL_PARAM_UTF8_PTR ? OSSL_PARAM_set_utf8_ptr(param, text)
                                                    : OSSL_PARAM_set_utf8_string(param, text));
}

static bool set_number(OSSL_PARAM params[], const char *key, uint64_t number)
{
    OSSL_PARAM *param = OSSL_PARAM_locate(params, key);
    return param == NULL || OSSL_PARAM_set_uint64(param, number);
}

static int get_params(void *provctx, OSSL_PARAM params[])
{
    static const struct claes_memory_v1 memory = {claes_memory_allocate, claes_memory_release};
    const struct claes_provider *provider = provctx;
    struct claes_counters counters = claes_engine_counters(provider->engine);
    OSSL_PARAM *table = OSSL_PARAM_locate(params, CLAES_PARAM_MEMORY_V1);
    if (set_text(params, OSSL_PROV_PARAM_NAME, "claes") &&
        set_text(params, OSSL_PROV_PARAM_VERSION, CLAES_VERSION) &&
        set_text(params, OSSL_PROV_PARAM_BUILDINFO,
                 CLAES_VERSION " for OpenSSL " OPENSSL_VERSION_STR) &&
        set_number(params, OSSL_PROV_PARAM_STATUS, 1) &&
        set_text(params, "device-name", claes_engine_device_name(provider->engine)) &&
        set_number(params, "device-bytes", counters.device_bytes) &&
        set_number(params, "direct-bytes", counters.direct_bytes) &&
        set_number(params, "host-bytes", counters.host_bytes) &&
        set_number(params, "device-errors", counters.device_errors) &&
        (table == NULL || OSSL_PARAM_set_octet_ptr(table, &memory, sizeof memory)))
        return 1;
    return claes_raise(provider, CLAES_R_PARAMETER_NOT_SET, NULL);
}

static const OSSL_ALGORITHM *query_operation(void *provctx, int operation_id, int *no_store)
{
    struct claes_provider *provider = provctx;
    *no_store = 0;
    if (provider->default_state != CLAES_DEFAULT_NOT_NEEDED)
        claes_load_default_if_needed(provider, operation_id);
    if (operation_id == OSSL_OP_SKEYMGMT)
        return claes_key_types;
    return operation_id == OSSL_OP_CIPHER ? provider->ciphers.algorithms : NULL;
}

static const OSSL_ITEM *get_reason_strings(void *provctx)
{
    (void)provctx;
    return claes_reason_strings;
}

static OSSL_FUNC_core_get_params_fn *take_upcalls(struct claes_provider *provider,
                                                  const OSSL_DISPATCH *in)
{
    OSSL_FUNC_core_get_params_fn *core_get_params = NULL;
    for (; in->function_id != 0; in++) {
        if (in->function_id == OSSL_FUNC_CORE_GET_PARAMS)
            core_get_params = OSSL_FUNC_core_get_params(in);
        else if (in->function_id == OSSL_FUNC_CORE_GET_LIBCTX)
            provider->get_libctx = OSSL_FUNC_core_get_libctx(in);
        else if (in->function_id == OSSL_FUNC_CORE_NEW_ERROR)
            provider->new_error = OSSL_FUNC_core_new_error(in);
        else if (in->function_id == OSSL_FUNC_CORE_VSET_ERROR)
            provider->vset_error = OSSL_FUNC_core_vset_error(in);
    }
    return core_get_params;
}

bool claes_activates(const char *value)
{
    return value != NULL && (OPENSSL_version_major() * 100 + OPENSSL_version_minor() < 303 ||
                             !(claes_same_word(value, "0") || claes_same_word(value, "no") ||
                               claes_same_word(value, "off") || claes_same_word(value, "false")));
}

static enum claes_status start_from_config(struct claes_provider *provider,
                                           OSSL_FUNC_core_get_params_fn *core_get_params,
                                           struct claes_error *err)
{
    const char *configured[CLAES_SETTINGS + 1] = {NULL};
    OSSL_PARAM query[CLAES_SETTINGS + 2];
    for (size_t i = 0; i <= CLAES_SETTINGS; i++)
        query[i] = OSSL_PARAM_construct_utf8_ptr(i < CLAES_SETTINGS ? claes_setting_table[i].key
                                                                    : "activate",
                                                 (char **)&configured[i], 0);
    query[CLAES_SETTINGS + 1] = OSSL_PARAM_construct_end();
    if (!core_get_params(provider->handle, query))
        return claes_fail(err, CLAES_E_SETTING, "OpenSSL did not hand over the provider's section");
    provider->default_state = claes_activates(configured[CLAES_SETTINGS]) ? CLAES_DEFAULT_NOT_NEEDED
                                                                          : CLAES_DEFAULT_UNDECIDED;

    struct claes_settings settings;
    if (claes_settings_load(&settings, configured, err) != CLAES_OK)
        return err->status;
    return claes_engine_new(&settings, &provider->engine, err);
}

int claes_provider_init_with(const struct claes_settings *settings, const OSSL_CORE_HANDLE *handle,
                             const OSSL_DISPATCH *in, const OSSL_DISPATCH **out, void **provctx)
{
    static const OSSL_DISPATCH functions[] = {
        {OSSL_FUNC_PROVIDER_TEARDOWN, (void (*)(void))teardown},
        {OSSL_FUNC_PROVIDER_GETTABLE_PARAMS, (void (*)(void))gettable_params},
        {OSSL_FUNC_PROVIDER_GET_PARAMS, (void (*)(void))get_params},
        {OSSL_FUNC_PROVIDER_QUERY_OPERATION, (void (*)(void))query_operation},
        {OSSL_FUNC_PROVIDER_GET_REASON_STRINGS, (void (*)(void))get_reason_strings},
        {0, NULL},
    };
    struct claes_provider core = {.handle = handle};
    OSSL_FUNC_core_get_params_fn *core_get_params = take_upcalls(&core, in);
    if (core_get_params == NULL || core.get_libctx == NULL || core.new_error == NULL ||
        core.vset_error == NULL)
        return 0;

    struct claes_provider *provider = OPENSSL_memdup(&core, sizeof core);
    if (provider == NULL)
        return claes_raise(&core, CLAES_R_OUT_OF_MEMORY, NULL);
    struct claes_error err;
    enum claes_status status = settings != NULL
                                   ? claes_engine_new(settings, &provider->engine, &err)
                                   : start_from_config(provider, core_get_params, &err);
    if (status != CLAES_OK) {
        /* Logged at any `log` level, as OpenSSL goes on silently after a failed activation. */
        claes_log(CLAES_LOG_ERROR, CLAES_LOG_ERROR, "%s", err.text);
        OPENSSL_free(provider);
        return claes_raise_error(&core, &err);
    }
    claes_list_ciphers(&provider->ciphers, claes_engine_settings(provider->engine));
    *out = functions;
    *provctx = provider;
    return 1;
}

int claes_provider_init(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in,
                        const OSSL_DISPATCH **out, void **provctx)
{
    return claes_provider_init_with(NULL, handle, in, out, provctx);
}
