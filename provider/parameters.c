/* The parameters of ciphers and of their contexts. They are the default provider's. */
#include "provider/context.h"

#include "engine_core/base/util.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/params.h>
#include <string.h>

static bool is(const OSSL_PARAM *param, const char *key)
{
    return param->key[0] == key[0] && strcmp(param->key, key) == 0;
}

static const OSSL_PARAM cipher_params[] = {
    OSSL_PARAM_uint(OSSL_CIPHER_PARAM_MODE, NULL),
    OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_KEYLEN, NULL),
    OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_IVLEN, NULL),
    OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_BLOCK_SIZE, NULL),
    OSSL_PARAM_int(OSSL_CIPHER_PARAM_AEAD, NULL),
    OSSL_PARAM_int(OSSL_CIPHER_PARAM_CUSTOM_IV, NULL),
    OSSL_PARAM_int(OSSL_CIPHER_PARAM_CTS, NULL),
    OSSL_PARAM_int(OSSL_CIPHER_PARAM_TLS1_MULTIBLOCK, NULL),
    OSSL_PARAM_int(OSSL_CIPHER_PARAM_HAS_RAND_KEY, NULL),
#ifdef OSSL_CIPHER_PARAM_ENCRYPT_THEN_MAC
    OSSL_PARAM_int(OSSL_CIPHER_PARAM_ENCRYPT_THEN_MAC, NULL),
#endif
    OSSL_PARAM_END,
};

const OSSL_PARAM *claes_cipher_gettable(void *provctx)
{
    (void)provctx;
    return cipher_params;
}

int claes_describe_cipher(const struct claes_cipher *cipher, OSSL_PARAM params[])
{
    bool ecb = cipher->family == CLAES_ECB;
    /* In the list's order. The rest of it are features that no cipher here has. */
    const size_t values[CLAES_COUNT_OF(cipher_params)] = {
        ecb ? EVP_CIPH_ECB_MODE : EVP_CIPH_CTR_MODE,
        cipher->algorithm->key_bytes,
        cipher->iv_bytes,
        ecb ? cipher->algorithm->block_bytes : 1,
    };
    for (size_t i = 0; cipher_params[i].key != NULL; i++) {
        OSSL_PARAM *param = OSSL_PARAM_locate(params, cipher_params[i].key);
        if (param != NULL && !OSSL_PARAM_set_size_t(param, values[i]))
            return 0;
    }
    return 1;
}

const OSSL_PARAM *claes_context_gettable(void *cctx, void *provctx)
{
    static const OSSL_PARAM params[] = {
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_KEYLEN, NULL),
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_IVLEN, NULL),
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_PADDING, NULL),
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_NUM, NULL),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_IV, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_UPDATED_IV, NULL, 0),
        OSSL_PARAM_octet_ptr(OSSL_CIPHER_PARAM_TLS_MAC, NULL, 0),
        OSSL_PARAM_END,
    };
    (void)cctx;
    (void)provctx;
    return params;
}

static int set_octets(OSSL_PARAM *param, const void *octets, size_t bytes)
{
    return param->data_type == OSSL_PARAM_OCTET_PTR
               ? OSSL_PARAM_set_octet_ptr(param, octets, bytes)
               : OSSL_PARAM_set_octet_string(param, octets, bytes);
}

static int get_one(struct claes_context *context, OSSL_PARAM *param)
{
    const struct claes_cipher *cipher = context->stream.cipher;
    if (is(param, OSSL_CIPHER_PARAM_KEYLEN))
        return OSSL_PARAM_set_size_t(param, cipher->algorithm->key_bytes);
    if (is(param, OSSL_CIPHER_PARAM_IVLEN))
        return OSSL_PARAM_set_size_t(param, cipher->iv_bytes);
    if (is(param, OSSL_CIPHER_PARAM_PADDING))
        return OSSL_PARAM_set_uint(param, context->padding);
    if (is(param, OSSL_CIPHER_PARAM_NUM))
        return OSSL_PARAM_set_uint(param, cipher->family == CLAES_CTR ? (unsigned)context->held
                                                                      : context->ecb_num);
    if (is(param, OSSL_CIPHER_PARAM_IV))
        return set_octets(param, context->iv, cipher->iv_bytes);
    if (is(param, OSSL_CIPHER_PARAM_UPDATED_IV)) {
        claes_counter_to(context->stream.counter, context->updated_iv, cipher->iv_bytes,
                         context->block_bytes);
        return set_octets(param, context->updated_iv, cipher->iv_bytes);
    }
    if (is(param, OSSL_CIPHER_PARAM_TLS_MAC))
        return OSSL_PARAM_set_octet_ptr(param, context->tls_mac, context->tls_mac_bytes);
    return 1;
}

int claes_context_get(void *cctx, OSSL_PARAM params[])
{
    struct claes_context *context = cctx;
    for (OSSL_PARAM *param = params; param != NULL && param->key != NULL; param++) {
        if (!get_one(context, param))
            return claes_raise(context->provider, CLAES_R_PARAMETER_NOT_SET, param->key);
    }
    return 1;
}

const OSSL_PARAM *claes_context_settable(void *cctx, void *provctx)
{
    static const OSSL_PARAM params[] = {
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_PADDING, NULL),
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_NUM, NULL),
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_USE_BITS, NULL),
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_TLS_VERSION, NULL),
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_TLS_MAC_SIZE, NULL),
        OSSL_PARAM_END,
    };
    (void)cctx;
    (void)provctx;
    return params;
}

/* CTR can move within a keystream block only while it has one: else it would emit plaintext. */
static bool set_num(struct claes_context *context, unsigned num)
{
    if (num >= context->block_bytes)
        return false;
    if (context->stream.cipher->family == CLAES_ECB)
        context->ecb_num = num;
    else if (num == 0 || context->held != 0)
        context->held = num;
    else
        return false;
    return true;
}

static bool set_one(struct claes_context *context, const OSSL_PARAM *param)
{
    unsigned value;
    if (is(param, OSSL_CIPHER_PARAM_PADDING)) {
        if (!OSSL_PARAM_get_uint(param, &value))
            return false;
        context->padding = value != 0;
        context->holds_back = context->padding && !context->encrypting;
        return true;
    }
    if (is(param, OSSL_CIPHER_PARAM_NUM))
        return OSSL_PARAM_get_uint(param, &value) && set_num(context, value);
    if (is(param, OSSL_CIPHER_PARAM_USE_BITS)) /* It means something to CFB1 alone. */
        return OSSL_PARAM_get_uint(param, &value);
    if (is(param, OSSL_CIPHER_PARAM_TLS_VERSION))
        return OSSL_PARAM_get_uint(param, &context->tls_version);
    if (is(param, OSSL_CIPHER_PARAM_TLS_MAC_SIZE))
        return OSSL_PARAM_get_size_t(param, &context->tls_mac_bytes);
    return true;
}

int claes_context_set(void *cctx, const OSSL_PARAM params[])
{
    struct claes_context *context = cctx;
    for (const OSSL_PARAM *param = params; param != NULL && param->key != NULL; param++) {
        if (!set_one(context, param))
            return claes_raise(context->provider, CLAES_R_BAD_PARAMETER, param->key);
    }
    return 1;
}
