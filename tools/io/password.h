/* Where a password comes from.
 *
 * Calls that fail have told the user why. */
#ifndef CLAES_IO_PASSWORD_H
#define CLAES_IO_PASSWORD_H

#include "tools/io/secret_files.h"

/* At most one of the three is set. With none, the terminal asks. */
struct io_password_flags {
    const char *text;   /* -k */
    const char *file;   /* -kfile */
    const char *source; /* -pass */
    bool is_new;        /* The flag is -newpass. */
    /* Departs from openssl: drops a line's byte order mark and CR, refuses one that openssl would
     * cut, and never takes standard input for the missing terminal. */
    bool strict;
};

struct io_password {
    char *text;
    char origin[320]; /* For messages, such as "-pass file:secret". */
    const char *flaw; /* Why it must not encrypt, or NULL. */
};

struct io_secret_file io_password_file(const struct io_password_flags *flags);

/* The prompt is "enter PURPOSE password:", and comes twice with `confirm`. */
CLAES_CHECKED bool io_password_get(struct io_password *password,
                                   const struct io_password_flags *flags, const char *purpose,
                                   bool confirm);

/* A flaw is refused for encrypting. For decrypting it draws a warning, as such files exist. */
CLAES_CHECKED bool io_password_accept(const struct io_password *password, bool encrypt);

/* Takes one that is all zeros, or whose getting failed. */
void io_password_wipe(struct io_password *password);

#endif
