#include "tools/seal/options.h"

#include "engine_core/settings.h"
#include "tools/common/messages.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

void seal_print_help(bool unseal)
{
    const char *command = unseal ? "unseal" : "seal";

    printf(
        "Usage: claes %s [-key FILE | -pass SOURCE] [-in FILE] [-out FILE] [OPTION...]\n\n%s\n\n"
        "  -key FILE      A key from `claes keygen`: 32 or 64 hex digits\n"
        "  -pass SOURCE   A password: pass:TEXT, env:VARIABLE, file:PATH, fd:NUMBER or stdin.\n"
        "                 With neither -key nor -pass, the terminal asks for one\n"
        "  -context TEXT  Text that must be the same for sealing and unsealing. It is not stored\n"
        "  -in FILE       Read FILE (default: standard input)\n"
        "  -out FILE      Write FILE (default: standard output). A file is replaced only on\n"
        "                 success, and may be the input\n",
        command,
        unseal
            ? "Checks and decrypts a sealed file. Only authentic bytes are written, but after a\n"
              "failure a pipe may have had some of them: check the exit status."
            : "Encrypts with AES-GCM, so that `claes unseal` notices a wrong key, any change\n"
              "and a cut end.");
    if (unseal)
        puts("  -range START:LENGTH\n"
             "                 Only these bytes of the plaintext, such as 4096:100 or 2G:16M.\n"
             "                 Only the chunks that hold them are checked");
    printf("\nExit status: 0 on success, 1 on failure, 2 for a wrong command line.\n\n"
           "Example:\n"
           "  claes keygen -out backup.key\n"
           "  claes seal -key backup.key -in backup.tar -out backup.sealed\n"
           "  claes unseal -key backup.key -in backup.sealed -out backup.tar\n");
}

static bool parse_size(const char *text, size_t length, uint64_t *bytes)
{
    char word[64];
    size_t size = 0;

    while (length > 0 && text[length - 1] == ' ')
        length--;
    if (length >= sizeof word)
        return false;
    snprintf(word, sizeof word, "%.*s", (int)length, text);
    bool ok = claes_parse_size(word + strspn(word, " "), &size);
    *bytes = size;
    return ok;
}

static bool parse_range(struct seal_options *options, const char *text)
{
    const char *colon = strchr(text, ':');

    if (!options->unseal) {
        claes_usage_error("-range is for `claes unseal`");
        return false;
    }
    options->has_range = colon != NULL &&
                         parse_size(text, (size_t)(colon - text), &options->range.offset) &&
                         parse_size(colon + 1, strlen(colon + 1), &options->range.bytes);
    if (!options->has_range)
        claes_usage_error("-range needs START:LENGTH in whole numbers, such as 4096:100 or 2G:16M, "
                          "not '%s'",
                          text);
    return options->has_range;
}

bool seal_options_parse(struct seal_options *options, bool unseal, int argc, char **argv)
{
    static const struct option flags[] = {
        {.name = "key", .has_arg = required_argument, .val = 'k'},
        {.name = "k", .has_arg = optional_argument, .val = 'K'},
        {.name = "K", .has_arg = optional_argument, .val = 'K'},
        {.name = "pass", .has_arg = required_argument, .val = 'p'},
        {.name = "context", .has_arg = required_argument, .val = 'c'},
        {.name = "in", .has_arg = required_argument, .val = 'i'},
        {.name = "out", .has_arg = required_argument, .val = 'o'},
        {.name = "range", .has_arg = required_argument, .val = 'r'},
        {.name = "help", .val = 'h'},
        {0},
    };

    *options = (struct seal_options){.unseal = unseal, .password.strict = true};
    for (int flag; (flag = getopt_long_only(argc, argv, "+:", flags, NULL)) != -1;) {
        switch (flag) {
        case 'k':
            options->key_file = optarg;
            break;
        case 'K': /* Taken as short for -key, its secret would be shown as a file's name. */
            claes_usage_error("-k and -K are for `claes enc`: give -key FILE or -pass SOURCE");
            return false;
        case 'p':
            options->password.source = optarg;
            break;
        case 'c':
            options->context = optarg;
            break;
        case 'i':
            options->in = optarg;
            break;
        case 'o':
            options->out = optarg;
            break;
        case 'r':
            if (!parse_range(options, optarg))
                return false;
            break;
        case 'h':
            options->help = true;
            return true;
        default:
            claes_option_error(flag, argv);
            return false;
        }
    }
    if (optind < argc) /* It is not shown, as it may be half of an unquoted password. */
        claes_usage_error("argument %d is not a flag: name files with -in and -out, and quote "
                          "values that hold spaces",
                          optind);
    else if (options->key_file != NULL && options->password.source != NULL)
        claes_usage_error("give -key or -pass, not both");
    else
        return true;
    return false;
}
