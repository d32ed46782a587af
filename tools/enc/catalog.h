/* The ciphers and digests on offer, found by name as `openssl enc` finds them: in the built-in
 * claes, the default provider, and the providers that the user names. Where the configuration
 * asks for FIPS, its providers and properties take the place of the first two.
 *
 * Calls that fail have told the user why. */
#ifndef CLAES_ENC_CATALOG_H
#define CLAES_ENC_CATALOG_H

#include "tools/common/builtin.h"
#include "tools/enc/options.h"

struct enc_catalog {
    struct claes_builtin claes; /* Empty for key wrap, and under FIPS. */
    OSSL_LIB_CTX *configured;   /* Under FIPS only. */
    const char *fips;           /* How the configuration asks for it, or NULL. */
    OSSL_LIB_CTX *former_default;
    const char *properties;                           /* Of a cipher's fetch. */
    OSSL_PROVIDER *providers[ENC_MOST_PROVIDERS + 2]; /* Also default, and legacy. */
    size_t provider_count;
};

/* Its library context is this thread's default until it is closed. Close it after a failure too. */
CLAES_CHECKED bool enc_catalog_open(struct enc_catalog *catalog, const struct enc_options *options);
void enc_catalog_close(struct enc_catalog *catalog);

/* How many may work on one file. */
unsigned enc_catalog_cores(const struct enc_catalog *catalog);

/* These return what the caller must free, or NULL. A cipher is claes's where claes has it. */
EVP_CIPHER *enc_catalog_cipher(struct enc_catalog *catalog, const char *name);
EVP_MD *enc_catalog_digest(struct enc_catalog *catalog, const char *name);

/* Prints every name that enc_catalog_cipher takes, but for OIDs. */
CLAES_CHECKED bool enc_catalog_list(struct enc_catalog *catalog);

#endif
