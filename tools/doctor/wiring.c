#include "tools/common/messages.h"
#include "tools/doctor/doctor.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void cure_by_sample(struct doctor *doctor)
{
    if (doctor->sample.conf != NULL)
        cure(&doctor->findings,
             "Start programs with `claes run`, or set OPENSSL_CONF to %s or to a file that "
             "`claes config` has printed.",
             doctor->sample.path);
    else
        cure(&doctor->findings, "Start programs with `claes run`, or set OPENSSL_CONF to a file "
                                "that `claes config` has printed.");
}

/* The first section with a line whose key is `key` in any letter case, or NULL. */
static const char *section_with(const struct claes_config *config, const char *key)
{
    STACK_OF(OPENSSL_CSTRING) *names = NCONF_get_section_names(config->conf);
    const char *found = NULL;

    for (int i = 0; found == NULL && i < sk_OPENSSL_CSTRING_num(names); i++) {
        const char *section = sk_OPENSSL_CSTRING_value(names, i);

        for (int j = 0; j < claes_config_count(config, section); j++) {
            if (strcasecmp(claes_config_line(config, section, j)->name, key) == 0)
                found = section;
        }
    }
    sk_OPENSSL_CSTRING_free(names);
    return found;
}

/* The first section with "claes" in its name, or NULL. */
static const char *section_named_for_claes(const struct claes_config *config)
{
    STACK_OF(OPENSSL_CSTRING) *names = NCONF_get_section_names(config->conf);
    const char *found = NULL;

    for (int i = 0; found == NULL && i < sk_OPENSSL_CSTRING_num(names); i++) {
        const char *name = sk_OPENSSL_CSTRING_value(names, i);

        if (strcasestr(name, "claes") != NULL && strcmp(name, CLAES_ORIGIN_SECTION) != 0)
            found = name;
    }
    sk_OPENSSL_CSTRING_free(names);
    return found;
}

static bool check_section_exists(struct doctor *doctor, const char *key, const char *section)
{
    if (claes_config_has_section(&doctor->config, section))
        return true;
    finding(&doctor->findings, FAULT, "`%s = %s` names a section that does not exist.", key,
            section);
    cure(&doctor->findings, "Add [%s], or correct the name; letter case matters.", section);
    return false;
}

static void explain_missing_start(struct doctor *doctor)
{
    const char *stray = section_with(&doctor->config, "openssl_conf");
    const char *init = section_with(&doctor->config, "providers");

    if (stray != NULL && strcmp(stray, "default") != 0)
        finding(&doctor->findings, FAULT,
                "`openssl_conf` is inside [%s], so OpenSSL ignores the file's providers.", stray);
    else
        finding(&doctor->findings, FAULT,
                "The file has no `openssl_conf` line, so OpenSSL ignores its providers.");
    cure(&doctor->findings, "Put `openssl_conf = %s` at the top, before the first [section].",
         init != NULL ? init : "openssl_init");
}

/* Follows the file from `openssl_conf` to claes's section, and names the first missing link. */
static bool check_links(struct doctor *doctor)
{
    const struct claes_config *config = &doctor->config;
    struct findings *findings = &doctor->findings;
    const char *list = section_with(config, "claes");
    const char *section = section_named_for_claes(config);

    if (config->provider == NULL && list == NULL && section == NULL) {
        doctor->on_request = doctor->system_config;
        if (!doctor->on_request) {
            finding(findings, FAULT, "%s does not mention claes.", config->path);
            cure_by_sample(doctor);
        }
        return false;
    }
    if (config->init_section == NULL) {
        explain_missing_start(doctor);
        return false;
    }
    if (!check_section_exists(doctor, "openssl_conf", config->init_section))
        return false;
    if (config->provider == NULL && claes_config_has_section(config, "claes_once")) {
        finding(findings, FAULT,
                "The sample adds claes to [openssl_init], but the system's file starts from [%s].",
                config->init_section);
        cure(findings,
             "Start programs with `claes run`, or use a file that `claes config` prints.");
        return false;
    }
    if (config->provider_section == NULL) {
        finding(findings, FAULT, "[%s] has no `providers` line, so no provider's section is read.",
                config->init_section);
        cure(findings, "Add `providers = %s` to it.", list != NULL ? list : "provider_sect");
        return false;
    }
    if (!check_section_exists(doctor, "providers", config->provider_section))
        return false;
    if (config->provider == NULL) {
        finding(findings, FAULT, "[%s], the list of providers, does not name claes.",
                config->provider_section);
        cure(findings, "Add `claes = %s` to it.", section != NULL ? section : "claes_sect");
        return false;
    }
    return check_section_exists(doctor, config->provider, config->section);
}

/* OpenSSL takes such a file for one line, but for where a CR happens to end one of its reads. So
 * what it makes of the file tells nothing. */
static bool lines_end_in_cr(const char *path)
{
    char start[4096];
    FILE *file = fopen(path, "re");

    if (file == NULL)
        return false;
    const char *end = fgets(start, sizeof start, file) != NULL ? strchr(start, '\r') : NULL;
    fclose(file);
    return end != NULL && end[strspn(end, "\r\n")] != '\0';
}

void check_wiring(struct doctor *doctor)
{
    const struct claes_config *config = &doctor->config;
    struct findings *findings = &doctor->findings;
    struct claes_reasons reasons = claes_take_reasons();

    if (config->provider == NULL && lines_end_in_cr(config->path)) {
        finding(findings, FAULT, "OpenSSL misreads %s: lines must end in LF or CRLF, not CR.",
                config->path);
        cure(findings, "Save it again with LF line ends.");
    } else if (config->conf != NULL) {
        if (reasons.text[0] != '\0') {
            finding(findings, WARNING, "OpenSSL skips an `.include`: %s.", reasons.text);
            cure(findings, "Give the absolute path of a file that exists.");
        }
        doctor->wired = check_links(doctor);
    } else if (config->error_line > 0) {
        finding(findings, FAULT, "OpenSSL ignores all of %s, for an error in line %ld: %s.",
                config->path, config->error_line, reasons.text);
        cure(findings, "Correct that line. It may be in an included file. Comments start with #, "
                       "and a value that holds # or $ needs quotes.");
    } else if (doctor->system_config && access(config->path, F_OK) != 0) {
        doctor->on_request = true;
    } else {
        finding(findings, FAULT, "OpenSSL cannot read '%s', and silently goes on without it: %s.",
                config->path, reasons.text);
        cure_by_sample(doctor);
    }
}

static void advise_on_modules_folder(struct findings *findings)
{
    const char *folder = secure_getenv("OPENSSL_MODULES");
    char here[PATH_MAX], standard[PATH_MAX];

    if (folder == NULL)
        return;
    snprintf(here, sizeof here, "%s/legacy.so", folder);
    snprintf(standard, sizeof standard, "%s/legacy.so", OPENSSL_info(OPENSSL_INFO_MODULES_DIR));
    if (access(here, F_OK) == 0 || access(standard, F_OK) != 0)
        return;
    finding(findings, WARNING,
            "OPENSSL_MODULES hides OpenSSL's own modules. Programs that need %s, such as "
            "Python's cryptography, will fail.",
            standard);
    cure(findings, "Unset it, and put `module = /absolute/path/to/claes.so` in claes's section.");
}

void give_advice(struct doctor *doctor)
{
    const struct claes_config *config = &doctor->config;
    struct findings *findings = &doctor->findings;

    advise_on_modules_folder(findings);
    if (!doctor->wired)
        return;

    const char *random = claes_config_module(config, config->init_section, "random", 0);
    const char *properties =
        claes_config_module_value(config, config->init_section, "random", "properties");
    if (properties == NULL || strcasestr(properties, "provider") == NULL ||
        (strcasestr(properties, "claes") != NULL && strstr(properties, "!=") == NULL)) {
        finding(findings, WARNING,
                "On OpenSSL 3.0 the random generator takes its AES from claes, as no `random` "
                "section keeps it from claes.");
        cure(findings,
             "Have `random = %s` in [%s], and `properties = provider!=claes` in [%s]. Unlike "
             "`provider=default`, that also works in a program that turns FIPS on.",
             random != NULL ? random : "random_sect", config->init_section,
             random != NULL ? random : "random_sect");
    }
    if (claes_config_get(config, "default", "nodejs_conf") == NULL) {
        finding(findings, NOTE, "Node.js will not use claes: it reads `nodejs_conf` instead.");
        cure(findings, "Put `nodejs_conf = %s` at the top, or run `node --openssl-shared-config`.",
             config->init_section);
    }
}
