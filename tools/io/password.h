/* Where the password comes from. */
#ifndef CLAES_IO_PASSWORD_H
#define CLAES_IO_PASSWORD_H

#include <stdbool.h>
#include <sys/stat.h>

/* The first that is not NULL gives the password. With none, the terminal asks. */
struct io_password_flags {
    char *text;   /* -k */
    char *file;   /* -kfile */
    char *source; /* -pass */
    /* Departs from openssl: drops a line's byte order mark and CR, refuses one that openssl would
     * cut, and never takes standard input for the missing terminal. */
    bool strict;
};

/* Describes the file or descriptor that `source` names. False if it names none. */
bool io_password_stat(const struct io_password_flags *flags, struct stat *status);

/* Returns the password, or NULL, having told the user why. The prompt is "enter PURPOSE password:",
 * and comes twice with `confirm`. A password on the command line is wiped there. Free the result
 * with OPENSSL_clear_free. */
char *io_password_get(const struct io_password_flags *flags, const char *purpose, bool confirm);

#endif
