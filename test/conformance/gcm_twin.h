/* GCM's calls on a twin. Each checks that both sides answer alike, and returns whether they
 * succeeded. claes may give a reason where some releases of the default provider give none. */
#ifndef CLAES_TEST_GCM_TWIN_H
#define CLAES_TEST_GCM_TWIN_H

#include "test/conformance/twin.h"

#include <openssl/core_names.h>

enum { GCM_BLOCK = 16, GCM_USUAL_IV = 12, GCM_LONGEST_IV = 128, GCM_CIPHERS = 3 };

extern const char *const gcm_names[GCM_CIPHERS];

enum call { CALL_UPDATE, CALL_CIPHER }; /* EVP_CipherUpdate and EVP_CipherFinal, or EVP_Cipher. */

/* AAD if `out` is NULL. Only claes gets the two buffers themselves. */
bool gcm_update(struct twin *twin, enum call call, const uint8_t *in, uint8_t *out, size_t bytes);
bool gcm_final(struct twin *twin, enum call call);

bool gcm_set(struct twin *twin, const char *key, const void *value, size_t bytes);
bool gcm_set_iv_length(struct twin *twin, size_t bytes);
bool gcm_get(struct twin *twin, const char *key, uint8_t *value, size_t bytes);
bool gcm_get_number(struct twin *twin, const char *key, size_t *value);

/* Replaces each context by a copy of it. */
void gcm_copy(struct twin *twin);

/* Makes a 16-byte IV under which the counter's low 32 bits wrap after `blocks` blocks of data. */
void gcm_iv_before_wrap(uint8_t iv[GCM_BLOCK], const uint8_t *key, size_t key_bytes,
                        uint32_t blocks);

#endif
