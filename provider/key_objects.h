/* EVP_SKEY, from OpenSSL 3.5. A cipher takes only key objects of its own provider, so claes has key
 * types too. GENERIC-SECRET is not among them: it would take the keys of MACs and KDFs away from
 * the provider that has those. */
#ifndef CLAES_KEY_OBJECTS_H
#define CLAES_KEY_OBJECTS_H

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>

/* A module built with older headers also runs under 3.5 and later, so it needs this part of their
 * ABI. Older libraries never ask for the operation, and pass over the functions. */
#ifndef OSSL_OP_SKEYMGMT
#define OSSL_OP_SKEYMGMT 15
#define OSSL_FUNC_CIPHER_ENCRYPT_SKEY_INIT 19
#define OSSL_FUNC_CIPHER_DECRYPT_SKEY_INIT 20
#define OSSL_FUNC_SKEYMGMT_FREE 1
#define OSSL_FUNC_SKEYMGMT_IMPORT 2
#define OSSL_FUNC_SKEYMGMT_EXPORT 3
#define OSSL_FUNC_SKEYMGMT_IMP_SETTABLE_PARAMS 6
#define OSSL_SKEYMGMT_SELECT_SECRET_KEY 0x02
#define OSSL_SKEY_PARAM_RAW_BYTES "raw-bytes"
typedef int OSSL_FUNC_cipher_encrypt_skey_init_fn(void *cctx, void *skeydata,
                                                  const unsigned char *iv, size_t ivlen,
                                                  const OSSL_PARAM params[]);
typedef OSSL_FUNC_cipher_encrypt_skey_init_fn OSSL_FUNC_cipher_decrypt_skey_init_fn;
typedef void OSSL_FUNC_skeymgmt_free_fn(void *keydata);
typedef void *OSSL_FUNC_skeymgmt_import_fn(void *provctx, int selection, const OSSL_PARAM params[]);
typedef int OSSL_FUNC_skeymgmt_export_fn(void *keydata, int selection, OSSL_CALLBACK *param_cb,
                                         void *cbarg);
typedef const OSSL_PARAM *OSSL_FUNC_skeymgmt_imp_settable_params_fn(void *provctx);
#endif

extern const OSSL_ALGORITHM claes_key_types[];
OSSL_FUNC_cipher_encrypt_skey_init_fn claes_encrypt_skey_init;
OSSL_FUNC_cipher_decrypt_skey_init_fn claes_decrypt_skey_init;

#endif
