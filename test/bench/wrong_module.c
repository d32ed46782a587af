/* A module for --baseline whose AES-128-CTR goes wrong in the processes that `claes bench` starts,
 * which alone are named without a path. There, every update after the first BENCH_SOUND_UPDATES has
 * its last bit flipped. */
#include <errno.h>
#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/params.h>
#include <stdlib.h>
#include <string.h>

static OSSL_FUNC_cipher_newctx_fn new_context;
static OSSL_FUNC_cipher_freectx_fn free_context;
static OSSL_FUNC_cipher_encrypt_init_fn init;
static OSSL_FUNC_cipher_update_fn update;
static OSSL_FUNC_cipher_get_params_fn get_params;
static OSSL_FUNC_cipher_get_ctx_params_fn get_context_params;
static OSSL_FUNC_provider_query_operation_fn query;

static long sound_updates = -1; /* Negative for all. */

static void *new_context(void *provider)
{
    (void)provider;
    return EVP_CIPHER_CTX_new();
}

static void free_context(void *context)
{
    EVP_CIPHER_CTX_free(context);
}

static int init(void *context, const unsigned char *key, size_t key_bytes, const unsigned char *iv,
                size_t iv_bytes, const OSSL_PARAM params[])
{
    (void)key_bytes, (void)iv_bytes;
    return EVP_EncryptInit_ex2(context, EVP_aes_128_ctr(), key, iv, params);
}

static int update(void *context, unsigned char *out, size_t *written, size_t room,
                  const unsigned char *in, size_t bytes)
{
    int length;

    if (room < bytes || !EVP_EncryptUpdate(context, out, &length, in, (int)bytes))
        return 0;
    if (sound_updates == 0)
        out[bytes - 1] ^= 1;
    sound_updates -= sound_updates > 0;
    *written = bytes;
    return 1;
}

static int get_params(OSSL_PARAM params[])
{
    OSSL_PARAM *key = OSSL_PARAM_locate(params, OSSL_CIPHER_PARAM_KEYLEN);
    OSSL_PARAM *iv = OSSL_PARAM_locate(params, OSSL_CIPHER_PARAM_IVLEN);
    OSSL_PARAM *block = OSSL_PARAM_locate(params, OSSL_CIPHER_PARAM_BLOCK_SIZE);

    return (key == NULL || OSSL_PARAM_set_size_t(key, 16)) &&
           (iv == NULL || OSSL_PARAM_set_size_t(iv, 16)) &&
           (block == NULL || OSSL_PARAM_set_size_t(block, 1));
}

static int get_context_params(void *context, OSSL_PARAM params[])
{
    (void)context;
    return get_params(params);
}

static const OSSL_ALGORITHM *query(void *provider, int operation, int *no_cache)
{
    static const OSSL_DISPATCH functions[] = {
        {OSSL_FUNC_CIPHER_NEWCTX, (void (*)(void))new_context},
        {OSSL_FUNC_CIPHER_FREECTX, (void (*)(void))free_context},
        {OSSL_FUNC_CIPHER_ENCRYPT_INIT, (void (*)(void))init},
        {OSSL_FUNC_CIPHER_UPDATE, (void (*)(void))update},
        {OSSL_FUNC_CIPHER_FINAL, (void (*)(void))abort},
        {OSSL_FUNC_CIPHER_GET_PARAMS, (void (*)(void))get_params},
        {OSSL_FUNC_CIPHER_GET_CTX_PARAMS, (void (*)(void))get_context_params},
        {0, NULL}};
    static const OSSL_ALGORITHM ciphers[] = {{"AES-128-CTR", "provider=claes", functions, NULL},
                                             {NULL, NULL, NULL, NULL}};

    (void)provider;
    *no_cache = 0;
    return operation == OSSL_OP_CIPHER ? ciphers : NULL;
}

__attribute__((visibility("default"))) int OSSL_provider_init(const OSSL_CORE_HANDLE *handle,
                                                              const OSSL_DISPATCH *in,
                                                              const OSSL_DISPATCH **out,
                                                              void **provider)
{
    static const OSSL_DISPATCH functions[] = {
        {OSSL_FUNC_PROVIDER_QUERY_OPERATION, (void (*)(void))query}, {0, NULL}};
    const char *sound = getenv("BENCH_SOUND_UPDATES");

    (void)handle, (void)in;
    if (sound != NULL && strchr(program_invocation_name, '/') == NULL)
        sound_updates = strtol(sound, NULL, 10);
    *out = functions;
    *provider = NULL;
    return 1;
}
