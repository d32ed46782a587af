#include "provider/algorithms.h"

#include "provider/key_objects.h"
#include "provider/parameters.h"
#include "provider/usage.h"

#include <string.h>

static const struct claes_context_type *type_of(enum claes_cipher_id id)
{
    static const struct claes_context_type *const types[] = {
        [CLAES_ECB] = &claes_ecb_context_type,
        [CLAES_CTR] = &claes_ctr_context_type,
        [CLAES_GCM] = &claes_gcm_context_type,
        [CLAES_XTS] = &claes_xts_context_type,
    };
    return types[claes_ciphers[id].family];
}

/* OpenSSL does not tell these two functions which cipher it means, so each row needs its own. */
#define STUBS(new_context, describe, id)                                                           \
    static void *new_context(void *provctx)                                                        \
    {                                                                                              \
        return claes_context_new(provctx, &claes_ciphers[id], type_of(id));                        \
    }                                                                                              \
    static int describe(OSSL_PARAM params[])                                                       \
    {                                                                                              \
        return claes_describe_cipher(&claes_ciphers[id], type_of(id), params);                     \
    }

STUBS(aes_128_ecb_new, aes_128_ecb_describe, CLAES_AES_128_ECB)
STUBS(aes_192_ecb_new, aes_192_ecb_describe, CLAES_AES_192_ECB)
STUBS(aes_256_ecb_new, aes_256_ecb_describe, CLAES_AES_256_ECB)
STUBS(aes_128_ctr_new, aes_128_ctr_describe, CLAES_AES_128_CTR)
STUBS(aes_192_ctr_new, aes_192_ctr_describe, CLAES_AES_192_CTR)
STUBS(aes_256_ctr_new, aes_256_ctr_describe, CLAES_AES_256_CTR)
STUBS(magma_ecb_new, magma_ecb_describe, CLAES_MAGMA_ECB)
STUBS(magma_ctr_new, magma_ctr_describe, CLAES_MAGMA_CTR)
STUBS(aes_128_gcm_new, aes_128_gcm_describe, CLAES_AES_128_GCM)
STUBS(aes_192_gcm_new, aes_192_gcm_describe, CLAES_AES_192_GCM)
STUBS(aes_256_gcm_new, aes_256_gcm_describe, CLAES_AES_256_GCM)
STUBS(aes_128_xts_new, aes_128_xts_describe, CLAES_AES_128_XTS)
STUBS(aes_256_xts_new, aes_256_xts_describe, CLAES_AES_256_XTS)

static const struct {
    OSSL_FUNC_cipher_newctx_fn *new_context;
    OSSL_FUNC_cipher_get_params_fn *describe;
} stubs[CLAES_CIPHERS] = {
    [CLAES_AES_128_ECB] = {aes_128_ecb_new, aes_128_ecb_describe},
    [CLAES_AES_192_ECB] = {aes_192_ecb_new, aes_192_ecb_describe},
    [CLAES_AES_256_ECB] = {aes_256_ecb_new, aes_256_ecb_describe},
    [CLAES_AES_128_CTR] = {aes_128_ctr_new, aes_128_ctr_describe},
    [CLAES_AES_192_CTR] = {aes_192_ctr_new, aes_192_ctr_describe},
    [CLAES_AES_256_CTR] = {aes_256_ctr_new, aes_256_ctr_describe},
    [CLAES_MAGMA_ECB] = {magma_ecb_new, magma_ecb_describe},
    [CLAES_MAGMA_CTR] = {magma_ctr_new, magma_ctr_describe},
    [CLAES_AES_128_GCM] = {aes_128_gcm_new, aes_128_gcm_describe},
    [CLAES_AES_192_GCM] = {aes_192_gcm_new, aes_192_gcm_describe},
    [CLAES_AES_256_GCM] = {aes_256_gcm_new, aes_256_gcm_describe},
    [CLAES_AES_128_XTS] = {aes_128_xts_new, aes_128_xts_describe},
    [CLAES_AES_256_XTS] = {aes_256_xts_new, aes_256_xts_describe},
};

void claes_list_ciphers(struct claes_cipher_list *list, const struct claes_settings *settings)
{
    bool counted = claes_usage_start();
    OSSL_ALGORITHM *next = list->algorithms;
    memset(list, 0, sizeof *list);
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        const struct claes_cipher *cipher = &claes_ciphers[i];
        if (claes_cipher_offer(settings, cipher) != CLAES_OFFERED)
            continue;
        const struct claes_context_type *type = type_of(cipher->id);
        const OSSL_DISPATCH functions[] = {
            {OSSL_FUNC_CIPHER_NEWCTX, (void (*)(void))stubs[i].new_context},
            {OSSL_FUNC_CIPHER_GET_PARAMS, (void (*)(void))stubs[i].describe},
            {OSSL_FUNC_CIPHER_UPDATE,
             (void (*)(void))(counted ? claes_counted_update : type->update)},
            {OSSL_FUNC_CIPHER_FINAL, (void (*)(void))(counted ? claes_counted_final : type->final)},
            {OSSL_FUNC_CIPHER_CIPHER,
             (void (*)(void))(counted ? claes_counted_cipher : type->cipher)},
            {OSSL_FUNC_CIPHER_FREECTX, (void (*)(void))claes_context_free},
            {OSSL_FUNC_CIPHER_DUPCTX, (void (*)(void))claes_context_copy},
            {OSSL_FUNC_CIPHER_ENCRYPT_INIT, (void (*)(void))claes_encrypt_init},
            {OSSL_FUNC_CIPHER_DECRYPT_INIT, (void (*)(void))claes_decrypt_init},
            {OSSL_FUNC_CIPHER_GET_CTX_PARAMS, (void (*)(void))type->get},
            {OSSL_FUNC_CIPHER_SET_CTX_PARAMS, (void (*)(void))type->set},
            {OSSL_FUNC_CIPHER_GETTABLE_PARAMS, (void (*)(void))claes_cipher_gettable},
            {OSSL_FUNC_CIPHER_GETTABLE_CTX_PARAMS, (void (*)(void))type->gettable},
            {OSSL_FUNC_CIPHER_SETTABLE_CTX_PARAMS, (void (*)(void))type->settable},
            {OSSL_FUNC_CIPHER_ENCRYPT_SKEY_INIT, (void (*)(void))claes_encrypt_skey_init},
            {OSSL_FUNC_CIPHER_DECRYPT_SKEY_INIT, (void (*)(void))claes_decrypt_skey_init},
        };
        _Static_assert(sizeof functions < sizeof list->functions[0], "the list ends with a zero");
        memcpy(list->functions[i], functions, sizeof functions);
        *next++ = (OSSL_ALGORITHM){cipher->names, CLAES_PROPERTIES, list->functions[i], NULL};
    }
}
