#include "tools/seal/options.h"

#include "engine_core/base/util.h"
#include "engine_core/settings.h"
#include "tools/common/flags.h"
#include "tools/common/messages.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char reseal_help[] =
    "Usage: claes reseal [-key FILE | -pass SOURCE] [-newkey FILE | -newpass SOURCE] -in PATH\n"
    "                    [-out PATH] [OPTION...]\n\n"
    "Encrypts a sealed file or folder afresh under another key, password or context. It succeeds\n"
    "whole or changes nothing, and writes no plaintext. Without -out, a folder keeps its data key\n"
    "and gets only a new manifest, which is quick.\n\n"
    "  -key FILE, -pass SOURCE, -context TEXT\n"
    "                 What opens the file now, as for `claes unseal`\n"
    "  -newkey FILE, -newpass SOURCE, -newcontext TEXT\n"
    "                 What will open it. What is not given anew stays; with none of the three,\n"
    "                 the terminal asks for a new password\n"
    "  -in PATH       The sealed file or folder\n"
    "  -out PATH      Write PATH (default: replace the input)\n\n"
    "Exit status: 0 on success, 1 on failure, 2 for a wrong command line.\n\n"
    "Example:\n"
    "  claes keygen -out new.key\n"
    "  claes reseal -key old.key -newkey new.key -in backup.sealed\n";

#define SECRET_FLAGS                                                                               \
    "  -key FILE      A key from `claes keygen`: 32 or 64 hex digits. - is standard input\n"       \
    "  -pass SOURCE   A password: pass:TEXT, env:VARIABLE, file:PATH, fd:NUMBER or stdin.\n"       \
    "                 With neither -key nor -pass, the terminal asks for one\n"                    \
    "  -context TEXT  Text that must be the same for sealing and unsealing. It is not stored\n"

#define SHARED_FLAGS                                                                               \
    SECRET_FLAGS                                                                                   \
    "  -in PATH       Read this file or folder (default: standard input)\n"                        \
    "  -out PATH      Write this (default: standard output). A file is replaced only on\n"         \
    "                 success, and may be the input. A folder is new or empty; `seal` also\n"      \
    "                 replaces a sealed one that the same secret opens\n"

#define SHARED_END                                                                                 \
    "\nExit status: 0 on success, 1 on failure, 2 for a wrong command line.\n\n"                   \
    "Example:\n"                                                                                   \
    "  claes keygen -out backup.key\n"                                                             \
    "  claes seal -key backup.key -in backup.tar -out backup.sealed\n"                             \
    "  claes unseal -key backup.key -in backup.sealed -out backup.tar\n"

static const char seal_help[] =
    "Usage: claes seal [-key FILE | -pass SOURCE] [-in PATH] [-out PATH] [OPTION...]\n\n"
    "Encrypts with AES-GCM, so that `claes unseal` notices a wrong key, any change\n"
    "and a cut end.\n\n" SHARED_FLAGS SHARED_END;

static const char unseal_help[] =
    "Usage: claes unseal [-key FILE | -pass SOURCE] [-in PATH] [-out PATH] [OPTION...]\n\n"
    "Checks and decrypts a sealed file. Only authentic bytes are written, but after a\n"
    "failure a pipe may have had some of them: check the exit status.\n\n" SHARED_FLAGS
    "  -range START:LENGTH\n"
    "                 Only these bytes of the plaintext, such as 4096:100 or 2G:16M.\n"
    "                 Only the chunks that hold them are checked\n" SHARED_END;

static const char verify_help[] =
    "Usage: claes verify [-key FILE | -pass SOURCE] [-in PATH] [OPTION...]\n\n"
    "Authenticates all of a sealed file or folder, and writes no plaintext. For a folder it\n"
    "prints each file's size and name.\n\n" SECRET_FLAGS
    "  -in PATH       The sealed file or folder (default: standard input)\n\n"
    "Exit status: 0 if all is authentic, 1 on failure, 2 for a wrong command line.\n";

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

    if (options->action != SEAL_UNSEAL) {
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

static bool check_secrets(const struct seal_options *options)
{
    const struct seal_secret_flags *old = &options->secret;
    const struct seal_secret_flags *new = &options->new_secret;

    if (old->key_file != NULL && old->password.source != NULL)
        claes_usage_error("give -key or -pass, not both");
    else if (options->action != SEAL_RESEAL &&
             (new->key_file != NULL || new->password.source != NULL || new->context != NULL))
        claes_usage_error("-newkey, -newpass and -newcontext are for `claes reseal`");
    else if (new->key_file != NULL &&new->password.source != NULL)
        claes_usage_error("give -newkey or -newpass, not both");
    else
        return true;
    return false;
}

/* As after >FILE. A log is appended to, or takes standard error too. */
static bool awaits_result(void)
{
    struct stat out, log;

    return fstat(STDOUT_FILENO, &out) == 0 && S_ISREG(out.st_mode) && out.st_size == 0 &&
           (fcntl(STDOUT_FILENO, F_GETFL) & O_APPEND) == 0 &&
           !(fstat(STDERR_FILENO, &log) == 0 && claes_same_file(&out, &log));
}

static bool settle_output(struct seal_options *options)
{
    if (options->action == SEAL_VERIFY && options->out != NULL) {
        claes_usage_error("verify writes nothing; -out is for `claes unseal`");
        return false;
    }
    if (options->action != SEAL_RESEAL || options->out != NULL)
        return true;
    options->in_place = true;
    options->out = options->in;
    if (!io_is_named(options->in))
        claes_usage_error("name the sealed file with -in, or give -out for the result");
    else if (awaits_result())
        claes_usage_error("without -out the input is replaced, and the file after > would stay "
                          "empty; name the result with -out");
    else
        return true;
    return false;
}

bool seal_options_parse(struct seal_options *options, enum seal_action action, int argc,
                        char **argv, int *status)
{
    static const char *const helps[] = {[SEAL_SEAL] = seal_help,
                                        [SEAL_UNSEAL] = unseal_help,
                                        [SEAL_RESEAL] = reseal_help,
                                        [SEAL_VERIFY] = verify_help};
    /* Taken as short for -key, their secret would be shown as a name. */
    static const char for_enc[] = "-k and -K are for `claes enc`: give -key FILE or -pass SOURCE";
    const char *range = NULL;
    const struct claes_syntax syntax = {
        helps[action], .has_secrets = true,
        .flags = {{"key", .value = &options->secret.key_file},
                  {"pass", .value = &options->secret.password.source},
                  {"context", .value = &options->secret.context},
                  {"newkey", .value = &options->new_secret.key_file},
                  {"newpass", .value = &options->new_secret.password.source},
                  {"newcontext", .value = &options->new_secret.context},
                  {"in", .value = &options->in},
                  {"out", .value = &options->out},
                  {"range", .value = &range},
                  {"k", .refusal = for_enc},
                  {"K", .refusal = for_enc}}};

    *options = (struct seal_options){.action = action,
                                     .secret.password = {.strict = true},
                                     .new_secret.password = {.strict = true, .is_new = true}};
    return claes_parse_flags(&syntax, argc, argv, status) &&
           (range == NULL || parse_range(options, range)) && check_secrets(options) &&
           settle_output(options);
}
