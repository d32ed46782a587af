#include "provider/key_objects.h"

#include "provider/context.h"

#include <openssl/crypto.h>
#include <openssl/params.h>

struct key_object {
    size_t bytes;
    uint8_t raw[CLAES_MAX_KEY];
};

static OSSL_FUNC_skeymgmt_import_fn key_import;
static OSSL_FUNC_skeymgmt_export_fn key_export;
static OSSL_FUNC_skeymgmt_free_fn key_free;
static OSSL_FUNC_skeymgmt_imp_settable_params_fn key_importable;

static bool some_cipher_takes(size_t key_bytes)
{
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        if (claes_cipher_key_bytes(&claes_ciphers[i]) == key_bytes)
            return true;
    }
    return false;
}

static void *key_import(void *provctx, int selection, const OSSL_PARAM params[])
{
    const OSSL_PARAM *raw = OSSL_PARAM_locate_const(params, OSSL_SKEY_PARAM_RAW_BYTES);
    if ((selection & OSSL_SKEYMGMT_SELECT_SECRET_KEY) == 0 || raw == NULL ||
        !some_cipher_takes(raw->data_size)) {
        claes_raise(provctx, CLAES_R_KEY_LENGTH, NULL);
        return NULL;
    }
    struct key_object *key = OPENSSL_zalloc(sizeof *key);
    if (key == NULL) {
        claes_raise(provctx, CLAES_R_OUT_OF_MEMORY, NULL);
        return NULL;
    }
    void *destination = key->raw;
    if (!OSSL_PARAM_get_octet_string(raw, &destination, sizeof key->raw, &key->bytes)) {
        key_free(key);
        claes_raise(provctx, CLAES_R_BAD_PARAMETER, raw->key);
        return NULL;
    }
    return key;
}

static int key_export(void *keydata, int selection, OSSL_CALLBACK *param_cb, void *cbarg)
{
    struct key_object *key = keydata;
    OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_SKEY_PARAM_RAW_BYTES, key->raw, key->bytes),
                           OSSL_PARAM_END};
    return (selection & OSSL_SKEYMGMT_SELECT_SECRET_KEY) != 0 && param_cb(params, cbarg);
}

static void key_free(void *keydata)
{
    OPENSSL_clear_free(keydata, sizeof(struct key_object));
}

static const OSSL_PARAM *key_importable(void *provctx)
{
    static const OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_SKEY_PARAM_RAW_BYTES, NULL, 0),
                                        OSSL_PARAM_END};
    (void)provctx;
    return params;
}

static const OSSL_DISPATCH key_functions[] = {
    {OSSL_FUNC_SKEYMGMT_IMPORT, (void (*)(void))key_import},
    {OSSL_FUNC_SKEYMGMT_EXPORT, (void (*)(void))key_export},
    {OSSL_FUNC_SKEYMGMT_FREE, (void (*)(void))key_free},
    {OSSL_FUNC_SKEYMGMT_IMP_SETTABLE_PARAMS, (void (*)(void))key_importable},
    {0, NULL},
};

const OSSL_ALGORITHM claes_key_types[] = {
    {"AES:2.16.840.1.101.3.4.1", CLAES_PROPERTIES, key_functions, NULL},
    {"MAGMA", CLAES_PROPERTIES, key_functions, NULL},
    {NULL, NULL, NULL, NULL},
};

static const uint8_t *raw_of(const struct key_object *key)
{
    return key != NULL ? key->raw : NULL;
}

static size_t bytes_of(const struct key_object *key)
{
    return key != NULL ? key->bytes : 0;
}

int claes_encrypt_skey_init(void *cctx, void *skeydata, const unsigned char *iv, size_t ivlen,
                            const OSSL_PARAM params[])
{
    return claes_encrypt_init(cctx, raw_of(skeydata), bytes_of(skeydata), iv, ivlen, params);
}

int claes_decrypt_skey_init(void *cctx, void *skeydata, const unsigned char *iv, size_t ivlen,
                            const OSSL_PARAM params[])
{
    return claes_decrypt_init(cctx, raw_of(skeydata), bytes_of(skeydata), iv, ivlen, params);
}
