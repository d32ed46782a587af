#include "provider/context.h"

#include <openssl/crypto.h>
#include <string.h>

void *claes_context_new(struct claes_provider *provider, const struct claes_cipher *cipher,
                        const struct claes_context_type *type)
{
    struct claes_context *context = OPENSSL_zalloc(type->context_bytes);
    if (context == NULL) {
        claes_raise(provider, CLAES_R_OUT_OF_MEMORY, NULL);
        return NULL;
    }
    context->type = type;
    context->provider = provider;
    context->block_bytes = cipher->algorithm->block_bytes;
    claes_stream_open(&context->stream, provider->engine, cipher);
    return context;
}

void claes_context_free(void *cctx)
{
    struct claes_context *context = cctx;
    if (context == NULL)
        return;
    claes_stream_close(&context->stream);
    explicit_bzero(context, context->type->context_bytes);
    OPENSSL_free(context);
}

void *claes_context_copy(void *cctx)
{
    const struct claes_context *context = cctx;
    struct claes_context *copy = OPENSSL_memdup(context, context->type->context_bytes);
    if (copy == NULL) {
        claes_raise(context->provider, CLAES_R_OUT_OF_MEMORY, NULL);
        return NULL;
    }
    claes_stream_separate(&copy->stream);
    return copy;
}

static int init(struct claes_context *context, const uint8_t *key, size_t key_bytes,
                const uint8_t *iv, size_t iv_bytes, const OSSL_PARAM params[], bool encrypting)
{
    context->encrypting = encrypting;
    return context->type->init(context, key, key_bytes, iv, iv_bytes) &&
           (params == NULL || claes_context_set(context, params));
}

int claes_encrypt_init(void *cctx, const unsigned char *key, size_t keylen, const unsigned char *iv,
                       size_t ivlen, const OSSL_PARAM params[])
{
    return init(cctx, key, keylen, iv, ivlen, params, true);
}

int claes_decrypt_init(void *cctx, const unsigned char *key, size_t keylen, const unsigned char *iv,
                       size_t ivlen, const OSSL_PARAM params[])
{
    return init(cctx, key, keylen, iv, ivlen, params, false);
}

int claes_context_set_key(struct claes_context *context, const uint8_t *key, size_t key_bytes)
{
    if (key_bytes != context->stream.cipher->algorithm->key_bytes)
        return claes_raise(context->provider, CLAES_R_KEY_LENGTH, NULL);
    claes_stream_set_key(&context->stream, key, context->encrypting);
    return 1;
}

int claes_context_blocks(struct claes_context *context, const uint8_t *in, uint8_t *out,
                         size_t bytes, size_t update_bytes)
{
    struct claes_error err;
    if (bytes > 0 &&
        claes_stream_update(&context->stream, in, out, bytes, update_bytes, &err) != CLAES_OK)
        return claes_raise_error(context->provider, &err);
    return 1;
}

int claes_context_ready(const struct claes_context *context, size_t needed, size_t room)
{
    if (context->stream.run == NULL)
        return claes_raise(context->provider, CLAES_R_NO_KEY, NULL);
    if (room < needed)
        return claes_raise(context->provider, CLAES_R_OUTPUT_TOO_SMALL, NULL);
    return 1;
}
