/* Base64 around the input or the output, by libcrypto. One thread at a time.
 *
 * Calls that fail have told the user why. */
#ifndef CLAES_ENC_BASE64_H
#define CLAES_ENC_BASE64_H

#include "tools/enc/output.h"
#include "tools/io/input.h"

/* Takes lines of any length, with any line ends. For io_input_set_filter; NULL on failure. */
struct io_filter *enc_base64_decoder_new(void);
void enc_base64_decoder_free(struct io_filter *decoder); /* Takes NULL. */

struct enc_base64_encoder;

/* Writes lines of 64 characters, or else one line with no line end. NULL on failure. */
struct enc_base64_encoder *enc_base64_encoder_new(struct enc_output *output, bool one_line);
CLAES_CHECKED bool enc_base64_write(struct enc_base64_encoder *encoder, const uint8_t *data,
                                    size_t bytes);
CLAES_CHECKED bool enc_base64_finish(struct enc_base64_encoder *encoder);
void enc_base64_encoder_free(struct enc_base64_encoder *encoder); /* Takes NULL. */

#endif
