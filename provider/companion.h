/* Loading any provider by hand stops OpenSSL from loading the default one. With claes alone, as in
 * `openssl enc -provider claes`, a program would have no KDF, digest or random generator. So where
 * no config file chose the providers, and claes is the only one at the first query, it loads the
 * default provider after itself. */
#ifndef CLAES_COMPANION_H
#define CLAES_COMPANION_H

#include "provider/provider.h"

/* `operation` is the one being queried, whose fetch must already find the default's algorithms. */
void claes_bring_default(struct claes_provider *provider, int operation);

#endif
