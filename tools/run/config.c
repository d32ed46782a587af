/* `claes config`: prints the configuration in force plus claes. */
#include "engine_core/base/util.h"
#include "tools/common/flags.h"
#include "tools/common/messages.h"
#include "tools/run/overlay.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char help[] =
    "Usage: claes config\n\n"
    "Prints a configuration that includes the one in force ($OPENSSL_CONF, or the system's\n"
    "openssl.cnf) and adds claes. Save it as another file, and name that in OPENSSL_CONF.\n"
    "Under fips=yes it adds nothing, and says so.\n\n"
    "  -h, --help  show this help\n";

static int print(const struct claes_overlay *overlay)
{
    struct stat output;

    if (fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode) &&
        claes_same_file(&output, &overlay->base))
        return claes_complain("the output is the file in force, which would then include itself");
    fputs(overlay->text, stdout);
    return CLAES_EXIT_OK;
}

int claes_config_command(int argc, char **argv)
{
    static const struct claes_syntax syntax = {help,
                                               .stray = "; a file is named with OPENSSL_CONF"};
    struct claes_overlay overlay;
    int status;

    if (!claes_parse_flags(&syntax, argc, argv, &status))
        return status;
    status = claes_overlay_make(&overlay) ? print(&overlay) : CLAES_EXIT_FAILED;
    free(overlay.text);
    return status;
}
