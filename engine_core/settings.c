#include "engine_core/settings.h"

#include "engine_core/base/util.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const claes_host_names[CLAES_HOST_COUNT] = {
    "auto", "vaes512", "vaes256", "aesni", "armv8", "bitsliced", "ttable", "reference",
};

#define ANY_HOST UINT_MAX
#define VAES_HOSTS (1U << CLAES_HOST_VAES512 | 1U << CLAES_HOST_VAES256)

/* Each family's word in `ciphers`, and a bit for each host routine with which `auto` offers it. A
 * routine joins a row once it has been measured at least level with the default provider. */
static const struct {
    const char *word;
    unsigned automatic_hosts;
} families[CLAES_FAMILIES] = {
    [CLAES_ECB] = {"ecb", ANY_HOST},
    [CLAES_CTR] = {"ctr", ANY_HOST},
    [CLAES_GCM] = {"gcm", VAES_HOSTS},
    [CLAES_XTS] = {"xts", VAES_HOSTS},
};

enum claes_offering claes_cipher_offer(const struct claes_settings *settings,
                                       const struct claes_cipher *cipher)
{
    unsigned hosts = families[cipher->family].automatic_hosts;
    if ((settings->ciphers.listed >> cipher->id & 1) != 0)
        return CLAES_OFFERED;
    if (!settings->ciphers.automatic)
        return CLAES_NOT_LISTED;
    if (hosts == ANY_HOST)
        return CLAES_OFFERED;

    /* This is not always the routine that `host` names: the CPU may lack what the mode adds. */
    const struct claes_routine *routine = cipher->algorithm->routine(settings->host);
    for (enum claes_host host = 0; host < CLAES_HOST_COUNT; host++) {
        if ((hosts >> host & 1) != 0 && routine == claes_aes_routine(host))
            return CLAES_OFFERED;
    }
    return CLAES_ROUTINE_NOT_FAST;
}

/* The index of `value` among `words`, or -1. */
static int find_word(const char *value, const char *const words[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (claes_same_word(value, words[i]))
            return (int)i;
    }
    return -1;
}

/* Reads leading digits, and returns what follows them or NULL. */
static const char *read_number(const char *text, unsigned long long *number)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    char *rest;
    errno = 0;
    *number = strtoull(text, &rest, 10);
    return errno == 0 ? rest : NULL;
}

static bool parse_count(const char *text, unsigned least, unsigned most, unsigned *count)
{
    unsigned long long number;
    const char *rest = read_number(text, &number);
    if (rest == NULL || *rest != '\0' || number < least || number > most)
        return false;
    *count = (unsigned)number;
    return true;
}

bool claes_parse_size(const char *text, size_t *bytes)
{
    static const char *const units[] = {"",    "B", "bytes", "K",   "KB", "KiB", "M",  "MB",
                                        "MiB", "G", "GB",    "GiB", "T",  "TB",  "TiB"};
    unsigned long long number;
    const char *rest = read_number(text, &number);
    if (rest == NULL)
        return false;
    int unit = find_word(rest + strspn(rest, " \t"), units, CLAES_COUNT_OF(units));
    if (unit < 0)
        return false;
    int shift = unit / 3 * 10;
    if (number > (unsigned long long)(SIZE_MAX / 2) >> shift)
        return false;
    *bytes = (size_t)(number << shift);
    return true;
}

static bool parse_size_or_auto(const char *value, size_t least, size_t most, size_t *bytes)
{
    *bytes = CLAES_SIZE_AUTO;
    return claes_same_word(value, "auto") ||
           (claes_parse_size(value, bytes) && *bytes >= least && *bytes <= most);
}

static bool add_ciphers(struct claes_cipher_choice *choice, const char *word)
{
    _Static_assert(CLAES_CIPHERS <= 32, "a cipher is a bit of `listed`");
    uint32_t named = claes_same_word(word, "all") ? CLAES_ALL_CIPHERS : 0;
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        if (claes_same_word(word, claes_ciphers[i].name) ||
            claes_same_word(word, families[claes_ciphers[i].family].word))
            named |= UINT32_C(1) << i;
    }
    bool automatic = claes_same_word(word, "auto");
    choice->listed |= named;
    choice->automatic |= automatic;
    return named != 0 || automatic;
}

static bool parse_ciphers(struct claes_settings *settings, const char *value)
{
    static const char separators[] = ",: \t";
    char list[PATH_MAX], *rest;
    snprintf(list, sizeof list, "%s", value);
    settings->ciphers = (struct claes_cipher_choice){0};
    const char *word = strtok_r(list, separators, &rest);
    if (word == NULL)
        return false;
    while (word != NULL && add_ciphers(&settings->ciphers, word))
        word = strtok_r(NULL, separators, &rest);
    return word == NULL;
}

static bool parse_device(struct claes_settings *settings, const char *value)
{
    static const char *const words[] = {"auto", "none", "gpu", "cpu"};
    struct claes_device_choice *choice = &settings->device;
    if (*value == '\0' || strlen(value) >= sizeof choice->text)
        return false;
    snprintf(choice->text, sizeof choice->text, "%s", value);

    int word = find_word(value, words, CLAES_COUNT_OF(words));
    choice->kind = word >= 0 ? (enum claes_device_kind)word : CLAES_DEVICE_NAME;
    /* One or two digits are meant as an index, yet as a name "1" would match "H100". */
    if (strlen(value) <= 2 && value[strspn(value, "0123456789")] == '\0')
        return false;
    if (strchr(value, ':') == NULL || value[strspn(value, "0123456789:- ")] != '\0')
        return true;

    unsigned long long platform;
    const char *rest = read_number(value, &platform);
    if (rest == NULL || platform > UINT16_MAX || rest[strspn(rest, " ")] != ':')
        return false;
    choice->kind = CLAES_DEVICE_INDEX;
    choice->platform = (unsigned)platform;
    rest = strchr(rest, ':') + 1;
    return parse_count(rest + strspn(rest, " "), 0, UINT16_MAX, &choice->device);
}

static bool parse_route(struct claes_settings *settings, const char *value)
{
    static const char *const words[] = {"auto", "device", "host"};
    int word = find_word(value, words, CLAES_COUNT_OF(words));
    settings->route = (enum claes_route)word;
    return word >= 0;
}

static bool parse_threshold(struct claes_settings *settings, const char *value)
{
    return parse_size_or_auto(value, 0, SIZE_MAX, &settings->offload_threshold);
}

static bool parse_host(struct claes_settings *settings, const char *value)
{
    int word = find_word(value, claes_host_names, CLAES_HOST_COUNT);
    settings->host = (enum claes_host)word;
    return word >= 0 && claes_aes_routine(settings->host) != NULL;
}

static bool parse_kernel(struct claes_settings *settings, const char *value)
{
    settings->kernel =
        claes_same_word(value, "reference") ? CLAES_KERNEL_REFERENCE : CLAES_KERNEL_TTABLE;
    return claes_same_word(value, "auto") || claes_same_word(value, "ttable") ||
           claes_same_word(value, "reference");
}

static bool parse_threads(struct claes_settings *settings, const char *value)
{
    settings->threads = 0;
    return claes_same_word(value, "auto") ||
           parse_count(value, 1, CLAES_MAX_THREADS, &settings->threads);
}

static bool parse_readahead(struct claes_settings *settings, const char *value)
{
    static const char *const words[] = {"auto", "on", "off"};
    int word = find_word(value, words, CLAES_COUNT_OF(words));
    settings->readahead = (enum claes_readahead_use)word;
    return word >= 0;
}

static bool parse_pin(struct claes_settings *settings, const char *value)
{
    static const char *const words[] = {"auto", "always", "never"};
    int word = find_word(value, words, CLAES_COUNT_OF(words));
    settings->pin = (enum claes_pin_use)word;
    return word >= 0;
}

static bool parse_pin_limit(struct claes_settings *settings, const char *value)
{
    return parse_size_or_auto(value, 0, SIZE_MAX, &settings->pin_limit);
}

static bool parse_chunk_size(struct claes_settings *settings, const char *value)
{
    if (!parse_size_or_auto(value, CLAES_KIB, 64 * CLAES_MIB, &settings->chunk_size))
        return false;
    if (settings->chunk_size != CLAES_SIZE_AUTO)
        settings->chunk_size -= settings->chunk_size % CLAES_MAX_BLOCK;
    return true;
}

/* Joins a folder from the environment and `below`. Without such a folder there is no cache. */
static bool cache_below(char *path, const char *variable, const char *below)
{
    const char *folder = secure_getenv(variable);
    if (folder != NULL && folder[0] == '/' &&
        snprintf(path, PATH_MAX, "%s%s", folder, below) < PATH_MAX)
        return true;
    path[0] = '\0';
    return false;
}

static bool parse_cache_dir(struct claes_settings *settings, const char *value)
{
    char *path = settings->cache_dir;
    path[0] = '\0';
    if (claes_same_word(value, "none"))
        return true;
    if (claes_same_word(value, "auto")) {
        if (!cache_below(path, "XDG_CACHE_HOME", "/claes"))
            (void)cache_below(path, "HOME", "/.cache/claes");
        return true;
    }
    if (strncmp(value, "~/", 2) == 0) {
        (void)cache_below(path, "HOME", value + 1);
        return true;
    }
    /* A relative path would scatter caches over the working folders of every program. */
    return value[0] == '/' && snprintf(path, PATH_MAX, "%s", value) < PATH_MAX;
}

static bool parse_on_device_error(struct claes_settings *settings, const char *value)
{
    settings->fail_on_device_error = claes_same_word(value, "fail");
    return settings->fail_on_device_error || claes_same_word(value, "fallback");
}

static bool parse_device_timeout(struct claes_settings *settings, const char *value)
{
    return parse_count(value, 1, 3600, &settings->device_timeout);
}

static bool parse_device_retry(struct claes_settings *settings, const char *value)
{
    settings->device_retry = 0;
    return claes_same_word(value, "never") ||
           parse_count(value, 1, CLAES_LONGEST_RETRY, &settings->device_retry);
}

static bool parse_log(struct claes_settings *settings, const char *value)
{
    static const char *const words[] = {"off", "error", "info", "debug"};
    int word = find_word(value, words, CLAES_COUNT_OF(words));
    settings->log = (enum claes_log_level)word;
    return word >= 0;
}

const struct claes_setting claes_setting_table[CLAES_SETTINGS] = {
    {"device", "CLAES_DEVICE", "auto",
     "auto, none, gpu, cpu, P:D (such as 1:0; see `claes devices`) or part of a device's name",
     parse_device},
    {"route", "CLAES_ROUTE", "auto", "auto, device or host", parse_route},
    {"offload_threshold", "CLAES_OFFLOAD_THRESHOLD", "auto", "auto or a size such as 0, 64K or 1M",
     parse_threshold},
    {"host", "CLAES_HOST", "auto",
     "auto, bitsliced, ttable, reference or, where the CPU has it, vaes512, vaes256, aesni or "
     "armv8",
     parse_host},
    {"kernel", "CLAES_KERNEL", "auto", "auto, ttable or reference", parse_kernel},
    {"threads", "CLAES_THREADS", "auto", "auto or 1 to 256", parse_threads},
    {"readahead", "CLAES_READAHEAD", "auto", "auto, on or off", parse_readahead},
    {"pin", "CLAES_PIN", "auto", "auto, always or never", parse_pin},
    {"pin_limit", "CLAES_PIN_LIMIT", "auto", "auto or a size such as 512M or 16G", parse_pin_limit},
    {"chunk_size", "CLAES_CHUNK_SIZE", "auto", "auto or a size from 1K to 64M", parse_chunk_size},
    {"cache_dir", "CLAES_CACHE_DIR", "auto", "auto, none or an absolute path", parse_cache_dir},
    {"on_device_error", "CLAES_ON_DEVICE_ERROR", "fallback", "fallback or fail",
     parse_on_device_error},
    {"device_timeout", "CLAES_DEVICE_TIMEOUT", "10", "1 to 3600 (seconds)", parse_device_timeout},
    {"device_retry", "CLAES_DEVICE_RETRY", "60", "1 to 86400 (seconds) or never",
     parse_device_retry},
    {"ciphers", "CLAES_CIPHERS", "auto",
     "auto, all or a list of modes (ecb, ctr, gcm, xts) and names (such as AES-256-CTR)",
     parse_ciphers},
    {"log", "CLAES_LOG", "error", "error, off, info or debug", parse_log},
};

const char *claes_setting_value(const struct claes_setting *setting, const char *configured,
                                enum claes_origin *origin)
{
    const char *override = secure_getenv(setting->variable);
    if (override != NULL && *override != '\0') {
        *origin = CLAES_FROM_ENVIRONMENT;
        return override;
    }
    *origin = configured != NULL ? CLAES_FROM_CONFIG : CLAES_FROM_DEFAULT;
    return configured != NULL ? configured : setting->standard;
}

enum claes_status claes_setting_apply(struct claes_settings *settings,
                                      const struct claes_setting *setting, const char *value,
                                      struct claes_error *err)
{
    value += strspn(value, " \t\r\n");
    size_t length = strlen(value);
    while (length > 0 && isspace((unsigned char)value[length - 1]))
        length--;

    char trimmed[PATH_MAX];
    snprintf(trimmed, claes_min(length + 1, sizeof trimmed), "%s", value);
    if (length < sizeof trimmed && setting->parse(settings, trimmed))
        return CLAES_OK;
    return claes_fail(err, CLAES_E_SETTING, "bad value \"%.200s\" for %s (%s); allowed: %s",
                      trimmed, setting->key, setting->variable, setting->allowed);
}

enum claes_status claes_settings_load(struct claes_settings *settings,
                                      const char *const configured[CLAES_SETTINGS],
                                      struct claes_error *err)
{
    memset(settings, 0, sizeof *settings);
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        enum claes_origin origin;
        const struct claes_setting *setting = &claes_setting_table[i];
        const char *value = claes_setting_value(setting, configured[i], &origin);
        if (claes_setting_apply(settings, setting, value, err) != CLAES_OK)
            return err->status;
    }
    return CLAES_OK;
}
