/* `claes keygen`: a random key, as one line of hex. */
#include "tools/common/messages.h"
#include "tools/io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <signal.h>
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

static bool write_key(struct io_output *output, size_t key_bytes)
{
    uint8_t key[MOST_KEY_BYTES];
    char line[2 * MOST_KEY_BYTES + 1];
    bool ok = RAND_priv_bytes(key, (int)key_bytes) == 1 &&
              OPENSSL_buf2hexstr_ex(line, sizeof line, NULL, key, key_bytes, '\0');

    if (!ok)
        claes_openssl_error("cannot make a random key");
    line[2 * key_bytes] = '\n';
    ok = ok && io_output_write(output, (const uint8_t *)line, 2 * key_bytes + 1);
    OPENSSL_cleanse(key, sizeof key);
    OPENSSL_cleanse(line, sizeof line);
    return ok;
}

static bool to_standard_output(size_t key_bytes)
{
    struct io_output output = {.fd = STDOUT_FILENO, .name = "standard output"};
    struct stat status;

    if (fstat(output.fd, &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_mode & (S_IRGRP | S_IROTH)) != 0)
        claes_warn("other users may read the key's file; -out FILE makes a private one");
    return write_key(&output, key_bytes);
}

static bool to_new_file(const char *path, size_t key_bytes)
{
    struct io_output output = {.fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                               .name = path};

    if (output.fd < 0) {
        if (errno == EEXIST)
            claes_complain("%s exists, and is not overwritten; choose another name", path);
        else
            claes_complain("cannot create %s: %s", path, strerror(errno));
        return false;
    }
    bool ok = write_key(&output, key_bytes);
    if (ok && fsync(output.fd) != 0) {
        claes_complain("cannot write %s: %s", path, strerror(errno));
        ok = false;
    }
    close(output.fd);
    if (!ok)
        unlink(path);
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
    const char *bits = "256";
    const char *path = "-";

    for (int flag; (flag = getopt_long_only(argc, argv, "+:", flags, NULL)) != -1;) {
        switch (flag) {
        case 'b':
            bits = optarg;
            break;
        case 'o':
            path = optarg;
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
    if (strcmp(bits, "128") != 0 && strcmp(bits, "256") != 0)
        return claes_usage_error("-bits needs 128 or 256, not '%s'", bits);

    size_t key_bytes = strcmp(bits, "128") == 0 ? 16 : 32;
    io_reserve_standard_streams();
    signal(SIGXFSZ, SIG_IGN); /* A file size limit then shows as an error. */
    bool ok = strcmp(path, "-") == 0 ? to_standard_output(key_bytes) : to_new_file(path, key_bytes);
    return ok ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;
}
