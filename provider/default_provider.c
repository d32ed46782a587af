#include "provider/default_provider.h"

#include <dlfcn.h>
#include <openssl/decoder.h>
#include <openssl/encoder.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <openssl/store.h>
#include <string.h>
#include <unistd.h>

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

/* The fetch in progress listed the providers before the default one was loaded. A second fetch, of
 * an unknown name, adds the default's algorithms to the store in which the first looks last.
 * Only 3.0's functions are used, so that a module built for any 3.x loads into all of them. */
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
    case OSSL_OP_KEYEXCH:
        EVP_KEYEXCH_free(EVP_KEYEXCH_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_SIGNATURE:
        EVP_SIGNATURE_free(EVP_SIGNATURE_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_ASYM_CIPHER:
        EVP_ASYM_CIPHER_free(EVP_ASYM_CIPHER_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_KEM:
        EVP_KEM_free(EVP_KEM_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_ENCODER:
        OSSL_ENCODER_free(OSSL_ENCODER_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_DECODER:
        OSSL_DECODER_free(OSSL_DECODER_fetch(library, nothing, NULL));
        break;
    case OSSL_OP_STORE:
        OSSL_STORE_LOADER_free(OSSL_STORE_LOADER_fetch(library, nothing, NULL));
        break;
    default:
        break;
    }
}

/* If the program uses another copy of libcrypto, ours must not touch its library contexts. */
static bool uses_another_libcrypto(const struct claes_provider *provider)
{
    return library_of((void (*)(void))provider->get_libctx) !=
           library_of((void (*)(void))OSSL_PROVIDER_do_all);
}

bool claes_random_bytes(const struct claes_provider *provider, uint8_t *out, size_t bytes)
{
    if (uses_another_libcrypto(provider))
        return getentropy(out, bytes) == 0;
    return RAND_bytes_ex((OSSL_LIB_CTX *)provider->get_libctx(provider->handle), out, bytes, 0) > 0;
}

static enum claes_default_state decide_default(const struct claes_provider *provider,
                                               OSSL_LIB_CTX *library)
{
    if (uses_another_libcrypto(provider))
        return CLAES_DEFAULT_NOT_NEEDED;
    unsigned count = 0;
    return OSSL_PROVIDER_do_all(library, count_provider, &count) && count == 1
               ? CLAES_DEFAULT_NEEDED
               : CLAES_DEFAULT_NOT_NEEDED;
}

/* Takes no lock, since the caller may hold OpenSSL's. Threads that arrive together each load the
 * default provider and repeat the fetch. */
void claes_load_default_if_needed(struct claes_provider *provider, int operation)
{
    static _Thread_local bool nested;
    uint64_t bit = UINT64_C(1) << (operation & 63);
    if (nested || (provider->refetched_operations & bit) != 0)
        return;

    OSSL_LIB_CTX *library = (OSSL_LIB_CTX *)provider->get_libctx(provider->handle);
    enum claes_default_state undecided = CLAES_DEFAULT_UNDECIDED;
    if (provider->default_state == undecided)
        atomic_compare_exchange_strong(&provider->default_state, &undecided,
                                       decide_default(provider, library));
    if (provider->default_state == CLAES_DEFAULT_NOT_NEEDED)
        return;

    nested = true;
    ERR_set_mark();
    /* Never unloaded: claes's teardown may come while OpenSSL frees the list of providers. */
    if (provider->default_state == CLAES_DEFAULT_LOADED || OSSL_PROVIDER_load(library, "default")) {
        provider->default_state = CLAES_DEFAULT_LOADED;
        fetch_again(library, operation);
        provider->refetched_operations |= bit;
    }
    ERR_pop_to_mark();
    nested = false;
}
