#include "provider/context.h"

#include <openssl/crypto.h>
#include <openssl/params.h>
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

typedef int action_fn(struct claes_context *context, const OSSL_PARAM *param);

static int refuse(const struct claes_context *context, enum claes_reason reason,
                  const OSSL_PARAM *param)
{
    return context->type->aead ? 0 : claes_raise(context->provider, reason, param->key);
}

/* `param` is from claes_context_get's array, which is not constant. */
static int get_one(struct claes_context *context, const OSSL_PARAM *param)
{
    return context->type->get_param(context, (OSSL_PARAM *)param) ||
           refuse(context, CLAES_R_PARAMETER_NOT_SET, param);
}

static int set_one(struct claes_context *context, const OSSL_PARAM *param)
{
    return context->type->set_param(context, param) ||
           refuse(context, CLAES_R_BAD_PARAMETER, param);
}

static int check_no_repeats(const struct claes_context *context, const OSSL_PARAM params[],
                            const OSSL_PARAM known[])
{
    for (; known->key != NULL; known++) {
        const OSSL_PARAM *first = OSSL_PARAM_locate_const(params, known->key);
        if (first != NULL && OSSL_PARAM_locate_const(first + 1, known->key) != NULL)
            return claes_raise(context->provider, CLAES_R_REPEATED_PARAMETER, known->key);
    }
    return 1;
}

/* The order in which the parameters of one array act, which is that of the default provider in the
 * running release of OpenSSL. It shows where one parameter depends on another, as GCM's do, and in
 * what has been done when one fails.
 *
 * | Release    | Order                              | A name that occurs twice    |
 * | 3.0, 3.1   | Fixed                              | The first counts            |
 * | 3.2 to 3.5 | The array's in GCM, and else fixed | Both in GCM, else the first |
 * | From 3.6   | Fixed                              | An error, and nothing acts  |
 *
 * XTS refuses to set a name twice only from 4.0 on. The fixed order is that of the mode's list of
 * gettable or settable parameters. */
static int act_on_several(struct claes_context *context, const OSSL_PARAM params[],
                          const OSSL_PARAM known[], action_fn *act)
{
    unsigned release = OPENSSL_version_major() * 100 + OPENSSL_version_minor();
    bool sets_xts = act == set_one && context->stream.cipher->family == CLAES_XTS;
    if (release >= (sets_xts ? 400 : 306) && !check_no_repeats(context, params, known))
        return 0;
    bool as_given = context->type->aead && release >= 302 && release < 306;
    for (const OSSL_PARAM *next = as_given ? params : known; next->key != NULL; next++) {
        const OSSL_PARAM *param = as_given ? next : OSSL_PARAM_locate_const(params, next->key);
        if (param != NULL && !act(context, param))
            return 0;
    }
    return 1;
}

/* Out of line, so that a single parameter, as of each TLS 1.2 record, pays nothing for them. */
static __attribute__((noinline)) int get_several(struct claes_context *context, OSSL_PARAM params[])
{
    return act_on_several(context, params, context->type->gettable(context, context->provider),
                          get_one);
}

static __attribute__((noinline)) int set_several(struct claes_context *context,
                                                 const OSSL_PARAM params[])
{
    return act_on_several(context, params, context->type->settable(context, context->provider),
                          set_one);
}

int claes_context_get(void *cctx, OSSL_PARAM params[])
{
    struct claes_context *context = cctx;
    if (params == NULL || params[0].key == NULL)
        return 1;
    return params[1].key != NULL ? get_several(context, params) : get_one(context, params);
}

int claes_context_set(void *cctx, const OSSL_PARAM params[])
{
    struct claes_context *context = cctx;
    if (params == NULL || params[0].key == NULL)
        return 1;
    return params[1].key != NULL ? set_several(context, params) : set_one(context, params);
}

static __attribute__((noinline)) int init_and_set(struct claes_context *context, const uint8_t *key,
                                                  size_t key_bytes, const uint8_t *iv,
                                                  size_t iv_bytes, const OSSL_PARAM params[])
{
    return context->type->init(context, key, key_bytes, iv, iv_bytes) &&
           claes_context_set(context, params);
}

static int init(struct claes_context *context, const uint8_t *key, size_t key_bytes,
                const uint8_t *iv, size_t iv_bytes, const OSSL_PARAM params[], bool encrypting)
{
    context->encrypting = encrypting;
    return params == NULL ? context->type->init(context, key, key_bytes, iv, iv_bytes)
                          : init_and_set(context, key, key_bytes, iv, iv_bytes, params);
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
