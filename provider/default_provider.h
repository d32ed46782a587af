/* Loading any provider by hand stops OpenSSL from loading the default one. With claes alone, as in
 * `openssl enc -provider claes`, a program would have no KDF, digest or random generator. So where
 * no config file chose the providers, and claes is the only one at the first query, it loads the
 * default provider after itself. */
#ifndef CLAES_DEFAULT_PROVIDER_H
#define CLAES_DEFAULT_PROVIDER_H

#include "provider/instance.h"

/* `operation` is the one being queried, whose fetch in progress must find the default provider's
 * algorithms too. */
void claes_load_default_if_needed(struct claes_provider *provider, int operation);

/* Up to 256 random bytes from the provider's library context. Where that belongs to another copy of
 * libcrypto than the one that claes calls, they come from the system. */
bool claes_random_bytes(const struct claes_provider *provider, uint8_t *out, size_t bytes);

#endif
