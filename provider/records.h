/* Updates while `tls-version` is set. No cipher suite uses ECB or CTR, but the default provider
 * honours the TLS parameters for them. Both functions return OpenSSL's result. */
#ifndef CLAES_RECORDS_H
#define CLAES_RECORDS_H

#include "provider/parameters.h"

/* Ciphers one whole record of a mode that pads, in place. */
int claes_update_padded_record(struct claes_context *context, struct claes_basic_params *basic,
                               uint8_t *out, size_t *out_bytes, size_t room, const uint8_t *in,
                               size_t in_bytes);

/* Points `tls_mac` at the end of a decrypted record, and takes the MAC off `*bytes`. */
int claes_take_record_mac(const struct claes_context *context, struct claes_basic_params *basic,
                          const uint8_t *record, size_t *bytes);

#endif
