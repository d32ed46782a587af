/* `claes keygen`: a random key, as one line of hex. */
#include "tools/common/messages.h"
#include "tools/io/arguments.h"
#include "tools/io/input.h"
#include "tools/io/target.h"

#include <errno.h>
#include <getopt.h>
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
    static const struct option flags[] = {
        {.name = "bits", .has_arg = required_argument, .val = 'b'},
        {.name = "out", .has_arg = required_argument, .val = 'o'},
        {.name = "help", .val = 'h'},
        {0},
    };
    const char *bits = NULL;
    const char *path = NULL;

    for (int flag; (flag = getopt_long_only(argc, argv, "+:", flags, NULL)) != -1;) {
        switch (flag) {
        case 'b':
            if (!io_store_once("bits", &bits, optarg))
                return CLAES_EXIT_USAGE;
            break;
        case 'o':
            if (!io_store_once("out", &path, optarg))
                return CLAES_EXIT_USAGE;
            break;
        case 'h':
            fputs(help, stdout);
            return CLAES_EXIT_OK;
        default:
            return claes_option_error(flag, argv);
        }
    }
    if (optind < argc)
        return claes_usage_error("unexpected argument '%s': name the file with -out", argv[optind]);
    if (bits != NULL && strcmp(bits, "128") != 0 && strcmp(bits, "256") != 0)
        return claes_usage_error("-bits needs 128 or 256, not '%s'", bits);

    size_t key_bytes = bits != NULL && strcmp(bits, "128") == 0 ? 16 : 32;
    io_reserve_standard_streams();
    return make_key(path, key_bytes) ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;
}
