/* A sealing, as the library's own files see it. */
#ifndef CLAES_SEAL_SEALING_STATE_H
#define CLAES_SEAL_SEALING_STATE_H

#include "seal/header.h"
#include "seal/writer.h"

struct claes_sealing {
    struct claes_sealer *sealer;
    struct claes_writer writer;
    struct claes_seal_progress progress;
    struct claes_chunk_key key;
    uint8_t header[CLAES_LONGEST_HEADER];
    size_t header_bytes;
    uint64_t text_bytes; /* That are sealed. */
    enum { CLAES_SEALING_OPEN, CLAES_SEALING_ENDED, CLAES_SEALING_OVER } state;

    /* Optional: what else finishing takes, and what else there is to free. */
    enum claes_seal_status (*finish)(struct claes_sealing *sealing, struct claes_seal_error *error);
    void (*release)(struct claes_sealing *sealing);
    void *owner;

    size_t held_bytes; /* Written, but short of a chunk. */
    uint8_t held[CLAES_CHUNK_BYTES];
};

/* Makes the header, and writes nothing. The caller opens the writer. */
CLAES_CHECKED enum claes_seal_status claes_sealing_new(struct claes_sealer *sealer,
                                                       const struct claes_secret *secret,
                                                       struct claes_sealing **sealing,
                                                       struct claes_seal_error *error);

#endif
