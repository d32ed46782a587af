/* The GCM context, and a message in it from its IV to its tag.
 *
 * Where the default provider fails without a reason, as for a wrong tag, so does this: DTLS and
 * QUIC drop a forged packet and go on, and would take an entry on the error stack as fatal. */
#ifndef CLAES_GCM_MESSAGE_H
#define CLAES_GCM_MESSAGE_H

#include "provider/context.h"

#include <openssl/evp.h>

enum { GCM_BLOCK = 16, GCM_USUAL_IV = 12, GCM_LONGEST_IV = 128 };

enum gcm_iv_state { GCM_IV_NONE, GCM_IV_READY, GCM_IV_IN_USE, GCM_IV_SPENT };

/* A tag serves one message: the program gives it for decryption, or encryption makes it. */
enum gcm_tag_state { GCM_TAG_NONE, GCM_TAG_GIVEN, GCM_TAG_MADE };

struct gcm_message {
    uint8_t hash[GCM_BLOCK];
    uint8_t unhashed[GCM_BLOCK];  /* The AAD or ciphertext of a partial block, then zeros. */
    uint8_t keystream[GCM_BLOCK]; /* Of a partial block of text. */
    uint8_t tag_mask[GCM_BLOCK];
    struct claes_counter counter; /* Of the next block of keystream. */
    uint64_t aad_bytes, text_bytes;
};

struct gcm_context {
    struct claes_context base;
    const struct claes_gcm_routine *routine; /* NULL until there is a key. */
    enum gcm_iv_state iv_state;
    enum gcm_tag_state tag_state;
    size_t iv_bytes, tag_bytes; /* Zero stands for the usual length. */
    bool iv_is_random;
    bool has_generator;  /* `tlsivfixed` was set, so `iv` may be counted up or completed. */
    bool record_is_next; /* `tlsaad` was set, so the next call is a whole record. */
    bool had_record;
    uint8_t record_aad[EVP_AEAD_TLS1_AAD_LEN];
    struct gcm_message message;
    uint8_t tag[GCM_BLOCK];
    uint8_t iv[GCM_LONGEST_IV];
    struct claes_hash_key hash_key;
};

static inline size_t claes_gcm_iv_bytes(const struct gcm_context *gcm)
{
    return gcm->iv_bytes != 0 ? gcm->iv_bytes : GCM_USUAL_IV;
}

int claes_gcm_init(struct claes_context *context, const uint8_t *key, size_t key_bytes,
                   const uint8_t *iv, size_t iv_bytes);

/* Fills the IV from `offset` on with random bytes, and makes it ready. */
bool claes_gcm_draw_iv(struct gcm_context *gcm, size_t offset);

/* The steps of a message, for a context that has a key. `claes_gcm_begin` takes the IV into use.
 * Those that can fail raise an error only for a failure of the device. */
void claes_gcm_begin(struct gcm_context *gcm);
bool claes_gcm_add_aad(struct gcm_context *gcm, const uint8_t *aad, size_t bytes);
bool claes_gcm_add_text(struct gcm_context *gcm, const uint8_t *in, uint8_t *out, size_t bytes);
/* Both spend the IV. The second compares the first `bytes` of the tag in constant time. */
void claes_gcm_make_tag(struct gcm_context *gcm, uint8_t *tag);
bool claes_gcm_check_tag(struct gcm_context *gcm, const uint8_t *tag, size_t bytes);

#endif
