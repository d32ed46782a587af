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

const char *claes_config_module(const struct claes_config *config, const char *init,
                                const char *module, int n)
{
    for (int i = 0; i < claes_config_count(config, init); i++) {
        const CONF_VALUE *line = claes_config_line(config, init, i);

        /* OpenSSL takes any beginning of the module's name, and ignores a dotted suffix. */
        if (strncmp(line->name, module, strcspn(line->name, ".")) == 0 && n-- == 0)
            return line->value;
    }
    return NULL;
}

const char *claes_config_module_value(const struct claes_config *config, const char *init,
                                      const char *module, const char *key)
{
    const char *section, *last = NULL;

    for (int n = 0; (section = claes_config_module(config, init, module, n)) != NULL; n++) {
        const char *value = claes_config_get(config, section, key);

        if (value != NULL)
            last = value;
    }
    return last;
}

/* The name under which OpenSSL loads `entry`, a line of a provider list. */
static const char *entry_name(const struct claes_config *config, const CONF_VALUE *entry)
{
    const char *identity = claes_config_get(config, entry->value, "identity");
    const char *dot = strchr(entry->name, '.');

    return identity != NULL ? identity : dot != NULL ? dot + 1 : entry->name;
}

static bool entry_is(const struct claes_config *config, const CONF_VALUE *entry, const char *name)
{
    const char *module = claes_config_get(config, entry->value, "module");
    const char *file = module != NULL ? basename(module) : "";
    size_t length = strlen(name);

    return strcasecmp(entry_name(config, entry), name) == 0 ||
           (strncmp(file, name, length) == 0 && strcmp(file + length, ".so") == 0);
}

const CONF_VALUE *claes_config_provider(const struct claes_config *config, const char *init,
                                        const char *name)
{
    const char *list;

    for (int n = 0; (list = claes_config_module(config, init, "providers", n)) != NULL; n++) {
        for (int i = 0; i < claes_config_count(config, list); i++) {
            if (entry_is(config, claes_config_line(config, list, i), name))
                return claes_config_line(config, list, i);
        }
    }
    return NULL;
}

static void find_claes(struct claes_config *config)
{
    config->init_section = claes_config_get(config, "default", "openssl_conf");
    config->provider_section = claes_config_module(config, config->init_section, "providers", 0);

    const CONF_VALUE *entry = claes_config_provider(config, config->init_section, "claes");
    if (entry != NULL) {
        config->provider_section = entry->section;
        config->provider = entry_name(config, entry);
        config->section = entry->value;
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
