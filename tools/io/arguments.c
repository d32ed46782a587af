#include "tools/io/arguments.h"

#include "engine_core/base/util.h"
#include "tools/common/messages.h"

#include <openssl/crypto.h>
#include <string.h>

/* Those that should name a secret's file are here too: people give them the secret itself. */
static bool takes_secret(const char *word)
{
    static const char *const flags[] = {"k", "K", "iv", "S", "pass", "newpass", "key", "newkey"};
    const char *name = word + strspn(word, "-");
    size_t length = strcspn(name, "=");

    for (size_t i = 0; name != word && i < CLAES_COUNT_OF(flags); i++) {
        if (strlen(flags[i]) == length && strncmp(name, flags[i], length) == 0)
            return true;
    }
    return false;
}

/* Where a secret starts in `word`, or NULL. "pass:" counts after any flag, such as a short form. */
static char *secret_in(char *word, const char *previous)
{
    if (takes_secret(previous) && strchr(previous, '=') == NULL)
        return word;
    return takes_secret(word) ? strchr(word, '=') : strstr(word, "pass:");
}

int io_run_with_secrets(int (*command)(int argc, char **argv), int argc, char **argv)
{
    size_t bytes = ((size_t)argc + 1) * sizeof(char *);

    for (int i = 0; i < argc; i++)
        bytes += strlen(argv[i]) + 1;
    char **copy = OPENSSL_zalloc(bytes);
    if (copy == NULL)
        return claes_complain("out of memory");

    char *text = (char *)(copy + argc + 1);
    for (int i = 0; i < argc; i++) {
        copy[i] = text;
        text = stpcpy(text, argv[i]) + 1;
        char *secret = i > 0 ? secret_in(argv[i], copy[i - 1]) : NULL;
        if (secret != NULL)
            OPENSSL_cleanse(secret, strlen(secret));
    }
    int status = command(argc, copy);
    OPENSSL_clear_free(copy, bytes);
    return status;
}
