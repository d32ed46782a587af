/* Every key and its spellings, from the config file and from the environment. */
#include "test/support/support.h"

#include "provider/reasons.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct row {
    const char *key;
    const char *value;
    const char
        *expected; /* A good value as `describe` shows it; for a bad one, a piece of advice. */
};

static const struct row good[] = {
    {"ciphers", "Auto", "auto 0"},
    {"ciphers", "ALL", "list ffffffff"},
    {"ciphers", "ecb", "list 47"},
    {"ciphers", "CTR , gcm,", "list 7b8"},
    {"ciphers", "aes-256-ctr:Magma-ECB AES-128-GCM", "list 160"},
    {"ciphers", "auto, gcm", "auto 700"},
    {"ciphers", "XTS", "list 1800"},
    {"device", "auto", "auto"},
    {"device", "NONE", "none"},
    {"device", "Gpu", "gpu"},
    {"device", "cpu", "cpu"},
    {"device", "1:12", "index 1 12"},
    {"device", "GeForce RTX 4090", "name GeForce RTX 4090"},
    {"device", "4090", "name 4090"},
    {"device", "580", "name 580"},
    {"device", "T4", "name T4"},
    {"route", "Auto", "auto"},
    {"route", "device", "device"},
    {"route", "HOST", "host"},
    {"route", " host\r", "host"},
    {"offload_threshold", "AUTO", "auto"},
    {"offload_threshold", "0", "0"},
    {"offload_threshold", "4097", "4097"},
    {"offload_threshold", "64K", "65536"},
    {"offload_threshold", "64k", "65536"},
    {"offload_threshold", "64 KiB", "65536"},
    {"offload_threshold", "1MB", "1048576"},
    {"offload_threshold", "3 mib", "3145728"},
    {"offload_threshold", "2G", "2147483648"},
    {"offload_threshold", "010", "10"},
    {"host", "auto", "auto"},
    {"host", "bitsliced", "bitsliced"},
    {"host", "TTable", "ttable"},
    {"host", "reference", "reference"},
    {"kernel", "auto", "ttable"},
    {"kernel", "ttable", "ttable"},
    {"kernel", "Reference", "reference"},
    {"threads", "auto", "0"},
    {"threads", "1", "1"},
    {"threads", "256", "256"},
    {"readahead", "auto", "auto"},
    {"readahead", "On", "on"},
    {"readahead", "off", "off"},
    {"pin", "auto", "auto"},
    {"pin", "Always", "always"},
    {"pin", "never", "never"},
    {"pin_limit", "Auto", "auto"},
    {"pin_limit", "0", "0"},
    {"pin_limit", "512 MiB", "536870912"},
    {"chunk_size", "auto", "auto"},
    {"chunk_size", "1K", "1024"},
    {"chunk_size", "64 MiB", "67108864"},
    {"cache_dir", "auto", "/base/claes"},
    {"cache_dir", "None", ""},
    {"cache_dir", "/Some Folder/x", "/Some Folder/x"},
    {"on_device_error", "fallback", "fallback"},
    {"on_device_error", "FAIL", "fail"},
    {"device_retry", "1", "1"},
    {"device_retry", "86400", "86400"},
    {"device_retry", "Never", "0"},
    {"device_timeout", "1", "1"},
    {"device_timeout", "3600", "3600"},
    {"log", "off", "off"},
    {"log", "Error", "error"},
    {"log", "info", "info"},
    {"log", "debug", "debug"},
};

static const struct row defaults[] = {
    {"ciphers", NULL, "auto 0"},
    {"device", NULL, "auto"},
    {"route", NULL, "auto"},
    {"offload_threshold", NULL, "auto"},
    {"host", NULL, "auto"},
    {"kernel", NULL, "ttable"},
    {"threads", NULL, "0"},
    {"readahead", NULL, "auto"},
    {"pin", NULL, "auto"},
    {"pin_limit", NULL, "auto"},
    {"chunk_size", NULL, "auto"},
    {"cache_dir", NULL, "/base/claes"},
    {"on_device_error", NULL, "fallback"},
    {"device_retry", NULL, "60"},
    {"device_timeout", NULL, "10"},
    {"log", NULL, "error"},
};

static const struct row bad[] = {
    {"ciphers", "cbc", "gcm"},
    {"ciphers", "ctr, AES-256", "AES-256-CTR"},
    {"ciphers", ",", "all"},
    {"device", "0", "P:D"},
    {"device", "1", "P:D"},
    {"device", "12", "P:D"},
    {"route", "gpu", "device"},
    {"route", "hosts", "auto"},
    {"route", "%s%n", "auto"},
    {"offload_threshold", "-1", "auto"},
    {"offload_threshold", "1.5M", "auto"},
    {"offload_threshold", "64Q", "auto"},
    {"offload_threshold", "K", "auto"},
    {"offload_threshold", "64K 1", "auto"},
    {"offload_threshold", "18446744073709551616", "auto"},
    {"offload_threshold", "17179869184G", "auto"},
    {"host", "sse", "ttable"},
#ifdef __aarch64__
    {"host", "aesni", "ttable"},
#else
    {"host", "armv8", "ttable"},
#endif
    {"kernel", "bitsliced", "reference"},
    {"threads", "0", "256"},
    {"threads", "257", "256"},
    {"threads", "-4", "256"},
    {"threads", "4x", "256"},
    {"threads", "4294967297", "256"},
    {"readahead", "maybe", "off"},
    {"pin", "yes", "always"},
    {"pin_limit", "-1", "512M"},
    {"pin_limit", "50%", "512M"},
    {"chunk_size", "0", "64M"},
    {"chunk_size", "1023", "64M"},
    {"chunk_size", "65M", "64M"},
    {"cache_dir", "relative/path", "absolute"},
    {"on_device_error", "ignore", "fallback"},
    {"device_retry", "0", "86400"},
    {"device_retry", "86401", "86400"},
    {"device_timeout", "0", "3600"},
    {"device_timeout", "3601", "3600"},
    {"log", "verbose", "debug"},
};

static const char *size_text(char text[32], size_t bytes)
{
    snprintf(text, 32, "%zu", bytes);
    return bytes == CLAES_SIZE_AUTO ? "auto" : text;
}

/* One line for each key, as "\nkey=value\n". The caller frees it. */
static char *describe(const struct test_claes *claes)
{
    static const char *const routes[] = {"auto", "device", "host"};
    static const char *const readaheads[] = {"auto", "on", "off"};
    static const char *const pins[] = {"auto", "always", "never"};
    static const char *const levels[] = {"off", "error", "info", "debug"};
    static const char *const devices[] = {"auto", "none", "gpu", "cpu", "index", "name"};
    const struct claes_provider *provider = OSSL_PROVIDER_get0_provider_ctx(claes->provider);
    const struct claes_settings *in = claes_engine_settings(provider->engine);
    char *text, size[32];
    size_t length;
    FILE *out = open_memstream(&text, &length);
    CHECK(out != NULL);
    fprintf(out, "\nciphers=%s %x", in->ciphers.automatic ? "auto" : "list", in->ciphers.listed);
    fprintf(out, "\ndevice=%s", devices[in->device.kind]);
    if (in->device.kind == CLAES_DEVICE_INDEX)
        fprintf(out, " %u %u", in->device.platform, in->device.device);
    if (in->device.kind == CLAES_DEVICE_NAME)
        fprintf(out, " %s", in->device.text);
    fprintf(out, "\nroute=%s\nhost=%s\n", routes[in->route], claes_host_names[in->host]);
    fprintf(out, "offload_threshold=%s\n", size_text(size, in->offload_threshold));
    fprintf(out, "chunk_size=%s\n", size_text(size, in->chunk_size));
    fprintf(out, "kernel=%s\n", in->kernel == CLAES_KERNEL_TTABLE ? "ttable" : "reference");
    fprintf(out, "threads=%u\nreadahead=%s\n", in->threads, readaheads[in->readahead]);
    fprintf(out, "pin=%s\npin_limit=%s\n", pins[in->pin], size_text(size, in->pin_limit));
    fprintf(out, "on_device_error=%s\n", in->fail_on_device_error ? "fail" : "fallback");
    fprintf(out, "device_retry=%u\n", in->device_retry);
    fprintf(out, "device_timeout=%u\nlog=%s\n", in->device_timeout, levels[in->log]);
    fprintf(out, "cache_dir=%s\n", in->cache_dir);
    CHECK(fclose(out) == 0);
    return text;
}

/* A NULL value unsets it. */
static void set_variable(const char *key, const char *value)
{
    char name[64];
    snprintf(name, sizeof name, "CLAES_%s", key);
    for (char *letter = name; *letter != '\0'; letter++)
        *letter = (char)toupper(*letter);
    CHECK((value == NULL ? unsetenv(name) : setenv(name, value, 1)) == 0);
}

/* Either value may be NULL. What the load wrote to standard error is left in `said`. */
static bool load(struct test_claes *claes, const char *key, const char *configured,
                 const char *variable, char said[2048])
{
    char line[512] = "";
    int capture = memfd_create("stderr", 0);
    int saved = dup(STDERR_FILENO);
    test_note("%s: \"%s\" in the file, \"%s\" in the environment", key,
              configured == NULL ? "(unset)" : configured, variable == NULL ? "(unset)" : variable);
    if (configured != NULL)
        snprintf(line, sizeof line, "%s = %s", key, configured);
    set_variable(key, variable);

    CHECK(dup2(capture, STDERR_FILENO) == STDERR_FILENO);
    bool loaded = test_try_load(claes, line);
    CHECK(dup2(saved, STDERR_FILENO) == STDERR_FILENO);

    ssize_t length = pread(capture, said, 2047, 0);
    CHECK(length >= 0);
    said[length] = '\0';
    close(capture);
    close(saved);
    set_variable(key, NULL);
    return loaded;
}

static void check_good(const struct row *row, const char *configured, const char *variable)
{
    struct test_claes claes;
    char said[2048], want[256];
    if (!load(&claes, row->key, configured, variable, said))
        FAIL("the load was refused: %s", said);
    CHECK(said[0] == '\0' || strcmp(row->key, "log") == 0);

    char *got = describe(&claes);
    snprintf(want, sizeof want, "\n%s=%s\n", row->key, row->expected);
    if (strstr(got, want) == NULL)
        FAIL("expected%sin%s", want, got);
    free(got);
    test_unload(&claes);
}

static void check_bad(const struct row *row, const char *configured, const char *variable)
{
    struct test_claes claes;
    char said[2048];
    CHECK(!load(&claes, row->key, configured, variable, said));
    bool one_line = said[0] != '\0' && strchr(said, '\n') == said + strlen(said) - 1;
    if (!one_line || strncmp(said, "claes: ", 7) != 0 || strcasestr(said, row->key) == NULL ||
        strstr(said, row->value) == NULL || strstr(said, row->expected) == NULL)
        FAIL("standard error got \"%s\"", said);
}

/* Config loading may drop a provider's errors, so the reason is looked for after a direct load. */
static void check_reason(const struct row *row)
{
    OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
    set_variable(row->key, row->value);
    CHECK(OSSL_PROVIDER_load(library, test_module()) == NULL);
    CHECK(test_take_reason(CLAES_R_BAD_SETTING));
    set_variable(row->key, NULL);
    OSSL_LIB_CTX_free(library);
}

/* `modes` holds the endings of the names that claes must offer, and it must offer no others. */
static void check_offer(const char *settings, const char *modes)
{
    struct test_claes claes = test_load("%s", settings);
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        const char *name = claes_ciphers[i].name;
        test_note("%s with %s", name, settings);
        EVP_CIPHER *cipher = EVP_CIPHER_fetch(claes.library, name, "provider=claes");
        CHECK((cipher != NULL) == (strstr(modes, strrchr(name, '-') + 1) != NULL));
        EVP_CIPHER_free(cipher);
    }
    test_unload(&claes);
}

static void check_offers(void)
{
    check_offer("ciphers = ctr", "CTR");
    check_offer("ciphers = gcm, ecb\nhost = ttable", "ECB GCM");
    check_offer("ciphers = auto\nhost = bitsliced", "ECB CTR");
    check_offer("ciphers = auto\nhost = ttable", "ECB CTR");
    check_offer("ciphers = auto\nhost = reference", "ECB CTR");
    check_offer("ciphers = auto, gcm\nhost = ttable", "ECB CTR GCM");
    check_offer("ciphers = all\nhost = reference", "ECB CTR GCM XTS");

    const struct claes_routine *routine = claes_aes_gcm_routine(CLAES_HOST_AUTO);
    bool vaes = routine == claes_aes_routine(CLAES_HOST_VAES512) ||
                routine == claes_aes_routine(CLAES_HOST_VAES256);
    check_offer("ciphers = auto", vaes ? "ECB CTR GCM XTS" : "ECB CTR");
}

int main(void)
{
    CHECK(setenv("XDG_CACHE_HOME", "/base", 1) == 0);
    CHECK_EQUAL(COUNT(defaults), CLAES_SETTINGS);
    for (size_t i = 0; i < COUNT(defaults); i++)
        check_good(&defaults[i], NULL, NULL);

    for (size_t i = 0; i < COUNT(good); i++) {
        check_good(&good[i], good[i].value, NULL);
        check_good(&good[i], good[i].value, "");
        check_good(&good[i], "overridden", good[i].value);
    }
    check_good(&(struct row){"route", NULL, "host"}, "\"host\"  # a comment", NULL);

    for (size_t i = 0; i < COUNT(bad); i++) {
        check_bad(&bad[i], bad[i].value, NULL);
        check_bad(&bad[i], NULL, bad[i].value);
        check_reason(&bad[i]);
    }
    check_bad(&(struct row){"log", "two", "debug"}, NULL, "two\nlines");
    check_offers();
    return 0;
}
