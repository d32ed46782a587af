/* claes.h: memory that a GPU can reach at the full speed of its bus.
 *
 *     EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, "AES-256-CTR", NULL);
 *     unsigned char *data = claes_alloc(EVP_CIPHER_get0_provider(cipher), size);
 *     ... ordinary EVP calls on data ...
 *     claes_free(data);
 *
 * Large updates whose input and output both lie in such memory go to the device by DMA, with no
 * copy. A program that uses this header links with libcrypto only.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef CLAES_H
#define CLAES_H

#include <openssl/crypto.h>
#include <openssl/params.h>
#include <openssl/provider.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The provider parameter (an octet pointer) that gives version 1 of the function table. */
#define CLAES_PARAM_MEMORY_V1 "memory-functions-v1"

/* The table and its functions stay valid after the provider is unloaded. */
struct claes_memory_v1 {
    void *(*allocate)(size_t bytes);
    void (*release)(void *base);
};

/* Private: it lies just below the memory that claes_alloc returns. */
struct claes_allocation {
    void (*release)(void *base);
    void *base;
    size_t bytes;
};

#define CLAES_ALIGNMENT ((size_t)4096)

/* Returns `bytes` zeroed bytes aligned to CLAES_ALIGNMENT, or NULL where memory is short. They stay
 * valid until claes_free, also in a forked child (which gets its own copy) and after the provider
 * is unloaded. Where `provider` is NULL or is not claes, or no device runs, the memory is ordinary.
 */
static inline void *claes_alloc(const OSSL_PROVIDER *provider, size_t bytes)
{
    void *table = NULL;
    OSSL_PARAM query[] = {OSSL_PARAM_octet_ptr(CLAES_PARAM_MEMORY_V1, &table, 0), OSSL_PARAM_END};
    struct claes_allocation note = {NULL, NULL, 0};
    unsigned char *memory;

    if (bytes > SIZE_MAX / 2)
        return NULL;
    note.bytes = bytes + 2 * CLAES_ALIGNMENT;
    if (provider != NULL && OSSL_PROVIDER_get_params(provider, query) && table != NULL) {
        const struct claes_memory_v1 *functions = (const struct claes_memory_v1 *)table;
        note.release = functions->release;
        note.base = functions->allocate(note.bytes);
    } else {
        note.base = OPENSSL_zalloc(note.bytes);
    }
    if (note.base == NULL)
        return NULL;

    memory = (unsigned char *)note.base + sizeof note;
    memory += (0 - (uintptr_t)memory) % CLAES_ALIGNMENT;
    ((struct claes_allocation *)(void *)memory)[-1] = note;
    return memory;
}

/* Wipes and frees what claes_alloc returned. Takes NULL. No call may still be using the memory. */
static inline void claes_free(void *memory)
{
    struct claes_allocation note;

    if (memory == NULL)
        return;
    note = ((struct claes_allocation *)memory)[-1];
    if (note.release != NULL)
        note.release(note.base);
    else
        OPENSSL_clear_free(note.base, note.bytes);
}

#ifdef __cplusplus
}
#endif

#endif
