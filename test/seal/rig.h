/* What the tests of libclaes share. */
#ifndef CLAES_TEST_SEAL_RIG_H
#define CLAES_TEST_SEAL_RIG_H

#include "seal/seal.h"
#include "test/support/support.h"

#include <stdlib.h>

#define CHUNK ((size_t)16384)
#define SEALED_CHUNK (CHUNK + 16)
#define HEADER ((size_t)56)

/* Holds the error of each call that is checked with EXPECT. */
extern struct claes_seal_error rig_error;
#define EXPECT(call, status) rig_expect(__FILE__, __LINE__, call, CLAES_SEAL_##status)
#define SAYS(words) CHECK(strstr(rig_error.text, words) != NULL)
void rig_expect(const char *file, int line, enum claes_seal_status got,
                enum claes_seal_status want);

extern const struct claes_secret rig_key_128, rig_key_256;

/* Sets the variables for the route "host" or "device", and returns the bytes of its batches. */
size_t rig_route(const char *route);

struct claes_sealer *rig_sealer(void);

/* Checks that the route has done the sealer's work and that there was some, and frees the sealer.
 */
void rig_finish(struct claes_sealer *sealer);

/* Random text, sealed as the specification says by OpenSSL's default provider. */
struct sample {
    uint8_t *plain, *sealed;
    size_t plain_bytes, sealed_bytes;
};

struct sample rig_sample(const struct claes_secret *secret, size_t bytes);

/* Seals the sample anew, under this salt. */
void rig_reseal(struct sample *sample, const struct claes_secret *secret, const uint8_t salt[24]);

/* Writes a chunk of a file that has this salt, and its tag. */
void rig_seal_chunk(const struct claes_secret *secret, const uint8_t salt[24], uint64_t number,
                    const uint8_t *text, size_t bytes, uint8_t *out);

void rig_free(struct sample *sample);

/* A file with these contents, positioned at its start. */
int rig_file(const void *data, size_t bytes);

bool rig_all_are(const uint8_t *data, size_t bytes, uint8_t value);

/* Runs `body` on a thread whose cancellation is pending, and which must get to its end. */
void rig_survive_cancellation(void (*body)(void));

#endif
