/* A provider whose one cipher does nothing. Its time is what EVP costs every provider. */
#include "tools/bench/harness.h"

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/params.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter) */

static void *new_context(void *provider)
{
    return provider;
}

static void free_context(void *context)
{
}

static int init(void *context, const uint8_t *key, size_t key_bytes, const uint8_t *iv,
                size_t iv_bytes, const OSSL_PARAM params[])
{
    return 1;
}

static int update(void *context, uint8_t *out, size_t *written, size_t room, const uint8_t *in,
                  size_t bytes)
{
    *written = bytes;
    return 1;
}

static int finish(void *context, uint8_t *out, size_t *written, size_t room)
{
    *written = 0;
    return 1;
}

static int ignore(void *context, OSSL_PARAM params[])
{
    return 1;
}

static int describe(OSSL_PARAM params[])
{
    return OSSL_PARAM_set_size_t(OSSL_PARAM_locate(params, OSSL_CIPHER_PARAM_BLOCK_SIZE), 1);
}

static const OSSL_ALGORITHM *query(void *provider, int operation, int *no_cache)
{
    static const OSSL_DISPATCH calls[] = {{OSSL_FUNC_CIPHER_NEWCTX, (void (*)(void))new_context},
                                          {OSSL_FUNC_CIPHER_FREECTX, (void (*)(void))free_context},
                                          {OSSL_FUNC_CIPHER_ENCRYPT_INIT, (void (*)(void))init},
                                          {OSSL_FUNC_CIPHER_DECRYPT_INIT, (void (*)(void))init},
                                          {OSSL_FUNC_CIPHER_UPDATE, (void (*)(void))update},
                                          {OSSL_FUNC_CIPHER_FINAL, (void (*)(void))finish},
                                          {OSSL_FUNC_CIPHER_GET_PARAMS, (void (*)(void))describe},
                                          {OSSL_FUNC_CIPHER_GET_CTX_PARAMS, (void (*)(void))ignore},
                                          {OSSL_FUNC_CIPHER_SET_CTX_PARAMS, (void (*)(void))ignore},
                                          {0, NULL}};
    static const OSSL_ALGORITHM ciphers[2] = {{BENCH_FLOOR, "provider=floor", calls, NULL}};

    *no_cache = 0;
    return operation == OSSL_OP_CIPHER ? ciphers : NULL;
}

int bench_floor_init(const OSSL_CORE_HANDLE *core, const OSSL_DISPATCH *in,
                     const OSSL_DISPATCH **out, void **provider)
{
    static const OSSL_DISPATCH calls[2] = {
        {OSSL_FUNC_PROVIDER_QUERY_OPERATION, (void (*)(void))query}};

    *out = calls;
    *provider = (void *)core;
    return 1;
}
/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
