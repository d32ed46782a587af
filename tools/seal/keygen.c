/* `claes keygen`: a random key, as one line of hex. */
#include "tools/common/flags.h"
#include "tools/common/messages.h"
#include "tools/io/input.h"
#include "tools/io/target.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_KEY_BYTES = 32 };

static const char help[] =
    "Usage: claes keygen [-bits 128|256] [-out FILE]\n\n"
    "Writes a random key for `claes seal`, as one line of hex. Keep a copy: without the key,\n"
    "nobody can open what was sealed with it.\n\n"
    "  -bits N    128 or 256 (the default)\n"
    "  -out FILE  Write a new FILE that only you can read (default: standard output).\n"
    "             An existing file is never overwritten\n";

static bool write_key(struct claes_target *target, size_t key_bytes)
{
    struct claes_seal_error error;
    uint8_t key[MOST_KEY_BYTES];
    char line[2 * MOST_KEY_BYTES + 1];
    bool ok = RAND_priv_bytes(key, (int)key_bytes) == 1 &&
              OPENSSL_buf2hexstr_ex(line, sizeof line, NULL, key, key_bytes, '\0');

    if (!ok)
        claes_openssl_error("cannot make a random key");
    line[2 * key_bytes] = '\n';
    ok = ok && io_succeeded(claes_target_write(target, line, 2 * key_bytes + 1, &error), &error) &&
         io_succeeded(claes_target_finish(target, 0, &error), &error);
    OPENSSL_cleanse(key, sizeof key);
    OPENSSL_cleanse(line, sizeof line);
    return ok;
}

/* The shell's > makes a file that the umask leaves open to others. */
static void make_standard_output_private(void)
{
    struct stat status;

    if (fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_mode & (S_IRWXG | S_IRWXO)) != 0 &&
        fchmod(STDOUT_FILENO, status.st_mode & S_IRWXU) != 0)
        claes_warn("other users may read the key's file, whose mode cannot be changed: %s",
                   strerror(errno));
}

static bool make_key(const char *path, size_t key_bytes)
{
    if (!io_is_named(path))
        make_standard_output_private();
    struct claes_target *target =
        io_target_open(path, -1, io_is_named(path) ? CLAES_TARGET_SECRET : 0);
    bool ok = target != NULL && write_key(target, key_bytes) && io_target_commit(target);

    claes_target_close(target);
    return ok;
}

int claes_keygen_command(int argc, char **argv)
{
    const char *bits = NULL, *path = NULL;
    const struct claes_syntax syntax = {
        help, ": name the file with -out",
        .flags = {{"bits", .value = &bits}, {"out", .value = &path}}};
    int status;

    if (!claes_parse_flags(&syntax, argc, argv, &status))
        return status;
    if (bits != NULL && strcmp(bits, "128") != 0 && strcmp(bits, "256") != 0)
        return claes_usage_error("-bits needs 128 or 256, not '%s'", bits);

    size_t key_bytes = bits != NULL && strcmp(bits, "128") == 0 ? 16 : 32;
    io_reserve_standard_streams();
    return make_key(path, key_bytes) ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;
}
