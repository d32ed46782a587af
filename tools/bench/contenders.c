/* Whatever can be timed: a rival library, or an instance of claes with some settings fixed. */
#include "tools/bench/harness.h"

#include <errno.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>

const char bench_no_gpu[] = "it needs a GPU (or --device, to name another device)";
const char bench_no_cipher[] = "it has no such cipher";

enum {
    MAGMA = 1 << CLAES_MAGMA_ECB | 1 << CLAES_MAGMA_CTR,
    AES_ECB = 1 << CLAES_AES_128_ECB | 1 << CLAES_AES_192_ECB | 1 << CLAES_AES_256_ECB,
    XTS = 1 << CLAES_AES_128_XTS | 1 << CLAES_AES_256_XTS
};

/* The first row that starts a name says what it is. Its words with a '=' are settings. */
static const struct kind {
    const char *start;
    int lacks;                             /* A bit for each claes_cipher_id; 0 marks claes. */
    const char *provider;                  /* To load, in place of the built-in claes. */
    const struct bench_api *(*find)(void); /* An interface other than EVP. */
    const char *settings;
    enum { IF_ANY, NEEDED, UNUSED, UNAIDED } device; /* UNAIDED starts its own, as programs do. */
    const struct bench_api *evp;                     /* A variant of bench_evp_api. */
} kinds[] = {
    {"default", MAGMA, "default", .device = UNUSED},
    {"gostprov", ~(1 << CLAES_MAGMA_CTR), "gostprov", .device = UNUSED},
    {"libgcrypt", MAGMA, .find = bench_gcrypt_api, .device = UNUSED},
    {"ipsec-mb", MAGMA | AES_ECB | XTS, .find = bench_ipsec_api, .device = UNUSED},
    {BENCH_FLOOR, MAGMA | AES_ECB, BENCH_FLOOR, .device = UNUSED, .evp = &bench_floor_api},
    {"halves", .evp = &bench_halves_api},
    {"AES_encrypt", ~AES_ECB, .find = bench_aes_encrypt_api, .device = UNUSED},
    {"baseline", .provider = "claes"},
    {"cold", .device = UNAIDED},
    {"bus", .settings = "route=device", .device = NEEDED},
    {"route=host", .device = UNUSED},
    {"route=device", .settings = "on_device_error=fail", .device = NEEDED},
    {"host=", .settings = "route=host threads=1", .device = UNUSED},
    {"kernel=", .settings = "route=device offload_threshold=0 readahead=off on_device_error=fail",
     .device = NEEDED},
    {"", .device = IF_ANY},
};

bool bench_find_devices(struct bench_harness *harness)
{
    struct claes_settings settings = {0};
    enum claes_origin origin;
    struct claes_error err;

    for (const struct claes_setting *row = claes_setting_table;
         row < claes_setting_table + CLAES_SETTINGS; row++) {
        const char *value = claes_setting_value(row, NULL, &origin);

        if (claes_setting_apply(&settings, row, value, &err) != CLAES_OK)
            return bench_fail("%s: %s", row->variable, err.text);
    }
    if (settings.device.kind == CLAES_DEVICE_NONE)
        return true;
    bool listed = claes_device_list_read(&harness->devices, &err) == CLAES_OK;
    harness->device = claes_device_list_choose(&harness->devices, &settings.device);
    return harness->device != NULL || settings.device.kind == CLAES_DEVICE_AUTO ||
           bench_fail("no device matches '%s': %s", settings.device.text,
                      listed ? "`claes devices` lists them" : err.text);
}

static bool load_provider(struct claes_builtin *holder, const char *name)
{
    holder->libctx = OSSL_LIB_CTX_new();
    if (holder->libctx != NULL &&
        OSSL_PROVIDER_add_builtin(holder->libctx, BENCH_FLOOR, bench_floor_init))
        holder->default_provider = OSSL_PROVIDER_load(holder->libctx, "default");
    if (holder->default_provider != NULL)
        holder->provider = OSSL_PROVIDER_load(holder->libctx, name);
    return holder->provider != NULL;
}

/* Another build takes its settings only from variables, so those are changed while it loads. */
static bool load_baseline(struct claes_builtin *holder, const char *given,
                          const struct claes_override *settings, const char *const *before)
{
    char path[PATH_MAX]; /* OpenSSL would look for a relative one among its own modules. */

    if (realpath(given, path) == NULL)
        return bench_fail("--baseline: cannot read '%s': %s", given, strerror(errno));
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        if (settings[i].value != before[i])
            setenv(claes_setting_table[i].variable, settings[i].value, 1);
    }
    bool loaded = load_provider(holder, path);
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        if (settings[i].value != before[i])
            setenv(claes_setting_table[i].variable, before[i], 1);
    }
    return loaded || bench_fail("--baseline: cannot load '%s' as a provider", given);
}

/* Every setting is given, so that openssl.cnf has no part. */
static bool load_claes(struct bench_contender *contender, const struct kind *kind,
                       const char *baseline)
{
    struct claes_override settings[CLAES_SETTINGS];
    const char *before[CLAES_SETTINGS];
    char words[256], values[CLAES_SETTINGS][32], device[32] = "";
    enum claes_origin origin;

    if (contender->device != NULL)
        snprintf(device, sizeof device, "device=%u:%u", contender->device->platform,
                 contender->device->device);
    snprintf(words, sizeof words, " %.*s %s %s", BENCH_NAME_BYTES, contender->name,
             kind->settings != NULL ? kind->settings : "", device);
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        before[i] = claes_setting_value(&claes_setting_table[i], NULL, &origin);
        settings[i] = (struct claes_override){claes_setting_table[i].key, before[i]};
        snprintf(values[i], sizeof values[i], " %s=", settings[i].key);
        const char *word = strstr(words, values[i]);
        if (word != NULL && sscanf(word, "%*[^=]=%31[^ @]", values[i]) == 1)
            settings[i].value = values[i];
    }
    return kind->provider != NULL
               ? load_baseline(&contender->builtin, baseline, settings, before)
               : claes_builtin_load(&contender->builtin, settings, CLAES_SETTINGS);
}

/* Leaves `api` NULL for a rival that is not installed. */
static bool load(struct bench_harness *harness, struct bench_contender *contender,
                 const struct kind *kind)
{
    contender->api = kind->find != NULL  ? kind->find()
                     : kind->evp != NULL ? kind->evp
                                         : &bench_evp_api;
    if (kind->lacks == 0)
        return load_claes(contender, kind, harness->baseline);
    if (kind->provider != NULL && !load_provider(&contender->builtin, kind->provider))
        contender->api = NULL;
    ERR_clear_error();
    return true;
}

/* A name that ends in "@P:D" has that device. */
static const struct claes_device_info *device_of(const struct bench_harness *harness,
                                                 const char *name)
{
    for (size_t i = 0; i < harness->devices.count && strchr(name, '@') != NULL; i++) {
        const struct claes_device_info *device = &harness->devices.devices[i];
        char place[32];

        snprintf(place, sizeof place, "@%u:%u", device->platform, device->device);
        if (strcmp(strchr(name, '@'), place) == 0)
            return device->usable ? device : NULL;
    }
    return harness->device;
}

/* A host routine that lacks the cipher would only fall back on another. */
static bool lacks_routine(const char *name, const struct claes_cipher *cipher)
{
    for (enum claes_host host = CLAES_HOST_AUTO + 1; host < CLAES_HOST_COUNT; host++) {
        if (strncmp(name, "host=", 5) != 0 || strcmp(name + 5, claes_host_names[host]) != 0)
            continue;
        const struct claes_routine *routine = cipher->algorithm->routine(host);
        return routine == NULL || strcmp(routine->name, name + 5) != 0 ||
               (host == CLAES_HOST_AESNI && cipher->family == CLAES_GCM &&
                claes_aes_gcm_routine(host) != routine);
    }
    return false;
}

bool bench_enter(struct bench_harness *harness, struct bench_trial *trial,
                 const struct claes_cipher *cipher, bool decrypt)
{
    const struct claes_device_info *device = device_of(harness, trial->name);
    struct bench_contender *contender = harness->contenders;
    const struct kind *kind = kinds;
    struct claes_error err;

    while (strncmp(trial->name, kind->start, strlen(kind->start)) != 0)
        kind++;
    if ((kind->lacks & 1 << cipher->id) != 0 || lacks_routine(trial->name, cipher))
        trial->skipped = bench_no_cipher;
    else if (kind->device == NEEDED && device == NULL)
        trial->skipped = bench_no_gpu;
    else if (strcmp(kind->start, "baseline") == 0 && harness->baseline == NULL)
        trial->skipped = "it needs --baseline, an earlier claes.so";
    if (trial->skipped != NULL)
        return true;

    while (*contender->name != '\0' && strcmp(contender->name, trial->name) != 0) {
        if (++contender == harness->contenders + BENCH_MAX_TRIALS)
            return bench_fail("too many contenders; name some with --contender");
    }
    if (*contender->name == '\0') {
        memcpy(contender->name, trial->name, sizeof trial->name);
        contender->device = kind->device <= NEEDED ? device : NULL;
        if (!load(harness, contender, kind))
            return false;
    }
    trial->contender = contender;
    if (contender->api == NULL)
        trial->skipped = "it is not installed, or claes was built without its header";
    if (contender->api == NULL || kind->find != NULL)
        return true;

    EVP_CIPHER **fetched = &contender->fetched[cipher->id];
    const char *provider = kind->lacks == 0 ? "provider=claes" : NULL;
    const char *name = kind->evp == &bench_floor_api ? BENCH_FLOOR : cipher->name;
    if (*fetched == NULL)
        *fetched = EVP_CIPHER_fetch(contender->builtin.libctx, name, provider);
    if (*fetched == NULL)
        return bench_fail("%s: cannot fetch %s", trial->name, cipher->name);

    struct claes_engine *engine = contender->builtin.engine;
    if (engine != NULL && claes_engine_settings(engine)->route == CLAES_ROUTE_HOST)
        contender->device = NULL; /* By CLAES_ROUTE. */
    if (engine == NULL || contender->device == NULL)
        return true;
    if (claes_engine_prepare(engine, cipher, !decrypt, CLAES_RATED, &err) != CLAES_OK)
        return bench_fail("%s: %s; --device or --contender can leave that device out", trial->name,
                          err.text);
    claes_engine_settle(engine);
    return true;
}

struct claes_counters bench_counters(const struct bench_contender *contender)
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

void bench_harness_free(struct bench_harness *harness)
{
    for (struct bench_contender *contender = harness->contenders;
         contender < harness->contenders + BENCH_MAX_TRIALS; contender++) {
        bench_pair_free(&contender->own[0], false);
        bench_pair_free(&contender->own[1], true);
        for (size_t i = 0; i < CLAES_CIPHERS; i++)
            EVP_CIPHER_free(contender->fetched[i]);
        claes_builtin_unload(&contender->builtin);
    }
    bench_data_free(&harness->data);
    claes_device_list_free(&harness->devices);
}
