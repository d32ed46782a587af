#include "tools/common/config.h"

#include <string.h>

static STACK_OF(CONF_VALUE) * lines(const struct claes_config *config, const char *section)
{
    if (config->conf == NULL || section == NULL)
        return NULL;
    return NCONF_get_section(config->conf, section);
}

bool claes_config_has_section(const struct claes_config *config, const char *name)
{
    return lines(config, name) != NULL;
}

int claes_config_count(const struct claes_config *config, const char *section)
{
    STACK_OF(CONF_VALUE) *found = lines(config, section);

    return found != NULL ? sk_CONF_VALUE_num(found) : 0;
}

const CONF_VALUE *claes_config_line(const struct claes_config *config, const char *section, int i)
{
    return sk_CONF_VALUE_value(lines(config, section), i);
}

const char *claes_config_get(const struct claes_config *config, const char *section,
                             const char *key)
{
    for (int i = 0; i < claes_config_count(config, section); i++) {
        const CONF_VALUE *line = claes_config_line(config, section, i);

        if (strcmp(line->name, key) == 0)
            return line->value;
    }
    return NULL;
}

const char *claes_config_module(const struct claes_config *config, const char *module)
{
    for (int i = 0; i < claes_config_count(config, config->init_section); i++) {
        const CONF_VALUE *line = claes_config_line(config, config->init_section, i);

        /* OpenSSL takes any beginning of the module's name, and ignores a dotted suffix. */
        if (strncmp(line->name, module, strcspn(line->name, ".")) == 0)
            return line->value;
    }
    return NULL;
}

/* The provider's name if `entry`, a line of the provider list, is meant to be claes; else NULL. */
static const char *claes_entry_name(const struct claes_config *config, const CONF_VALUE *entry)
{
    const char *name = claes_config_get(config, entry->value, "identity");
    const char *module = claes_config_get(config, entry->value, "module");

    if (name == NULL) {
        const char *dot = strchr(entry->name, '.');
        name = dot != NULL ? dot + 1 : entry->name;
    }
    if (strcasecmp(name, "claes") == 0 ||
        (module != NULL && strcmp(basename(module), "claes.so") == 0))
        return name;
    return NULL;
}

static void find_claes(struct claes_config *config)
{
    config->init_section = claes_config_get(config, "default", "openssl_conf");
    config->provider_section = claes_config_module(config, "providers");
    for (int i = 0; i < claes_config_count(config, config->provider_section); i++) {
        const CONF_VALUE *entry = claes_config_line(config, config->provider_section, i);

        config->provider = claes_entry_name(config, entry);
        if (config->provider != NULL) {
            config->section = entry->value;
            break;
        }
    }
    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        const char *value = claes_config_get(config, config->section, claes_setting_table[i].key);

        /* For a value that names a section, OpenSSL hands over that section's lines instead. */
        config->values[i] = claes_config_has_section(config, value) ? NULL : value;
    }
}

void claes_config_read(struct claes_config *config, const char *path)
{
    char *standard = path == NULL ? CONF_get1_default_config_file() : NULL;

    *config = (struct claes_config){.conf = NCONF_new(NULL)};
    if (path != NULL || standard != NULL)
        OPENSSL_strlcpy(config->path, path != NULL ? path : standard, sizeof config->path);
    OPENSSL_free(standard);

    if (config->conf != NULL && NCONF_load(config->conf, config->path, &config->error_line) <= 0) {
        NCONF_free(config->conf);
        config->conf = NULL;
    }
    find_claes(config);
}

void claes_config_free(struct claes_config *config)
{
    NCONF_free(config->conf);
    *config = (struct claes_config){0};
}
