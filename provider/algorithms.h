/* The cipher table in the form that OpenSSL asks for. */
#ifndef CLAES_ALGORITHMS_H
#define CLAES_ALGORITHMS_H

#include "engine_core/engine.h"

#include <openssl/core.h>

#define CLAES_PROPERTIES "provider=claes"

struct claes_cipher_list {
    OSSL_ALGORITHM algorithms[CLAES_CIPHERS + 1];
    OSSL_DISPATCH functions[CLAES_CIPHERS][20];
};

/* Lists those that `settings` offer. */
void claes_list_ciphers(struct claes_cipher_list *list, const struct claes_settings *settings);

#endif
