/* The host's check of a batch that the device has sealed from its own memory. The proofs show that
 * the kernel ran, but not on what, nor that its output has arrived. So the host fetches a few bytes
 * of the plaintext by its own way and ciphers them too, and it hashes the first and last chunk. */
#ifndef CLAES_SAMPLES_H
#define CLAES_SAMPLES_H

#include "engine_core/series/batches.h"

enum { CLAES_SAMPLE_BYTES = 8 };

/* For the batch's start and its end. */
struct claes_samples {
    bool due[2], fetched;
    bool other_text; /* The outcome: the device has rightly sealed text that is not the source's. */
    uint8_t ciphertext[2][CLAES_SAMPLE_BYTES];
};

/* False if that was done already. A failure ends the series. */
bool claes_samples_fetch(struct claes_samples *samples, struct claes_batches *batches,
                         const struct claes_batch *batch);

/* For a batch that has arrived. It fetches them if need be. */
bool claes_samples_match(struct claes_samples *samples, struct claes_batches *batches,
                         const struct claes_batch *batch);

#endif
