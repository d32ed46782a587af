/* Loading and unloading, and the provider's own parameters. */
#ifndef CLAES_PROVIDER_H
#define CLAES_PROVIDER_H

#include "provider/instance.h"

/* What OSSL_provider_init calls. Its provider context is a struct claes_provider. The settings come
 * from the provider's config section and the CLAES_* variables. */
OSSL_provider_init_fn claes_provider_init;

/* The same, but that `settings` are used instead unless they are NULL. */
int claes_provider_init_with(const struct claes_settings *settings, const OSSL_CORE_HANDLE *handle,
                             const OSSL_DISPATCH *in, const OSSL_DISPATCH **out, void **provctx);

/* Whether a section's `activate` key, which may be absent, loads its provider. Before OpenSSL 3.3
 * any value does. */
bool claes_activates(const char *value);

#endif
