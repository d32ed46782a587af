/* What an OpenSSL configuration file says about claes, found the way OpenSSL finds it. */
#ifndef CLAES_TOOLS_CONFIG_H
#define CLAES_TOOLS_CONFIG_H

#include "engine_core/settings.h"

#include <openssl/conf.h>

/* Each of the names is NULL where the chain from `openssl_conf` breaks before it. */
struct claes_config {
    char path[PATH_MAX];
    CONF *conf;                         /* NULL where the file could not be read or parsed. */
    long error_line;                    /* Where parsing stopped, or 0. */
    const char *init_section;           /* What `openssl_conf` names. */
    const char *provider_section;       /* The list of providers. */
    const char *provider;               /* The name under which that list has claes. */
    const char *section;                /* claes's own section. */
    const char *values[CLAES_SETTINGS]; /* What the provider is handed, in the table's order. */
};

/* Reads `path`, or for NULL the file that OpenSSL would read. Activates nothing. What OpenSSL had
 * to say about the file is left on its error stack. */
void claes_config_read(struct claes_config *config, const char *path);
void claes_config_free(struct claes_config *config);

/* The lines of `section`, which may be NULL or missing: it then has none. */
int claes_config_count(const struct claes_config *config, const char *section);
const CONF_VALUE *claes_config_line(const struct claes_config *config, const char *section, int i);

/* The value of `key` in that very section, or NULL. NCONF_get_string also looks elsewhere. */
const char *claes_config_get(const struct claes_config *config, const char *section,
                             const char *key);

/* The section that the init section gives to one of OpenSSL's modules, such as "random". */
const char *claes_config_module(const struct claes_config *config, const char *module);

bool claes_config_has_section(const struct claes_config *config, const char *name);

#endif
