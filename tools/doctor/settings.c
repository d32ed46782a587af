#include "tools/doctor/doctor.h"

#include <string.h>
#include <unistd.h>

/* The keys of a provider's section that OpenSSL itself reads. */
static const char *const openssl_keys[] = {"module", "activate", "identity", "soft_load"};
enum { KEYS = CLAES_SETTINGS + sizeof openssl_keys / sizeof openssl_keys[0] };

static const char *key_at(size_t i)
{
    return i < CLAES_SETTINGS ? claes_setting_table[i].key : openssl_keys[i - CLAES_SETTINGS];
}

/* Which of the first `count` keys is most like `typed`. */
static size_t nearest_key(const char *typed, size_t count)
{
    size_t nearest = 0;

    for (size_t i = 1; i < count; i++) {
        if (spelling_distance(typed, key_at(i)) < spelling_distance(typed, key_at(nearest)))
            nearest = i;
    }
    return nearest;
}

/* Whether `line` looks like "dir = /opt/claes", written for a later "module = $dir/claes.so". */
static bool defines_folder(const struct claes_config *config, const CONF_VALUE *line)
{
    for (int i = 0; i < claes_config_count(config, config->section); i++) {
        const char *value = claes_config_line(config, config->section, i)->value;
        size_t length = strlen(line->value);

        if (line->value[0] == '/' && strncmp(value, line->value, length) == 0 &&
            value[length] != '\0')
            return true;
    }
    return false;
}

static void check_line(struct doctor *doctor, const CONF_VALUE *line)
{
    const struct claes_config *config = &doctor->config;
    struct findings *findings = &doctor->findings;
    size_t index = nearest_key(line->name, KEYS);
    const char *key = key_at(index);

    if (strcmp(line->name, key) == 0) {
        if (index >= CLAES_SETTINGS || !claes_config_has_section(config, line->value))
            return;
        finding(findings, FAULT,
                "`%s = %s` never reaches claes: OpenSSL takes the value for the section [%s].", key,
                line->value, line->value);
        cure(findings, "Rename that section, or use another value.");
    } else if (!defines_folder(config, line)) {
        finding(findings, FAULT, "[%s] has the unknown key `%s`, which is silently ignored.",
                config->section, line->name);
        if (spelling_distance(line->name, key) <= LIKELY_SLIP)
            cure(findings, "Did you mean `%s`?%s", key,
                 strcasecmp(line->name, key) == 0 ? " Keys are in lower case." : "");
        else
            cure(findings, "Remove it, or use a key listed under Settings; the nearest is `%s`.",
                 key);
    }
}

static void check_default_providers_section(struct doctor *doctor)
{
    const struct claes_config *config = &doctor->config;
    const char *section = claes_config_get(config, config->provider_section, "default");

    if (section == NULL || strcmp(section, config->section) == 0)
        return;
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        if (claes_config_get(config, section, key_at(i)) != NULL) {
            finding(&doctor->findings, FAULT, "`%s` is in [%s], where claes does not see it.",
                    key_at(i), section);
            cure(&doctor->findings, "Move it to [%s].", config->section);
        }
    }
}

static void check_variable(struct findings *findings, const char *entry)
{
    static const char prefix[] = "CLAES_";
    static const char test_prefix[] = "CLAES_TEST_";
    char name[CLAES_NAME_BYTES];

    if (strncasecmp(entry, prefix, strlen(prefix)) != 0 ||
        strncmp(entry, test_prefix, strlen(test_prefix)) == 0)
        return;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
    const char *typed = name + strlen(prefix);
    const struct claes_setting *nearest = &claes_setting_table[nearest_key(typed, CLAES_SETTINGS)];
    if (strcmp(name, nearest->variable) == 0)
        return;

    /* A name that is like no setting may well be some script's own. */
    if (spelling_distance(typed, nearest->key) <= LIKELY_SLIP) {
        finding(findings, FAULT, "The variable %s is silently ignored.", name);
        cure(findings, "Did you mean %s?", nearest->variable);
    } else {
        finding(findings, NOTE, "The variable %s means nothing to claes.", name);
        cure(findings, "A setting's variable is CLAES_ and its key in upper case.");
    }
}

/* Prints the setting's line, and returns whether the value in force is allowed. */
static bool check_value(struct doctor *doctor, size_t index)
{
    const struct claes_setting *setting = &claes_setting_table[index];
    const char *configured = doctor->config.values[index];
    struct findings *findings = &doctor->findings;
    enum claes_origin origin;
    const char *value = claes_setting_value(setting, configured, &origin);
    struct claes_error err;

    if (origin == CLAES_FROM_CONFIG)
        report("  %-18s %-10s config [%s]", setting->key, value, doctor->config.section);
    else if (origin == CLAES_FROM_ENVIRONMENT)
        report("  %-18s %-10s environment %s", setting->key, value, setting->variable);
    else
        report("  %-18s %-10s default", setting->key, value);

    if (origin == CLAES_FROM_ENVIRONMENT && configured != NULL &&
        claes_setting_apply(&doctor->settings, setting, configured, &err) != CLAES_OK) {
        finding(findings, WARNING, "Without %s, claes would not load: %s.", setting->variable,
                err.text);
        cure(findings, "Correct `%s` in [%s].", setting->key, doctor->config.section);
    }
    if (claes_setting_apply(&doctor->settings, setting, value, &err) == CLAES_OK)
        return true;
    finding(findings, FAULT, "claes refuses to load: %s.", err.text);
    if (origin == CLAES_FROM_CONFIG)
        cure(findings, "Correct `%s` in [%s].", setting->key, doctor->config.section);
    else
        cure(findings, "Correct or unset %s.", setting->variable);
    return false;
}

void check_settings(struct doctor *doctor)
{
    const struct claes_config *config = &doctor->config;

    puts("\nSettings");
    doctor->settings_valid = true;
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        if (!check_value(doctor, i))
            doctor->settings_valid = false;
    }
    for (int i = 0; i < claes_config_count(config, config->section); i++)
        check_line(doctor, claes_config_line(config, config->section, i));
    if (config->section != NULL)
        check_default_providers_section(doctor);
    for (char **entry = environ; *entry != NULL; entry++)
        check_variable(&doctor->findings, *entry);
}
