#include "tools/common/config.h"

#include "provider/provider.h"

#include <ctype.h>
#include <string.h>

bool claes_config_activates(const struct claes_config *config, const char *section)
{
    return claes_activates(claes_config_get(config, section, "activate"));
}

static bool activates(const struct claes_config *config, const char *init, const char *provider)
{
    const CONF_VALUE *entry = claes_config_provider(config, init, provider);

    return entry != NULL && claes_config_activates(config, entry->value);
}

static bool activates_others(const struct claes_config *config, const char *init)
{
    const CONF_VALUE *claes = claes_config_provider(config, init, "claes");
    const char *list;

    for (int n = 0; (list = claes_config_module(config, init, "providers", n)) != NULL; n++) {
        for (int i = 0; i < claes_config_count(config, list); i++) {
            const CONF_VALUE *entry = claes_config_line(config, list, i);

            if (entry != claes && claes_config_activates(config, entry->value))
                return true;
        }
    }
    return false;
}

/* `clause` is in lower case, without spaces or quotes. */
static void read_clause(struct claes_policy *policy, const char *clause)
{
    bool optional = clause[0] == '?';

    clause += optional;
    if (strcmp(clause, "fips") == 0 || strcmp(clause, "fips=yes") == 0 ||
        strcmp(clause, "fips!=no") == 0)
        policy->fips = "`default_properties` has `fips=yes`";
    else if (strcmp(clause, "provider=claes") == 0)
        policy->clause = CLAES_CLAUSE_PREFERS;
    else if (strcmp(clause, "provider!=claes") == 0)
        policy->clause = CLAES_CLAUSE_EXCLUDES;
    else if (strncmp(clause, "provider=", strlen("provider=")) == 0)
        policy->clause = optional ? CLAES_CLAUSE_ALLOWS : CLAES_CLAUSE_EXCLUDES;
    else if (strncmp(clause, "provider!=", strlen("provider!=")) == 0 ||
             strcmp(clause, "-provider") == 0)
        policy->clause = CLAES_CLAUSE_ALLOWS;
}

/* libcrypto has no public parser for property queries. */
static void read_clauses(struct claes_policy *policy, const char *query)
{
    while (query != NULL) {
        char clause[CLAES_NAME_BYTES] = "";

        for (size_t used = 0; *query != '\0' && *query != ','; query++) {
            if (strchr(" \t\"'", *query) == NULL && used + 1 < sizeof clause)
                clause[used++] = (char)tolower((unsigned char)*query);
        }
        read_clause(policy, clause);
        query = *query == ',' ? query + 1 : NULL;
    }
}

struct claes_policy claes_config_policy(const struct claes_config *config, const char *init)
{
    const char *fips_mode = claes_config_module_value(config, init, "alg_section", "fips_mode");
    struct claes_policy policy = {
        .properties = claes_config_module_value(config, init, "alg_section", "default_properties"),
        .activates_others = activates_others(config, init)};

    if (activates(config, init, "fips") && !activates(config, init, "default"))
        policy.fips = "the FIPS provider is activated in place of the default one";
    if (fips_mode != NULL && strspn(fips_mode, "yYtT") > 0)
        policy.fips = "`fips_mode` sets `fips=yes`";
    /* Properties replace earlier ones, but a site that asked for FIPS anywhere meant it. */
    const char *section;
    for (int n = 0; (section = claes_config_module(config, init, "alg_section", n)) != NULL; n++)
        read_clauses(&policy, claes_config_get(config, section, "default_properties"));
    policy.clause = CLAES_CLAUSE_NONE;
    read_clauses(&policy, policy.properties);
    return policy;
}
