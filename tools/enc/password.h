/* Where the password comes from. */
#ifndef CLAES_ENC_PASSWORD_H
#define CLAES_ENC_PASSWORD_H

#include "tools/enc/options.h"

/* Returns the password that -k or -pass names, or else asks for one; or NULL, having told the user
 * why. A password on the command line is wiped there. Free it with OPENSSL_clear_free. */
char *enc_password_get(const struct enc_options *options);

#endif
