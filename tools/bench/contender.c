#include "tools/bench/contender.h"

#include "tools/bench/progress.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <stdio.h>
#include <string.h>

bool bench_contender_offers(const struct bench_contender *contender,
                            const struct claes_cipher *cipher)
{
    bool aes = cipher->algorithm->id != CLAES_MAGMA;

    switch (contender->kind) {
    case BENCH_CLAES:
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
        overrides[i].value = strcmp(setting->key, "device") == 0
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

static bool open_contender(struct bench_contender *contender, const struct bench_options *options)
{
    contender->opened = true;
    contender->api = &bench_evp_api;
    if (contender->kind == BENCH_CLAES)
        return open_claes(contender, options);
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

    struct claes_engine *engine = contender->builtin.engine;
    if (claes_engine_settings(engine)->route == CLAES_ROUTE_HOST) {
        contender->device = NULL; /* By CLAES_ROUTE. */
        return true;
    }
    bench_progress("%s: starting and calibrating %s", cipher->name, contender->name);
    if (claes_engine_prepare(engine, cipher, true, CLAES_RATED, &err) != CLAES_OK)
        return bench_fail("%s: %s; --device or --contender can leave that device out",
                          contender->name, err.text);
    claes_engine_settle(engine);
    return true;
}

void bench_contender_close(struct bench_contender *contender)
{
    bench_pinned_free(&contender->pinned);
    for (size_t i = 0; i < CLAES_CIPHERS; i++)
        EVP_CIPHER_free(contender->fetched[i]);
    claes_builtin_unload(&contender->builtin);
}
