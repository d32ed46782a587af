#include "provider/companion.h"

#include <dlfcn.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/provider.h>
#include <string.h>

static const void *library_of(void (*function)(void))
{
    void *address;
    Dl_info info;
    memcpy(&address, &function, sizeof address);
    return dladdr(address, &info) != 0 ? info.dli_fbase : NULL;
}

static int count_provider(OSSL_PROVIDER *provider, void *count)
{
    (void)provider;
    ++*(unsigned *)count;
    return 1;
}

/* The fetch in progress listed the providers before the default one came. A second fetch, of a name
 * that nobody has, puts the default's algorithms where the first will look for its result. */
static void fetch_again(OSSL_LIB_CTX *library, int operation)
{
    static const char nothing[] = "claes-no-such-algorithm";
    switch (operation) {
    case OSSL_OP_CIPHER:
        EVP_CIPHER_free(EVP_CIPHER_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_DIGEST:
        EVP_MD_free(EVP_MD_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_MAC:
        EVP_MAC_free(EVP_MAC_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_KDF:
        EVP_KDF_free(EVP_KDF_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_RAND:
        EVP_RAND_free(EVP_RAND_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_KEYMGMT:
        EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(library, nothing, NULL));
        break;
    default:
        break;
    }
}

void claes_bring_default(const struct claes_provider *provider, int operation)
{
    /* A program with a libcrypto of its own has library contexts that ours must not touch. */
    if (library_of((void (*)(void))provider->get_libctx) !=
        library_of((void (*)(void))OSSL_PROVIDER_do_all))
        return;

    OSSL_LIB_CTX *library = (OSSL_LIB_CTX *)provider->get_libctx(provider->handle);
    unsigned count = 0;
    if (!OSSL_PROVIDER_do_all(library, count_provider, &count) || count != 1)
        return;

    /* Never unloaded: claes's teardown may come while OpenSSL frees the list of providers. */
    ERR_set_mark();
    if (OSSL_PROVIDER_load(library, "default") != NULL)
        fetch_again(library, operation);
    ERR_pop_to_mark();
}
