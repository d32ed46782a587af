/* One loaded instance of the provider. */
#ifndef CLAES_INSTANCE_H
#define CLAES_INSTANCE_H

#include "engine_core/engine.h"
#include "engine_core/settings.h"

#include <openssl/core_dispatch.h>
#include <stdatomic.h>

#define CLAES_PROPERTIES "provider=claes"

struct claes_cipher_list {
    OSSL_ALGORITHM algorithms[CLAES_CIPHERS + 1];
    OSSL_DISPATCH functions[CLAES_CIPHERS][20];
};

/* Whether claes loads the default provider; see default_provider.h. */
enum claes_default_state {
    CLAES_DEFAULT_UNDECIDED,
    CLAES_DEFAULT_NOT_NEEDED,
    CLAES_DEFAULT_NEEDED,
    CLAES_DEFAULT_LOADED
};

struct claes_provider {
    struct claes_engine *engine;
    const OSSL_CORE_HANDLE *handle;
    OSSL_FUNC_core_new_error_fn *new_error;
    OSSL_FUNC_core_vset_error_fn *vset_error;
    OSSL_FUNC_core_get_libctx_fn *get_libctx;
    _Atomic enum claes_default_state default_state;
    /* A bit for each operation whose fetches already find the default provider's algorithms. */
    _Atomic uint64_t refetched_operations;
    _Atomic uint64_t reported_direct_bytes; /* How many of the engine's usage.c has counted. */
    struct claes_cipher_list ciphers;
};

#endif
