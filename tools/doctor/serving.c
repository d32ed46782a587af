#include "tools/common/messages.h"
#include "tools/doctor/doctor.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How a program starts: with the file alone, or as `openssl` with -provider options. */
enum start { PLAIN, WITH_CLAES, WITH_DEFAULT_THEN_CLAES, STARTS };

struct outcome {
    struct claes_reasons config_error; /* Empty where OpenSSL took the whole file. */
    struct claes_reasons random_error; /* Empty where it gave random bytes. */
    bool loaded;                       /* claes is active. */
    bool has_digest;                   /* So other algorithms than claes's are there. */
    unsigned served;                   /* How many of its ciphers claes serves. */
    unsigned bypassed;                 /* How many it offers and does not serve. */
    char server[CLAES_CIPHERS][32];
};

static const char *provider_name(const struct doctor *doctor)
{
    return doctor->config.provider != NULL ? doctor->config.provider : "claes";
}

static void ask_who_serves(const struct doctor *doctor, OSSL_LIB_CTX *libctx,
                           struct outcome *outcome)
{
    const char *name = provider_name(doctor);

    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        EVP_CIPHER *cipher = EVP_CIPHER_fetch(libctx, claes_ciphers[i].name, NULL);
        const char *server =
            cipher != NULL ? OSSL_PROVIDER_get0_name(EVP_CIPHER_get0_provider(cipher)) : "-";

        OPENSSL_strlcpy(outcome->server[i], server, sizeof outcome->server[i]);
        outcome->served += strcmp(server, name) == 0;
        outcome->bypassed += strcmp(server, name) != 0 && is_offered(doctor, &claes_ciphers[i]);
        EVP_CIPHER_free(cipher);
    }
    outcome->loaded = OSSL_PROVIDER_available(libctx, name);

    EVP_MD *digest = EVP_MD_fetch(libctx, "SHA2-256", NULL);
    outcome->has_digest = digest != NULL;
    EVP_MD_free(digest);

    unsigned char byte;
    ERR_clear_error();
    if (RAND_bytes_ex(libctx, &byte, 1, 0) != 1)
        outcome->random_error = claes_take_reasons();
}

static struct outcome try_start(struct doctor *doctor, enum start start)
{
    OSSL_LIB_CTX *libctx = OSSL_LIB_CTX_new();
    OSSL_PROVIDER *standard = NULL, *claes = NULL;
    struct outcome outcome = {0};

    if (libctx == NULL)
        return outcome;
    if (doctor->config.conf != NULL && !OSSL_LIB_CTX_load_config(libctx, doctor->config.path))
        outcome.config_error = claes_take_reasons();
    if (start == WITH_DEFAULT_THEN_CLAES)
        standard = OSSL_PROVIDER_load(libctx, "default");
    if (start != PLAIN)
        claes = OSSL_PROVIDER_load(libctx, provider_name(doctor));

    ask_who_serves(doctor, libctx, &outcome);
    if (start == WITH_CLAES && claes != NULL)
        check_answers(doctor, libctx);

    if (claes != NULL)
        OSSL_PROVIDER_unload(claes);
    if (standard != NULL)
        OSSL_PROVIDER_unload(standard);
    OSSL_LIB_CTX_free(libctx);
    ERR_clear_error();
    return outcome;
}

/* The file that OpenSSL opens for claes. */
static void find_module(const struct doctor *doctor, char path[PATH_MAX])
{
    const char *module = claes_config_get(&doctor->config, doctor->config.section, "module");
    const char *folder = secure_getenv("OPENSSL_MODULES");

    if (folder == NULL)
        folder = OPENSSL_info(OPENSSL_INFO_MODULES_DIR);
    if (module == NULL)
        snprintf(path, PATH_MAX, "%s/%s.so", folder, provider_name(doctor));
    else if (module[0] != '/')
        snprintf(path, PATH_MAX, "%s/%s", folder, module);
    else
        snprintf(path, PATH_MAX, "%s", module);
}

/* OpenSSL drops the reasons of a failed activation, so this loads the module once more, by path. */
static bool check_module(struct doctor *doctor, const char *path)
{
    const char *known = claes_config_get(&doctor->sample, doctor->sample.section, "module");
    struct findings *findings = &doctor->findings;

    if (access(path, R_OK) != 0) {
        finding(findings, FAULT, "OpenSSL cannot open the module %s: %s.", path, strerror(errno));
    } else if (!doctor->settings_valid) {
        return false;
    } else {
        OSSL_LIB_CTX *libctx = OSSL_LIB_CTX_new();
        char *absolute = realpath(path, NULL);
        OSSL_PROVIDER *provider =
            libctx != NULL && absolute != NULL ? OSSL_PROVIDER_load(libctx, absolute) : NULL;

        if (provider != NULL)
            OSSL_PROVIDER_unload(provider);
        else
            finding(findings, FAULT, "OpenSSL cannot load the module %s: %s.", path,
                    claes_take_reasons().text);
        free(absolute);
        OSSL_LIB_CTX_free(libctx);
        if (provider != NULL)
            return true;
    }
    if (known != NULL && strcmp(known, path) != 0)
        cure(findings, "Put `module = \"%s\"` in [%s].", known, doctor->config.section);
    else
        cure(findings, "Give `module` in [%s] the absolute path of a claes.so built for %s.",
             doctor->config.section, OpenSSL_version(OPENSSL_VERSION));
    return false;
}

static void cure_by_preference(struct doctor *doctor)
{
    const struct claes_config *config = &doctor->config;
    const char *section = claes_config_module(config, config->init_section, "alg_section", 0);

    if (section == NULL)
        section = "algorithm_sect";
    if (doctor->policy.properties == NULL)
        cure(&doctor->findings,
             "Have `alg_section = %s` in [%s], and `default_properties = ?provider=claes` in [%s].",
             section, config->init_section, section);
    else if (doctor->policy.clause == CLAES_CLAUSE_NONE)
        cure(&doctor->findings,
             "Start programs with `claes run`, which adds `?provider=claes` to `%s`.",
             doctor->policy.properties);
    else
        cure(&doctor->findings,
             "If the `provider` clause of `%s` is not needed, make it `?provider=claes`.",
             doctor->policy.properties);
}

static void explain_not_loaded(struct doctor *doctor, const char *module,
                               const struct outcome outcomes[STARTS])
{
    const struct claes_config *config = &doctor->config;
    const char *activate = claes_config_get(config, config->section, "activate");
    bool loadable = check_module(doctor, module);

    if (activate == NULL || (loadable && outcomes[PLAIN].config_error.text[0] == '\0')) {
        finding(&doctor->findings, FAULT, "claes is not activated, so programs do not load it.");
        cure(&doctor->findings, "Put `activate = 1` in [%s].", config->section);
    }
}

/* For a file that activates claes. */
static void judge_active(struct doctor *doctor, const struct outcome *plain)
{
    const struct claes_config *config = &doctor->config;
    struct findings *findings = &doctor->findings;
    const char *properties = doctor->policy.properties;
    bool names_claes = properties != NULL && strcasestr(properties, "claes") != NULL;

    if (!plain->has_digest && names_claes && strchr(properties, '?') == NULL) {
        finding(findings, FAULT, "`default_properties = %s` shuts out every other algorithm.",
                properties);
        cure(findings, "Make that clause a preference: `?provider=claes`.");
    } else if (!plain->has_digest) {
        finding(findings, FAULT,
                "The default provider is missing: programs have no digest, KDF or random bytes.");
        cure(findings,
             "Have `default = default_sect` in [%s], and `activate = 1` in "
             "[default_sect].",
             config->provider_section);
    } else if (plain->random_error.text[0] != '\0') {
        finding(findings, FAULT, "OpenSSL's random generator fails: %s.", plain->random_error.text);
        cure(findings,
             "In the `random` section's `properties`, name no provider that is missing: "
             "`provider!=claes` will do, as will `provider=default` where FIPS is never used.");
    }

    if (plain->bypassed > 0) {
        finding(findings, FAULT, "claes is loaded but bypassed for %u of its %u ciphers: %s.",
                plain->bypassed, plain->bypassed + plain->served,
                properties == NULL ? "with no preference, the provider loaded first wins"
                                   : "the default properties in force do not prefer it");
        cure_by_preference(doctor);
    } else if (!names_claes) {
        finding(findings, WARNING, "claes is chosen only because it is loaded first.");
        cure_by_preference(doctor);
    }
}

static void judge_command_line(struct doctor *doctor, const struct outcome outcomes[STARTS])
{
    const struct outcome *alone = &outcomes[WITH_CLAES], *both = &outcomes[WITH_DEFAULT_THEN_CLAES];

    if (alone->loaded && alone->bypassed > 0)
        finding(&doctor->findings, FAULT,
                "`openssl ... -provider claes` silently bypasses claes under this file, which has "
                "another provider come first.");
    else if (both->loaded && both->bypassed > 0)
        finding(&doctor->findings, WARNING,
                "`openssl ... -provider default -provider claes` silently bypasses claes.");
    else
        return;
    cure(&doctor->findings, "Add `-propquery '?provider=claes'`, or set that in the file's "
                            "`default_properties`.");
}

static void print_servers(const struct outcome outcomes[STARTS])
{
    puts("\nWho serves     any program   -provider claes   -provider default -provider claes");
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        const char *with[STARTS];

        for (size_t start = 0; start < STARTS; start++)
            with[start] =
                start == PLAIN || outcomes[start].loaded ? outcomes[start].server[i] : "-";
        report("  %-12s %-13s %-17s %s", claes_ciphers[i].name, with[PLAIN], with[WITH_CLAES],
               with[WITH_DEFAULT_THEN_CLAES]);
    }
}

/* What the `ciphers` setting leaves to other providers is no fault. */
static void explain_not_offered(const struct claes_settings *settings)
{
    bool explained[CLAES_FAMILIES] = {false}, unlisted = false;

    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        const struct claes_cipher *cipher = &claes_ciphers[i];
        enum claes_offering offering = claes_cipher_offer(settings, cipher);

        unlisted |= offering == CLAES_NOT_LISTED;
        if (offering != CLAES_ROUTINE_NOT_FAST || explained[cipher->family])
            continue;
        explained[cipher->family] = true;
        report("  `ciphers = auto` leaves %s to the default provider, as claes's %s routine is",
               strrchr(cipher->name, '-') + 1, cipher->algorithm->routine(settings->host)->name);
        puts("  not known to be as fast. `ciphers = all` offers it anyway.");
    }
    if (unlisted)
        puts("  claes offers only what the `ciphers` setting lists.");
}

void check_serving(struct doctor *doctor)
{
    struct findings *findings = &doctor->findings;
    struct outcome outcomes[STARTS] = {0};
    char module[PATH_MAX];

    find_module(doctor, module);
    putchar('\n');
    report("%-14s %s%s", "Module", module, access(module, F_OK) == 0 ? "" : " (not found)");
    /* With a bad value, each further start would only repeat the provider's complaint. */
    for (enum start start = PLAIN; start < (doctor->settings_valid ? STARTS : WITH_CLAES); start++)
        outcomes[start] = try_start(doctor, start);
    print_servers(outcomes);
    if (doctor->settings_valid)
        explain_not_offered(&doctor->settings);

    /* A broken link has been reported already, and in better words than OpenSSL has for it. */
    if (outcomes[PLAIN].config_error.text[0] != '\0' && (doctor->wired || doctor->on_request)) {
        finding(findings, FAULT, "OpenSSL stops partway through the file: %s.",
                outcomes[PLAIN].config_error.text);
        cure(findings, "Correct the line that it names; config(5) has the syntax.");
    }
    if (doctor->policy.fips != NULL) {
        explain_fips(doctor, outcomes[PLAIN].served);
        return;
    }
    if (doctor->on_request && outcomes[WITH_CLAES].loaded) {
        finding(findings, WARNING,
                "%s does not mention claes, so only programs that ask for it use it.",
                doctor->config.path);
        cure_by_sample(doctor);
    } else if (doctor->on_request) {
        finding(findings, FAULT, "%s does not mention claes, and `-provider claes` cannot load %s.",
                doctor->config.path, module);
        cure_by_sample(doctor);
    } else if (doctor->wired && outcomes[PLAIN].loaded) {
        judge_active(doctor, &outcomes[PLAIN]);
    } else if (doctor->wired) {
        explain_not_loaded(doctor, module, outcomes);
    }
    judge_command_line(doctor, outcomes);
}
