/* What is plain to see about a secret or a file that does not do, so that the user can be told. */
#ifndef CLAES_SEAL_ODDITIES_H
#define CLAES_SEAL_ODDITIES_H

#include "seal/error.h"

/* What a file that starts with these bytes is instead of sealed, or NULL. A sealed file's random
 * start is mistaken less than once in 2^40. */
const char *claes_other_kind(const uint8_t *start, size_t bytes);

/* Whether a password is the first line of a key or certificate in PEM, which is public. */
bool claes_is_armor_line(const void *password, size_t bytes);

/* Whether a password is only white space, as read from a file that has none. */
bool claes_is_blank(const void *password, size_t bytes);

bool claes_is_utf16(const uint8_t *text, size_t bytes);

/* Adds to the error what about the password or context may have been spelled otherwise before. */
void claes_add_oddities(const struct claes_secret *secret, struct claes_seal_error *error);

#endif
