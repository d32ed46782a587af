/* The provider that is linked into the command, loaded into a library context of its own. */
#ifndef CLAES_TOOLS_BUILTIN_H
#define CLAES_TOOLS_BUILTIN_H

#include "engine_core/engine.h"

#include <openssl/types.h>

/* A key of claes_setting_table, and a value that wins over every other source. */
struct claes_override {
    const char *key;
    const char *value; /* NULL overrides nothing. */
};

struct claes_builtin {
    OSSL_LIB_CTX *libctx; /* Holds both providers: name the one you mean in a cipher's fetch. */
    OSSL_PROVIDER *default_provider; /* For digests, KDFs, random bytes and comparisons. */
    OSSL_PROVIDER *provider;
    struct claes_engine *engine;
};

/* Each setting comes from `overrides`, else from its CLAES_* variable, else from claes's section in
 * the configuration that OpenSSL would read, else from its default. Every cipher is offered,
 * whatever `ciphers` says. On failure it has told the user
 * why and left `builtin` empty. */
CLAES_CHECKED bool claes_builtin_load(struct claes_builtin *builtin,
                                      const struct claes_override *overrides, size_t count);

/* Takes an empty one. Everything fetched from the context must have been freed. */
void claes_builtin_unload(struct claes_builtin *builtin);

#endif
