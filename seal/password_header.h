/* The first bytes of a file that is sealed under a password; docs/sealed-format.md. */
#ifndef CLAES_SEAL_PASSWORD_HEADER_H
#define CLAES_SEAL_PASSWORD_HEADER_H

#include "seal/error.h"

enum { CLAES_PASSWORD_SALT_BYTES = 16, CLAES_PASSWORD_HEADER_BYTES = 32 };

#define CLAES_SCRYPT_MOST_MEMORY (UINT64_C(1) << 30) /* 128 N r bytes. */
#define CLAES_SCRYPT_MOST_WORK (UINT64_C(1) << 24)   /* N r p. */

struct claes_scrypt {
    uint64_t n, r, p;
    const uint8_t *salt; /* In the header. */
};

void claes_password_header_make(uint8_t header[CLAES_PASSWORD_HEADER_BYTES],
                                const uint8_t salt[CLAES_PASSWORD_SALT_BYTES]);

bool claes_has_password_header(const uint8_t *start, size_t bytes);

/* Takes the first `bytes` of a file, however few. What it accepts is within the limits. */
CLAES_CHECKED enum claes_seal_status claes_password_header_parse(const uint8_t *start, size_t bytes,
                                                                 struct claes_scrypt *scrypt,
                                                                 struct claes_seal_error *error);

#endif
