/* `claes run`: runs a program under the configuration in force plus claes. */
#include "tools/common/flags.h"
#include "tools/common/messages.h"
#include "tools/run/report.h"
#include "tools/run/store.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As env(1) has them, to be told from the program's own. */
enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

static const char help[] =
    "Usage: claes run [--offload] [--report] [--] PROGRAM [ARGUMENT...]\n\n"
    "Runs PROGRAM, and whatever it starts, under the configuration that `claes config`\n"
    "prints: the one in force plus claes.\n\n"
    "  --offload   give all large updates to the device, and pin the buffers that come back:\n"
    "              sets CLAES_ROUTE=device and CLAES_PIN=always; see provider-claes(7)\n"
    "  --report    when PROGRAM ends, print on standard error what each of its processes\n"
    "              asked of claes's ciphers, and how much of it the device did\n"
    "  -h, --help  show this help\n\n"
    "Exit status: the program's own; 125 if the configuration cannot be made, 126 if the\n"
    "program cannot be run, 127 if it is not found; 2 for a wrong option.\n";

/* The program takes this process over, with its id, signals and descriptors. */
static int execute(char **program)
{
    execvp(program[0], program);

    int error = errno;
    claes_complain("cannot run '%s': %s", program[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

/* Variables, as they also override a configuration that has claes already. */
static bool export_offload(void)
{
    if (setenv("CLAES_ROUTE", "device", 1) == 0 && setenv("CLAES_PIN", "always", 1) == 0)
        return true;
    claes_complain("out of memory");
    return false;
}

int claes_run_command(int argc, char **argv)
{
    bool offload = false, report = false;
    const struct claes_syntax syntax = {
        help, .flags = {{"offload", .set = &offload}, {"report", .set = &report}}};
    int status;

    if (!claes_parse_flags(&syntax, argc, argv, &status))
        return status;
    if (optind == argc)
        return claes_usage_error("name a program to run");
    if ((offload && !export_offload()) || !claes_export_config())
        return CLAES_EXIT_NOT_STARTED;
    return report ? claes_run_with_report(execute, argv + optind) : execute(argv + optind);
}
