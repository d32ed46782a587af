/* EVP_SKEY, from OpenSSL 3.5. A cipher takes only key objects of its own provider, so claes has key
 * types too. GENERIC-SECRET is not among them: it would take the keys of MACs and KDFs away from
 * the provider that has those. */
#ifndef CLAES_KEY_OBJECTS_H
#define CLAES_KEY_OBJECTS_H

#include <openssl/core_dispatch.h>

#ifdef OSSL_OP_SKEYMGMT
extern const OSSL_ALGORITHM claes_key_types[];
OSSL_FUNC_cipher_encrypt_skey_init_fn claes_encrypt_skey_init;
OSSL_FUNC_cipher_decrypt_skey_init_fn claes_decrypt_skey_init;
#endif

#endif
