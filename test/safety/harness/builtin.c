#include "test/safety/harness/builtin.h"

#include "provider/provider.h"

#include <stdlib.h>
#include <string.h>

void set_variable(const char *name, const char *value)
{
    const char *now = getenv(name);
    /* Left alone if it can be: a driver's threads may be reading the environment. */
    CHECK((now != NULL && strcmp(now, value) == 0) || setenv(name, value, 1) == 0);
}

bool try_load_builtin(struct test_claes *claes)
{
    set_variable("CLAES_DEVICE", test_device());
    claes->library = OSSL_LIB_CTX_new();
    CHECK(claes->library != NULL);
    CHECK(OSSL_PROVIDER_add_builtin(claes->library, "claes", claes_provider_init));
    claes->provider = OSSL_PROVIDER_load(claes->library, "claes");
    if (claes->provider == NULL) {
        OSSL_LIB_CTX_free(claes->library);
        return false;
    }
    /* Were it alone at the first fetch, claes would load the default provider for good. */
    OSSL_PROVIDER *company = OSSL_PROVIDER_load(claes->library, "null");
    EVP_CIPHER_free(test_fetch(claes, "AES-128-CTR"));
    CHECK(company != NULL && OSSL_PROVIDER_unload(company));
    return true;
}

struct claes_engine *engine_of(const struct test_claes *claes)
{
    const struct claes_provider *provider = OSSL_PROVIDER_get0_provider_ctx(claes->provider);
    return provider->engine;
}
