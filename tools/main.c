/* The `claes` command: picks a subcommand and runs it. */
#include "tools/commands.h"
#include "tools/common/messages.h"
#include "tools/io/arguments.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

static const struct command {
    const char *name;
    const char *summary;
    int (*run)(int argc, char **argv);
    enum { PLAIN, HAS_SECRETS } arguments;
} commands[] = {
    {"run", "Run a program under the configuration in force plus claes", claes_run_command, PLAIN},
    {"config", "Print that configuration", claes_config_command, PLAIN},
    {"doctor", "Check that OpenSSL really uses claes, and say why not", claes_doctor_command,
     PLAIN},
    {"devices", "List the OpenCL platforms and devices", claes_devices_command, PLAIN},
    {"keygen", "Write a random key for sealed files", claes_keygen_command, PLAIN},
    {"seal", "Encrypt a file or folder so that any change to it is noticed", claes_seal_command,
     HAS_SECRETS},
    {"unseal", "Check and decrypt a sealed file or folder", claes_unseal_command, HAS_SECRETS},
    {"reseal", "Change the key, password or context of one", claes_reseal_command, HAS_SECRETS},
    {"verify", "Authenticate all of one, and write nothing", claes_verify_command, HAS_SECRETS},
    {"enc", "Encrypt or decrypt a file, in the format of `openssl enc`", claes_enc_command,
     HAS_SECRETS},
    {"bench", "Measure claes beside OpenSSL's default provider", claes_bench_command, PLAIN},
    {"predict", "Calibrate, and predict the time by size and route", claes_predict_command, PLAIN},
};
enum { COMMANDS = sizeof commands / sizeof commands[0] };

static void print_help(FILE *stream)
{
    fputs("Usage: claes COMMAND [OPTION...]\n"
          "       claes --help | --version\n\n"
          "Tools for claes, the OpenSSL provider for AES and Magma on GPUs and CPU cores.\n\n",
          stream);
    for (size_t i = 0; i < COMMANDS; i++)
        fprintf(stream, "  %-9s%s\n", commands[i].name, commands[i].summary);
    fputs("\n`claes COMMAND --help` gives a command's options.\n", stream);
}

static int run_command(int argc, char **argv)
{
    for (size_t i = 0; i < COMMANDS; i++) {
        if (strcmp(argv[0], commands[i].name) == 0) {
            claes_set_command(commands[i].name);
            return commands[i].arguments == HAS_SECRETS
                       ? io_run_with_secrets(commands[i].run, argc, argv)
                       : commands[i].run(argc, argv);
        }
    }
    return claes_usage_error("there is no command or option '%s'", argv[0]);
}

static int run(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return CLAES_EXIT_USAGE;
    }
    if (strcmp(argv[1], "help") == 0 && argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 ||
        strcmp(argv[1], "-h") == 0) {
        print_help(stdout);
        return CLAES_EXIT_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("claes %s (%s)\n", CLAES_VERSION, OpenSSL_version(OPENSSL_VERSION));
        return CLAES_EXIT_OK;
    }
    return run_command(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    /* Subcommands work in library contexts of their own. Loading the configuration here as well
     * would start a second claes, and a broken file would stop the doctor that should explain it.
     */
    if (!OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL))
        return claes_openssl_error("cannot start OpenSSL");

    int status = run(argc, argv);
    if (status == CLAES_EXIT_OK && (fflush(stdout) != 0 || ferror(stdout)))
        return claes_complain("cannot write to standard output: %s", strerror(errno));
    return status;
}
