/* Passwords that are not the secret that the user meant. Each call returns the cause and its cure,
 * in words that follow the password's source and show nothing of it, or else NULL. */
#ifndef CLAES_IO_PASSWORD_FLAWS_H
#define CLAES_IO_PASSWORD_FLAWS_H

#include <stddef.h>

/* For a password that was given whole. */
const char *io_flaw_of_text(const char *password);

/* For a file's first line, and as much of what follows its LF as is known. Either may hold NULs,
 * and has one after its end. */
const char *io_flaw_of_line(const char *line, size_t line_bytes, const char *rest,
                            size_t rest_bytes);

/* Past a UTF-8 byte order mark, if there is one. */
const char *io_after_mark(const char *text);

#endif
