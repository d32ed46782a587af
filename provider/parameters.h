/* The parameters that several families of modes share. They are the default provider's. */
#ifndef CLAES_PARAMETERS_H
#define CLAES_PARAMETERS_H

#include "provider/context.h"

#include <string.h>

/* `key` is a literal. Each GCM message passes parameters, so this makes no call. */
static inline __attribute__((always_inline)) bool claes_param_is(const OSSL_PARAM *param,
                                                                 const char *key)
{
    size_t bytes = strlen(key) + 1;
#pragma GCC unroll 16
    for (size_t i = 0; i < bytes; i++) {
        if (param->key[i] != key[i])
            return false;
    }
    return true;
}

/* OSSL_PARAM_set_size_t without a call, for the one type in which EVP asks for each IV's length. */
static inline bool claes_param_put_size(OSSL_PARAM *param, size_t size)
{
    if (param->data_type != OSSL_PARAM_UNSIGNED_INTEGER || param->data_size != sizeof size ||
        param->data == NULL)
        return false;
    memcpy(param->data, &size, sizeof size);
    param->return_size = sizeof size;
    return true;
}

/* Answers with a pointer to `octets` or with a copy, as `param` asks. */
bool claes_param_set_octets(OSSL_PARAM *param, const void *octets, size_t bytes);

/* The parameters of a cipher, as opposed to those of a context. */
int claes_describe_cipher(const struct claes_cipher *cipher, const struct claes_context_type *type,
                          OSSL_PARAM params[]);
OSSL_FUNC_cipher_gettable_params_fn claes_cipher_gettable;

/* What a program can set on a context of any basic mode, which is one that neither authenticates
 * nor takes a tweak. Zeros are the defaults, and the values outlast an init. */
struct claes_basic_params {
    bool no_padding;
    unsigned tls_version; /* When not 0, each update is one TLS record. */
    size_t tls_mac_bytes;
    const uint8_t *tls_mac; /* That of the last record decrypted. */
};

/* These two handle every parameter in the lists below but `num`, `iv` and `updated-iv`, which are
 * the mode's to answer. */
bool claes_basic_get(const struct claes_context *context, const struct claes_basic_params *basic,
                     OSSL_PARAM *param);
bool claes_basic_set(struct claes_basic_params *basic, const OSSL_PARAM *param);
OSSL_FUNC_cipher_gettable_ctx_params_fn claes_basic_gettable;
OSSL_FUNC_cipher_settable_ctx_params_fn claes_basic_settable;

/* Reads `num`, an offset within a block. Fails for a value outside the block. */
bool claes_read_num(const struct claes_context *context, const OSSL_PARAM *param, unsigned *num);

#endif
