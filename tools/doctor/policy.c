#include "tools/doctor/doctor.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <string.h>

static const char keep_cure[] =
    "Start programs with `claes run`, or make the file anew with `claes config`, while "
    "OPENSSL_CONF is unset or names the file to keep. Both add claes and drop nothing.";

void explain_fips(struct doctor *doctor, unsigned served)
{
    struct findings *findings = &doctor->findings;

    if (served != 0) {
        finding(findings, FAULT, "claes is not FIPS-validated, but serves %u ciphers although %s.",
                served, doctor->policy.fips);
        cure(findings, "Take claes out of this configuration.");
    } else {
        finding(findings, FAULT, "claes stands aside, as it is not FIPS-validated: %s.",
                doctor->policy.fips);
        cure(findings, "None: keep this policy. Programs work as they do without claes.");
    }
}

static bool runs_module(const struct claes_config *config, const CONF_VALUE *line)
{
    const char *section;
    char module[CLAES_NAME_BYTES];

    snprintf(module, sizeof module, "%.*s", (int)strcspn(line->name, "."), line->name);
    for (int n = 0;
         (section = claes_config_module(config, config->init_section, module, n)) != NULL; n++) {
        if (strcmp(section, line->value) == 0)
            return true;
    }
    return false;
}

/* The first line of base's init section that has an effect there and none in `config`, or NULL. */
static const CONF_VALUE *lost_module(const struct claes_config *config,
                                     const struct claes_config *base)
{
    for (int i = 0; i < claes_config_count(base, base->init_section); i++) {
        const CONF_VALUE *line = claes_config_line(base, base->init_section, i);

        if (claes_config_count(base, line->value) != 0 && !runs_module(config, line))
            return line;
    }
    return NULL;
}

/* Counts the sections with lines that `config` lacks, and names one of them. */
static unsigned lost_sections(const struct claes_config *config, const struct claes_config *base,
                              const char **example)
{
    STACK_OF(OPENSSL_CSTRING) *names = NCONF_get_section_names(base->conf);
    unsigned lost = 0;

    for (int i = 0; i < sk_OPENSSL_CSTRING_num(names); i++) {
        const char *name = sk_OPENSSL_CSTRING_value(names, i);

        if (claes_config_count(base, name) == 0 || claes_config_has_section(config, name))
            continue;
        if (lost++ == 0 || strcmp(name, "req") == 0)
            *example = name;
    }
    sk_OPENSSL_CSTRING_free(names);
    return lost;
}

static void compare(struct doctor *doctor, const struct claes_config *base)
{
    struct findings *findings = &doctor->findings;
    struct claes_policy policy = claes_config_policy(base, base->init_section);
    const CONF_VALUE *module = lost_module(&doctor->config, base);
    const char *properties = doctor->policy.properties, *section = NULL;
    unsigned sections = lost_sections(&doctor->config, base, &section);

    if (policy.fips != NULL)
        finding(findings, FAULT, "The FIPS policy of %s is lost: there, %s.", base->path,
                policy.fips);
    else if (policy.properties != NULL &&
             strstr(properties != NULL ? properties : "", policy.properties) == NULL)
        finding(findings, FAULT, "`default_properties = %s` of %s is lost.", policy.properties,
                base->path);
    else if (module != NULL)
        finding(findings, FAULT, "`%s = %s` of %s is lost, and the policy that it sets.",
                module->name, module->value, base->path);
    else if (sections != 0)
        finding(findings, FAULT, "[%s] of %s is lost; %u of its sections are.", section, base->path,
                sections);
    else
        return;
    cure(findings, "%s", keep_cure);
}

void check_system_kept(struct doctor *doctor)
{
    const char *origin = claes_config_get(&doctor->config, CLAES_ORIGIN_SECTION, CLAES_ORIGIN_KEY);
    struct claes_config base;
    char system[PATH_MAX];

    snprintf(system, sizeof system, "%s/openssl.cnf", OPENSSL_info(OPENSSL_INFO_CONFIG_DIR));
    claes_config_read(&base, origin != NULL ? origin : system);
    ERR_clear_error();
    if (base.conf != NULL)
        compare(doctor, &base);
    claes_config_free(&base);
}
