#include "tools/bench/contender.h"

#include "engine_core/base/clock.h"
#include "tools/bench/progress.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool bench_contender_offers(const struct bench_contender *contender,
                            const struct claes_cipher *cipher)
{
    bool aes = cipher->algorithm->id != CLAES_MAGMA;

    switch (contender->kind) {
    case BENCH_CLAES:
    case BENCH_BASELINE:
        return true;
    case BENCH_GOSTPROV:
        return cipher->id == CLAES_MAGMA_CTR;
    case BENCH_AES_ENCRYPT:
        return aes && cipher->family == CLAES_ECB;
    default:
        return aes;
    }
}

static const char *setting_value(const struct bench_contender *contender,
                                 const struct bench_options *options,
                                 const struct claes_setting *setting)
{
    for (size_t i = 0; i < BENCH_MAX_FIXED && contender->fixed[i].key != NULL; i++) {
        if (strcmp(contender->fixed[i].key, setting->key) == 0)
            return contender->fixed[i].value;
    }
    return bench_setting_value(options, setting);
}

static bool open_claes(struct bench_contender *contender, const struct bench_options *options)
{
    struct claes_override overrides[CLAES_SETTINGS];
    char device[32] = "none";

    if (contender->device != NULL)
        snprintf(device, sizeof device, "%u:%u", contender->device->platform,
                 contender->device->device);
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        const struct claes_setting *setting = &claes_setting_table[i];

        overrides[i].key = setting->key;
        overrides[i].value = strcmp(setting->key, "device") == 0 && !contender->unaided
                                 ? device
                                 : setting_value(contender, options, setting);
    }
    bench_progress_clear();
    return claes_builtin_load(&contender->builtin, overrides, CLAES_SETTINGS);
}

static void open_gostprov(struct bench_contender *contender)
{
    struct claes_builtin *holder = &contender->builtin;

    holder->libctx = OSSL_LIB_CTX_new();
    if (holder->libctx != NULL)
        holder->provider = OSSL_PROVIDER_load(holder->libctx, "gostprov");
    if (holder->provider == NULL)
        contender->absence = "this OpenSSL has no provider gostprov (libengine-gost-openssl)";
    ERR_clear_error();
}

static bool open_baseline(struct bench_contender *contender, const char *given)
{
    struct claes_builtin *holder = &contender->builtin;
    char path[PATH_MAX]; /* OpenSSL would look for a relative one among its own modules. */

    if (realpath(given, path) == NULL)
        return bench_fail("--baseline: cannot read '%s': %s", given, strerror(errno));
    holder->libctx = OSSL_LIB_CTX_new();
    if (holder->libctx != NULL)
        holder->default_provider = OSSL_PROVIDER_load(holder->libctx, "default");
    if (holder->default_provider != NULL)
        holder->provider = OSSL_PROVIDER_load(holder->libctx, path);
    return holder->provider != NULL ||
           bench_fail("--baseline: cannot load '%s' as a provider", given);
}

/* Another build can only be brought to start its device by work. It may never choose to. */
static bool warm_baseline(const struct bench_contender *contender,
                          const struct claes_cipher *cipher)
{
    const struct bench_key key = {.cipher = cipher};
    const size_t bytes = 256 * CLAES_MIB;
    uint64_t before = bench_contender_counters(contender).device_bytes;
    void *context = contender->api->open(contender->fetched[cipher->id], &key);
    uint8_t *buffer = calloc(1, bytes);
    bool done = context != NULL && buffer != NULL;
    double end = claes_now() + 4;

    while (done && claes_now() < end && bench_contender_counters(contender).device_bytes == before)
        done = contender->api->repeat(context, buffer, buffer, bytes, 1);
    contender->api->close(context);
    free(buffer);
    return done || bench_fail("%s: cannot encrypt with %s", contender->name, cipher->name);
}

static bool open_contender(struct bench_contender *contender, const struct bench_options *options)
{
    contender->opened = true;
    contender->api = &bench_evp_api;
    if (contender->kind == BENCH_CLAES)
        return open_claes(contender, options);
    if (contender->kind == BENCH_BASELINE)
        return open_baseline(contender, options->baseline);
    if (contender->kind == BENCH_GOSTPROV)
        open_gostprov(contender);
    else if (contender->kind == BENCH_GCRYPT)
        contender->api = bench_gcrypt_api(&contender->absence);
    else if (contender->kind == BENCH_AES_ENCRYPT)
        contender->api = bench_aes_encrypt_api(&contender->absence);
    return true;
}

bool bench_contender_prepare(struct bench_contender *contender, const struct bench_options *options,
                             const struct claes_cipher *cipher)
{
    static const char *const properties[] = {[BENCH_CLAES] = "provider=claes",
                                             [BENCH_BASELINE] = "provider=claes",
                                             [BENCH_DEFAULT] = "provider=default",
                                             [BENCH_GOSTPROV] = NULL};
    EVP_CIPHER **fetched = &contender->fetched[cipher->id];
    struct claes_error err;

    if (contender->absence == NULL && !contender->opened && !open_contender(contender, options))
        return false;
    if (contender->absence != NULL || contender->api != &bench_evp_api || *fetched != NULL)
        return true;
    *fetched =
        EVP_CIPHER_fetch(contender->builtin.libctx, cipher->name, properties[contender->kind]);
    if (*fetched == NULL)
        return bench_fail("%s: cannot fetch %s", contender->name, cipher->name);
    if (contender->device == NULL)
        return true;
    bench_progress("%s: starting and calibrating %s", cipher->name, contender->name);
    if (contender->kind == BENCH_BASELINE)
        return warm_baseline(contender, cipher);

    struct claes_engine *engine = contender->builtin.engine;
    if (claes_engine_settings(engine)->route == CLAES_ROUTE_HOST) {
        contender->device = NULL; /* By CLAES_ROUTE. */
        return true;
    }
    if (claes_engine_prepare(engine, cipher, true, CLAES_RATED, &err) != CLAES_OK)
        return bench_fail("%s: %s; --device or --contender can leave that device out",
                          contender->name, err.text);
    claes_engine_settle(engine);
    return true;
}

struct claes_counters bench_contender_counters(const struct bench_contender *contender)
{
    struct claes_counters counters = {0};
    OSSL_PARAM query[] = {OSSL_PARAM_uint64("device-bytes", &counters.device_bytes),
                          OSSL_PARAM_uint64("host-bytes", &counters.host_bytes),
                          OSSL_PARAM_uint64("device-errors", &counters.device_errors),
                          OSSL_PARAM_uint64("direct-bytes", &counters.direct_bytes),
                          OSSL_PARAM_END};

    if (contender->builtin.provider != NULL)
        OSSL_PROVIDER_get_params(contender->builtin.provider, query);
    return counters;
}

void bench_contender_close(struct bench_contender *contender)
{
    bench_pinned_free(&contender->pinned);
    bench_ordinary_free(&contender->reused);
    for (size_t i = 0; i < CLAES_CIPHERS; i++)
        EVP_CIPHER_free(contender->fetched[i]);
    claes_builtin_unload(&contender->builtin);
}
