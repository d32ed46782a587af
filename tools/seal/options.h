/* The command lines of `claes seal`, `unseal`, `reseal` and `verify`. */
#ifndef CLAES_SEAL_OPTIONS_H
#define CLAES_SEAL_OPTIONS_H

#include "engine_core/base/status.h"
#include "seal/seal.h"
#include "tools/io/password.h"

enum seal_action { SEAL_SEAL, SEAL_UNSEAL, SEAL_RESEAL, SEAL_VERIFY };

struct seal_secret_flags {
    const char *key_file;
    struct io_password_flags password;
    const char *context;
};

/* The texts point into argv, and are NULL where the flag is absent. */
struct seal_options {
    enum seal_action action;
    const char *in, *out;
    bool in_place; /* `reseal` had no -out, and so `out` is `in`. */
    struct seal_secret_flags secret, new_secret;
    struct claes_seal_range range;
    bool has_range;
};

/* As claes_parse_flags. */
CLAES_CHECKED bool seal_options_parse(struct seal_options *options, enum seal_action action,
                                      int argc, char **argv, int *status);

#endif
