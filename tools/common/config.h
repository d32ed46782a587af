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
    const char *provider_section;       /* The list of providers with claes, or the first. */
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

/* An init section may run one of OpenSSL's modules, such as "random", several times. This gives the
 * section of the `n`th run, from 0, or NULL past the last. */
const char *claes_config_module(const struct claes_config *config, const char *init,
                                const char *module, int n);

/* The value that `key` has after all runs of the module, or NULL. */
const char *claes_config_module_value(const struct claes_config *config, const char *init,
                                      const char *module, const char *key);

/* The line of init's provider lists that stands for the provider `name`, or NULL. */
const CONF_VALUE *claes_config_provider(const struct claes_config *config, const char *init,
                                        const char *name);

bool claes_config_has_section(const struct claes_config *config, const char *name);

/* `claes config` records, in this section and key, the file that it added claes to. */
#define CLAES_ORIGIN_SECTION "claes_origin"
#define CLAES_ORIGIN_KEY "file"

/* config_policy.c: what an init section, which may be NULL, asks of every program. */

struct claes_policy {
    const char *properties; /* `default_properties`, or NULL. */
    const char *fips;       /* How it asks for FIPS algorithms, in words; NULL if it does not. */
    enum {
        CLAES_CLAUSE_NONE,    /* The properties have no `provider` clause. */
        CLAES_CLAUSE_PREFERS, /* The clause names claes. */
        CLAES_CLAUSE_ALLOWS,  /* It is about another provider, and claes can still be chosen. */
        CLAES_CLAUSE_EXCLUDES
    } clause;
    bool activates_others; /* A provider besides claes, so OpenSSL does not fall back on default. */
};
struct claes_policy claes_config_policy(const struct claes_config *config, const char *init);

/* Whether the provider's section `section`, which may be NULL, activates it. */
bool claes_config_activates(const struct claes_config *config, const char *section);

#endif
