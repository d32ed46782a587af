/* The command lines of `claes seal` and `claes unseal`. */
#ifndef CLAES_SEAL_OPTIONS_H
#define CLAES_SEAL_OPTIONS_H

#include "engine_core/base/status.h"
#include "seal/seal.h"
#include "tools/io/password.h"

/* The texts point into argv, and are NULL where the flag is absent. */
struct seal_options {
    bool unseal;
    const char *in, *out;
    const char *key_file;
    struct io_password_flags password;
    const char *context;
    struct claes_seal_range range;
    bool has_range;
    bool help; /* If it is set, the rest is unchecked. */
};

/* On failure it has told the user why. */
CLAES_CHECKED bool seal_options_parse(struct seal_options *options, bool unseal, int argc,
                                      char **argv);

void seal_print_help(bool unseal);

#endif
