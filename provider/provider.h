/* One loaded instance of the provider. */
#ifndef CLAES_PROVIDER_H
#define CLAES_PROVIDER_H

#include "engine_core/engine.h"
#include "provider/algorithms.h"

#include <openssl/core_dispatch.h>
#include <stdatomic.h>

/* Whether claes brings the default provider with it; see companion.h. */
enum claes_company { CLAES_UNDECIDED, CLAES_ACCOMPANIED, CLAES_ALONE, CLAES_BROUGHT_DEFAULT };

struct claes_provider {
    struct claes_engine *engine;
    const OSSL_CORE_HANDLE *handle;
    OSSL_FUNC_core_new_error_fn *new_error;
    OSSL_FUNC_core_vset_error_fn *vset_error;
    OSSL_FUNC_core_get_libctx_fn *get_libctx;
    _Atomic enum claes_company company;
    _Atomic uint64_t refetched; /* While alone: a bit for each operation that needs no more help. */
    struct claes_cipher_list ciphers;
};

/* What OSSL_provider_init calls. The command and the tests register it with
 * OSSL_PROVIDER_add_builtin; OSSL_PROVIDER_get0_provider_ctx then gives the struct above. */
OSSL_provider_init_fn claes_provider_init;

#endif
