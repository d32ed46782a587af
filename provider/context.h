/* What the cipher contexts of all modes share. Each family of modes has a file of its own, which
 * defines a struct that begins with struct claes_context, and a struct claes_context_type. */
#ifndef CLAES_CONTEXT_H
#define CLAES_CONTEXT_H

#include "engine_core/stream.h"
#include "provider/reasons.h"

struct claes_context {
    struct claes_stream stream;
    size_t block_bytes;
    bool encrypting;
    const struct claes_context_type *type;
    struct claes_provider *provider;
};

struct claes_context_type {
    /* The size of the family's struct. A new one is zeroed, and a copy is made bytewise. */
    size_t context_bytes;
    unsigned evp_mode;
    bool any_length; /* EVP is told that the block size is 1. */
    bool aead;       /* It authenticates. */
    bool custom_iv;  /* EVP is told that it keeps its own IV. */

    /* Starts afresh in the direction that `encrypting` gives. A NULL `key` or `iv` keeps the
     * current one. Checks both lengths, and returns OpenSSL's result. */
    int (*init)(struct claes_context *context, const uint8_t *key, size_t key_bytes,
                const uint8_t *iv, size_t iv_bytes);
    OSSL_FUNC_cipher_update_fn *update;
    OSSL_FUNC_cipher_final_fn *final;
    OSSL_FUNC_cipher_cipher_fn *cipher;
    /* claes_context_get and claes_context_set, or shortcuts that leave the rest to them. */
    OSSL_FUNC_cipher_get_ctx_params_fn *get;
    OSSL_FUNC_cipher_set_ctx_params_fn *set;

    /* Both succeed for a parameter that they do not know, and leave errors to the caller, but
     * for an AEAD, whose parameters have reasons of their own. */
    bool (*get_param)(struct claes_context *context, OSSL_PARAM *param);
    bool (*set_param)(struct claes_context *context, const OSSL_PARAM *param);
    /* Each lists every parameter that its function above knows, in the order in which they act. */
    OSSL_FUNC_cipher_gettable_ctx_params_fn *gettable;
    OSSL_FUNC_cipher_settable_ctx_params_fn *settable;
};

extern const struct claes_context_type claes_ecb_context_type, claes_ctr_context_type,
    claes_gcm_context_type, claes_xts_context_type;

void *claes_context_new(struct claes_provider *provider, const struct claes_cipher *cipher,
                        const struct claes_context_type *type);
OSSL_FUNC_cipher_freectx_fn claes_context_free;
OSSL_FUNC_cipher_dupctx_fn claes_context_copy;
OSSL_FUNC_cipher_encrypt_init_fn claes_encrypt_init;
OSSL_FUNC_cipher_decrypt_init_fn claes_decrypt_init;
OSSL_FUNC_cipher_get_ctx_params_fn claes_context_get;
OSSL_FUNC_cipher_set_ctx_params_fn claes_context_set;

/* Sets the stream's key for the context's direction. Raises the error if the length is wrong. */
int claes_context_set_key(struct claes_context *context, const uint8_t *key, size_t key_bytes);

/* Ciphers whole blocks that are part of an update of `update_bytes`. Raises any error. */
int claes_context_blocks(struct claes_context *context, const uint8_t *in, uint8_t *out,
                         size_t bytes, size_t update_bytes);

/* Whether there is a key and `needed` bytes fit in `room`. Raises the error if not. */
int claes_context_ready(const struct claes_context *context, size_t needed, size_t room);

/* Whether output that is written `lead` bytes ahead of its input would overwrite input not yet
 * read. Such an update moves its input to the output first, and then runs in place. */
static inline bool claes_overruns(const uint8_t *in, const uint8_t *out, size_t bytes, size_t lead)
{
    uintptr_t ahead = (uintptr_t)out + lead - (uintptr_t)in;
    return ahead != 0 && ahead < bytes + lead;
}

/* Whether an update can go straight to claes_stream_inline: it is a few whole blocks that fit in
 * `room` and do not overrun their input. `mode_state` is nonzero where the mode has more to do,
 * such as finishing a partial block. */
static inline bool claes_can_run_inline(const struct claes_context *context, size_t mode_state,
                                        const uint8_t *in, const uint8_t *out, size_t bytes,
                                        size_t room)
{
    return (mode_state | (bytes & (context->block_bytes - 1))) == 0 &&
           bytes < context->stream.allowance && bytes <= room &&
           (uintptr_t)out - (uintptr_t)in - 1 >= bytes;
}

#endif
