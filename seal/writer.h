/* Output to memory, to a descriptor or to a client's function. */
#ifndef CLAES_SEAL_WRITER_H
#define CLAES_SEAL_WRITER_H

#include "engine_core/series.h"
#include "seal/error.h"

#include <pthread.h>

/* Output that goes to `buffers`, as the spans say. */
struct claes_seal_output claes_output_to_memory(void *const buffers[]);

struct claes_writer {
    const struct claes_seal_output *out;
    uint64_t header_bytes; /* Added to each place. */

    /* For a file that several threads write. */
    bool positioned;
    uint64_t start;
    pthread_mutex_t lock;
    struct claes_seal_range *written; /* In no order. None touches another. */
    size_t written_count;
};

/* After a success, claes_writer_close must follow. */
CLAES_CHECKED enum claes_seal_status claes_writer_open(struct claes_writer *writer,
                                                       const struct claes_seal_output *out,
                                                       struct claes_seal_error *error);

CLAES_CHECKED enum claes_seal_status claes_writer_put_header(struct claes_writer *writer,
                                                             uint8_t *header, size_t bytes,
                                                             struct claes_seal_error *error);

struct claes_sink claes_writer_sink(struct claes_writer *writer);

/* Leaves a file as writes in order would have: with no gap, and positioned at its end. */
void claes_writer_close(struct claes_writer *writer, bool failed);

#endif
