/* One sealed file, on its way in or out: its input and key, and the work on its chunks. */
#ifndef CLAES_SEAL_FILE_H
#define CLAES_SEAL_FILE_H

#include "seal/header.h"
#include "seal/reader.h"
#include "seal/sealer.h"
#include "seal/writer.h"

#define CLAES_MOST_CHUNKS (UINT64_C(1) << 38)

/* Its owner sets the first two members, and calls claes_file_clear at the end. */
struct claes_file {
    struct claes_sealer *sealer;
    struct claes_reader reader;
    struct claes_chunk_key key;
    size_t header_bytes;
};

void claes_file_clear(struct claes_file *file);

/* Reads the header, and checks the secret. */
CLAES_CHECKED enum claes_seal_status claes_file_open(struct claes_file *file,
                                                     const struct claes_secret *secret,
                                                     struct claes_seal_error *error);

/* Runs a series whose sink is the writer, and explains its failure. `header_bytes` lie before the
 * source's chunks. */
CLAES_CHECKED enum claes_seal_status
claes_chunks_run(struct claes_sealer *sealer, struct claes_series *series, size_t header_bytes,
                 struct claes_writer *writer, struct claes_seal_error *error);

/* The same from the file, for a series of which the caller has given the keys and the spans.
 * Without a writer, the chunks are only authenticated. */
CLAES_CHECKED enum claes_seal_status claes_file_process(struct claes_file *file,
                                                        struct claes_series *series,
                                                        struct claes_writer *writer,
                                                        struct claes_seal_error *error);

/* The plaintext's size as the input's size has it. These two are not for streams. */
uint64_t claes_file_claimed_size(const struct claes_file *file);

/* Authenticates the last chunk, and so that size. */
CLAES_CHECKED enum claes_seal_status claes_file_check_end(struct claes_file *file,
                                                          struct claes_seal_error *error);

/* Gives CLAES_SEAL_RANGE unless the range lies within `size`. */
CLAES_CHECKED enum claes_seal_status claes_range_check(struct claes_seal_range range, uint64_t size,
                                                       struct claes_seal_error *error);

#endif
