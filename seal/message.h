/* One sealed file, on its way in or out: its input and key, and the work on its chunks. */
#ifndef CLAES_SEAL_MESSAGE_H
#define CLAES_SEAL_MESSAGE_H

#include "seal/header.h"
#include "seal/reader.h"
#include "seal/sealer.h"
#include "seal/writer.h"

#define CLAES_MOST_CHUNKS (UINT64_C(1) << 38)

/* Its owner sets the first two members, and calls claes_message_clear at the end. */
struct claes_message {
    struct claes_sealer *sealer;
    struct claes_reader reader;
    struct claes_chunk_key key;
    size_t header_bytes;
};

void claes_message_clear(struct claes_message *message);

/* Reads the header, and checks the secret. */
CLAES_CHECKED enum claes_seal_status claes_message_open(struct claes_message *message,
                                                        const struct claes_secret *secret,
                                                        struct claes_seal_error *error);

/* Runs a series of which the caller has given the keys, the spans and any device buffers.
 * Without a writer or buffers, the chunks are only authenticated. */
CLAES_CHECKED enum claes_seal_status claes_message_process(struct claes_message *message,
                                                           struct claes_series *series,
                                                           struct claes_writer *writer,
                                                           struct claes_seal_error *error);

/* The plaintext's size as the input's size has it. These two are not for streams. */
uint64_t claes_message_claimed_size(const struct claes_message *message);

/* Authenticates the last chunk, and so that size. */
CLAES_CHECKED enum claes_seal_status claes_message_check_end(struct claes_message *message,
                                                             struct claes_seal_error *error);

/* Gives CLAES_SEAL_RANGE unless the range lies within `size`. */
CLAES_CHECKED enum claes_seal_status claes_range_check(struct claes_seal_range range, uint64_t size,
                                                       struct claes_seal_error *error);

#endif
