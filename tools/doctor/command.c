/* `claes doctor`: is claes really being used, and if not, why? */
#include "tools/doctor/doctor.h"

#include "tools/common/flags.h"
#include "tools/common/messages.h"
#include "tools/run/sample.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <sys/stat.h>

static const char help[] =
    "Usage: claes doctor [--config FILE]\n\n"
    "Loads the configuration as programs do, and reports who serves each cipher, each\n"
    "setting with its origin, the device, the self-tests, and from what size each route\n"
    "is taken. Whatever keeps claes from being used is named, with its cure.\n\n"
    "  -c, --config FILE  check FILE instead of $OPENSSL_CONF or the system's openssl.cnf\n"
    "  -h, --help         show this help\n\n"
    "Exit status: 0 with no fault, though there may be warnings; 1 with a fault; 2 for a\n"
    "wrong option.\n";

static int give_verdict(const struct doctor *doctor)
{
    unsigned faults = doctor->findings.count[FAULT], warnings = doctor->findings.count[WARNING];

    if (faults != 0)
        printf("\nNot healthy: %u fault%s", faults, faults == 1 ? "" : "s");
    else if (doctor->on_request)
        printf("\nHealthy, but claes is used only on request, as with `-provider claes`");
    else
        printf("\nHealthy: programs that read this configuration use claes");
    if (warnings != 0)
        printf(" (%u warning%s)", warnings, warnings == 1 ? "" : "s");
    puts(".");
    return faults != 0 ? CLAES_EXIT_FAILED : CLAES_EXIT_OK;
}

static int examine(const char *path)
{
    const char *variable = secure_getenv("OPENSSL_CONF");
    const char *chosen = path != NULL ? path : variable;
    struct doctor doctor = {.system_config = chosen == NULL};
    struct stat file;

    if (chosen != NULL && stat(chosen, &file) == 0 &&
        (S_ISFIFO(file.st_mode) || S_ISDIR(file.st_mode)))
        return claes_complain("%s is a pipe or a folder; name a configuration file", chosen);
    if (!findings_open(&doctor.findings))
        return claes_complain("out of memory");
    claes_sample_read(&doctor.sample);
    claes_config_read(&doctor.config, path);
    doctor.policy = claes_config_policy(&doctor.config, doctor.config.init_section);

    report("claes %s on %s", CLAES_VERSION, OpenSSL_version(OPENSSL_VERSION));
    report("%-14s %s (%s)", "Configuration", doctor.config.path,
           path != NULL       ? "from --config"
           : variable != NULL ? "from OPENSSL_CONF"
                              : "the system's");
    /* Each cure for the wiring would bring claes in, which FIPS rules out. */
    if (doctor.policy.fips == NULL)
        check_wiring(&doctor);
    if (doctor.wired)
        check_system_kept(&doctor);
    check_settings(&doctor);
    check_serving(&doctor);
    if (doctor.settings_valid)
        check_routes(&doctor);
    give_advice(&doctor);

    findings_close(&doctor.findings);
    claes_config_free(&doctor.config);
    claes_config_free(&doctor.sample);
    return give_verdict(&doctor);
}

int claes_doctor_command(int argc, char **argv)
{
    const char *path = NULL;
    const struct claes_syntax syntax = {help, "; a file is named with --config",
                                        .last_counts = true,
                                        .flags = {{"config", &path, .letter = 'c'}}};
    int status;

    return claes_parse_flags(&syntax, argc, argv, &status) ? examine(path) : status;
}
