/* For programs that link with the provider instead of loading claes.so. */
#ifndef CLAES_BUILTIN_H
#define CLAES_BUILTIN_H

#include "engine_core/engine.h"
#include "engine_core/settings.h"

#include <openssl/types.h>

/* Loads the provider into `library`, which must not have it yet, with exactly these settings: no
 * config file or CLAES_* variable is read. On failure it returns NULL, and the cause is on
 * OpenSSL's error stack. */
OSSL_PROVIDER *claes_provider_load(OSSL_LIB_CTX *library, const struct claes_settings *settings);

/* The engine of a provider that claes_provider_load returned. Valid until it is unloaded. */
struct claes_engine *claes_provider_engine(const OSSL_PROVIDER *provider);

#endif
