/* Counting for `claes run --report`. The functions below take the place of a cipher's own in its
 * dispatch table, so a process that is not counted never runs them. */
#ifndef CLAES_USAGE_H
#define CLAES_USAGE_H

#include <openssl/core_dispatch.h>
#include <stdbool.h>

/* Whether this process is counted. The first call maps the table that the environment names. */
bool claes_usage_start(void);

OSSL_FUNC_cipher_update_fn claes_counted_update;
OSSL_FUNC_cipher_final_fn claes_counted_final;
OSSL_FUNC_cipher_cipher_fn claes_counted_cipher;

#endif
