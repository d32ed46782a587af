/* Moves the input through the cipher to the output, with the three overlapped. */
#ifndef CLAES_ENC_PIPELINE_H
#define CLAES_ENC_PIPELINE_H

#include "tools/enc/options.h"
#include "tools/enc/output.h"

#include <openssl/types.h>

/* `context` is keyed and unused. `cores` is how many the process may use. On failure it has told
 * the user why. */
CLAES_CHECKED bool enc_pipeline_run(const struct enc_options *options, EVP_CIPHER_CTX *context,
                                    struct enc_input *input, struct enc_output *output,
                                    unsigned cores);

#endif
