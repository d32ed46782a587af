/* The one symbol that claes.so exports. */
#include "provider/provider.h"

__attribute__((visibility("default"))) int OSSL_provider_init(const OSSL_CORE_HANDLE *handle,
                                                              const OSSL_DISPATCH *in,
                                                              const OSSL_DISPATCH **out,
                                                              void **provctx)
{
    return claes_provider_init(handle, in, out, provctx);
}
