#include "provider/builtin.h"

#include "provider/provider.h"

#include <openssl/provider.h>

/* OpenSSL 3.0 passes no argument of the caller's to a provider's init function. It does call that
 * function within OSSL_PROVIDER_load, on the same thread. */
static _Thread_local const struct claes_settings *settings_to_load;

static int init(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in, const OSSL_DISPATCH **out,
                void **provctx)
{
    return claes_provider_init_with(settings_to_load, handle, in, out, provctx);
}

OSSL_PROVIDER *claes_provider_load(OSSL_LIB_CTX *library, const struct claes_settings *settings)
{
    if (!OSSL_PROVIDER_add_builtin(library, "claes", init))
        return NULL;
    settings_to_load = settings;
    OSSL_PROVIDER *provider = OSSL_PROVIDER_load(library, "claes");
    settings_to_load = NULL;
    return provider;
}

struct claes_engine *claes_provider_engine(const OSSL_PROVIDER *provider)
{
    const struct claes_provider *state = OSSL_PROVIDER_get0_provider_ctx(provider);
    return state->engine;
}
