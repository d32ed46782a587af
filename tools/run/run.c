/* `claes run`: runs a program under the configuration in force plus claes. */
#include "tools/common/messages.h"
#include "tools/run/store.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* As env(1) has them, to be told from the program's own. */
enum { EXIT_NOT_STARTED = 125, EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

static const char help[] =
    "Usage: claes run [--] PROGRAM [ARGUMENT...]\n\n"
    "Runs PROGRAM, and whatever it starts, under the configuration that `claes config`\n"
    "prints: the one in force plus claes.\n\n"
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

int claes_run_command(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    /* The '+' leaves the program's options to it. */
    int option = getopt_long(argc, argv, "+:h", options, NULL);

    if (option == 'h') {
        fputs(help, stdout);
        return CLAES_EXIT_OK;
    }
    if (option != -1)
        return claes_option_error(option, argv);
    if (optind == argc)
        return claes_usage_error("name a program to run");
    if (!claes_export_config())
        return EXIT_NOT_STARTED;
    return execute(argv + optind);
}
