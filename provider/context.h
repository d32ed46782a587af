/* A cipher context, and the functions of OpenSSL's cipher interface that work on it. */
#ifndef CLAES_CONTEXT_H
#define CLAES_CONTEXT_H

#include "engine_core/stream.h"
#include "provider/reasons.h"

struct claes_context {
    struct claes_stream stream;
    /* ECB: how many bytes of input wait in `block`. CTR: how many of its keystream are used. */
    size_t held;
    size_t block_bytes;
    bool encrypting;
    bool padding;
    bool holds_back; /* ECB decryption with padding keeps its last block for the final call. */
    unsigned tls_version;
    uint8_t block[CLAES_MAX_BLOCK];
    uint8_t iv[CLAES_MAX_BLOCK];
    uint8_t
        updated_iv[CLAES_MAX_BLOCK]; /* Filled when asked for, as the answer may be a pointer. */
    uint8_t key[CLAES_MAX_KEY];      /* ECB's, for a re-init that turns the direction round. */
    unsigned ecb_num;                /* A parameter that ECB only stores. */
    const uint8_t *tls_mac;
    size_t tls_mac_bytes;
    const struct claes_provider *provider;
};

void *claes_context_new(const struct claes_provider *provider, const struct claes_cipher *cipher);
OSSL_FUNC_cipher_freectx_fn claes_context_free;
OSSL_FUNC_cipher_dupctx_fn claes_context_copy;
OSSL_FUNC_cipher_encrypt_init_fn claes_encrypt_init;
OSSL_FUNC_cipher_decrypt_init_fn claes_decrypt_init;

OSSL_FUNC_cipher_update_fn claes_ecb_update, claes_ctr_update;
OSSL_FUNC_cipher_final_fn claes_ecb_final, claes_ctr_final;
OSSL_FUNC_cipher_cipher_fn claes_ecb_cipher, claes_ctr_cipher;

int claes_describe_cipher(const struct claes_cipher *cipher, OSSL_PARAM params[]);
OSSL_FUNC_cipher_gettable_params_fn claes_cipher_gettable;
OSSL_FUNC_cipher_get_ctx_params_fn claes_context_get;
OSSL_FUNC_cipher_set_ctx_params_fn claes_context_set;
OSSL_FUNC_cipher_gettable_ctx_params_fn claes_context_gettable;
OSSL_FUNC_cipher_settable_ctx_params_fn claes_context_settable;

/* An update when `tls-version` is set: one whole record. */
OSSL_FUNC_cipher_update_fn claes_ecb_record;
int claes_take_record_mac(struct claes_context *context, const uint8_t *record, size_t *bytes);

/* Whole blocks of an update of `update_bytes`, with OpenSSL's result and error stack. */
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

/* Whether an update is of the commonest kind, which goes straight to the host routine. */
static inline bool claes_is_plain_update(const struct claes_context *context, const uint8_t *in,
                                         const uint8_t *out, size_t bytes, size_t room)
{
    return (context->held | (bytes & (context->block_bytes - 1)) | context->tls_version) == 0 &&
           bytes < context->stream.allowance && bytes <= room &&
           (uintptr_t)out - (uintptr_t)in - 1 >= bytes;
}

#endif
