#include "provider/parameters.h"

#include "engine_core/base/util.h"

#include <openssl/core_names.h>
#include <openssl/params.h>

bool claes_param_set_octets(OSSL_PARAM *param, const void *octets, size_t bytes)
{
    return param->data_type == OSSL_PARAM_OCTET_PTR
               ? OSSL_PARAM_set_octet_ptr(param, octets, bytes)
               : OSSL_PARAM_set_octet_string(param, octets, bytes);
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

int claes_describe_cipher(const struct claes_cipher *cipher, const struct claes_context_type *type,
                          OSSL_PARAM params[])
{
    /* In the order of cipher_params. Its other entries are features that no cipher here has. */
    const size_t values[CLAES_COUNT_OF(cipher_params)] = {
        type->evp_mode,   claes_cipher_key_bytes(cipher),
        cipher->iv_bytes, type->any_length ? 1 : cipher->algorithm->block_bytes,
        type->aead,       type->custom_iv,
    };
    for (size_t i = 0; cipher_params[i].key != NULL; i++) {
        OSSL_PARAM *param = OSSL_PARAM_locate(params, cipher_params[i].key);
        if (param != NULL && !OSSL_PARAM_set_size_t(param, values[i]))
            return 0;
    }
    return 1;
}

const OSSL_PARAM *claes_basic_gettable(void *cctx, void *provctx)
{
    static const OSSL_PARAM params[] = {
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_IVLEN, NULL),
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_PADDING, NULL),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_IV, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_UPDATED_IV, NULL, 0),
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_NUM, NULL),
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_KEYLEN, NULL),
        OSSL_PARAM_octet_ptr(OSSL_CIPHER_PARAM_TLS_MAC, NULL, 0),
        OSSL_PARAM_END,
    };
    (void)cctx;
    (void)provctx;
    return params;
}

bool claes_basic_get(const struct claes_context *context, const struct claes_basic_params *basic,
                     OSSL_PARAM *param)
{
    const struct claes_cipher *cipher = context->stream.cipher;
    if (claes_param_is(param, OSSL_CIPHER_PARAM_KEYLEN))
        return OSSL_PARAM_set_size_t(param, claes_cipher_key_bytes(cipher));
    if (claes_param_is(param, OSSL_CIPHER_PARAM_IVLEN))
        return OSSL_PARAM_set_size_t(param, cipher->iv_bytes);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_PADDING))
        return OSSL_PARAM_set_uint(param, !basic->no_padding);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_TLS_MAC))
        return OSSL_PARAM_set_octet_ptr(param, basic->tls_mac, basic->tls_mac_bytes);
    return true;
}

const OSSL_PARAM *claes_basic_settable(void *cctx, void *provctx)
{
    static const OSSL_PARAM params[] = {
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_PADDING, NULL),
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_USE_BITS, NULL),
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_TLS_VERSION, NULL),
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_TLS_MAC_SIZE, NULL),
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_NUM, NULL),
        OSSL_PARAM_END,
    };
    (void)cctx;
    (void)provctx;
    return params;
}

bool claes_basic_set(struct claes_basic_params *basic, const OSSL_PARAM *param)
{
    unsigned value;
    if (claes_param_is(param, OSSL_CIPHER_PARAM_PADDING)) {
        if (!OSSL_PARAM_get_uint(param, &value))
            return false;
        basic->no_padding = value == 0;
        return true;
    }
    if (claes_param_is(param, OSSL_CIPHER_PARAM_USE_BITS)) /* Only CFB1 would use it. */
        return OSSL_PARAM_get_uint(param, &value);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_TLS_VERSION))
        return OSSL_PARAM_get_uint(param, &basic->tls_version);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_TLS_MAC_SIZE))
        return OSSL_PARAM_get_size_t(param, &basic->tls_mac_bytes);
    return true;
}

bool claes_read_num(const struct claes_context *context, const OSSL_PARAM *param, unsigned *num)
{
    unsigned value;
    if (!OSSL_PARAM_get_uint(param, &value) || value >= context->block_bytes)
        return false;
    *num = value;
    return true;
}
