/* All that precedes a file's chunks, and the chunks' key that follows from it and the secret. */
#ifndef CLAES_SEAL_HEADER_H
#define CLAES_SEAL_HEADER_H

#include "engine_core/series.h"
#include "seal/password_header.h"

enum {
    CLAES_SALT_BYTES = 24,
    CLAES_COMMITMENT_BYTES = 32,
    CLAES_LONGEST_HEADER = CLAES_PASSWORD_HEADER_BYTES + CLAES_SALT_BYTES + CLAES_COMMITMENT_BYTES,
};

size_t claes_header_bytes(const struct claes_secret *secret);

/* Also refuses under a FIPS policy. The other two calls need a secret that has passed. */
CLAES_CHECKED enum claes_seal_status claes_secret_check(const struct claes_secret *secret,
                                                        struct claes_seal_error *error);

CLAES_CHECKED enum claes_seal_status claes_header_make(const struct claes_secret *secret,
                                                       uint8_t *header, struct claes_chunk_key *key,
                                                       struct claes_seal_error *error);

/* `bytes` falls short of claes_header_bytes only if the file does. */
CLAES_CHECKED enum claes_seal_status claes_header_open(const struct claes_secret *secret,
                                                       const uint8_t *header, size_t bytes,
                                                       struct claes_chunk_key *key,
                                                       struct claes_seal_error *error);

#endif
