/* Where the password comes from. */
#ifndef CLAES_IO_PASSWORD_H
#define CLAES_IO_PASSWORD_H

#include <stdbool.h>

/* The first that is not NULL gives the password. With none, the terminal asks. */
struct io_password_flags {
    char *text;   /* -k */
    char *file;   /* -kfile */
    char *source; /* -pass */
    /* Drops the CR of a CRLF line, and refuses a line that openssl would cut. */
    bool whole_line;
};

/* Returns the password, or NULL, having told the user why. The prompt is "enter PURPOSE password:",
 * and comes twice with `confirm`. A password on the command line is wiped there. Free the result
 * with OPENSSL_clear_free. */
char *io_password_get(const struct io_password_flags *flags, const char *purpose, bool confirm);

#endif
