/* Keeps the files that hold a command's secrets apart from its data.
 *
 * Calls that fail have told the user why. */
#ifndef CLAES_IO_SECRET_FILES_H
#define CLAES_IO_SECRET_FILES_H

#include "tools/io/input.h"

/* A path, or else a descriptor, or else -1 for a secret that comes from no file. */
struct io_secret_file {
    const char *path;
    int fd;
    bool is_key; /* A key is read to the file's end, and a password to its line's. */
};

/* `name` is NULL for no key, and "-" for standard input. */
struct io_secret_file io_key_file(const char *name);

/* Refuses an output that is one of the files. NULL and "-" are standard output. */
CLAES_CHECKED bool io_spares_secrets(const char *out, const struct io_secret_file files[],
                                     size_t count);

/* Refuses a key whose reading would use up the data or another secret. */
CLAES_CHECKED bool io_keys_stand_alone(const struct io_input *input,
                                       const struct io_secret_file files[], size_t count);

#endif
