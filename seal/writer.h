/* Output to memory, to a descriptor or to a client's function. */
#ifndef CLAES_SEAL_WRITER_H
#define CLAES_SEAL_WRITER_H

#include "seal/target.h"

/* Output that goes to `buffers`, as the spans say. */
struct claes_seal_output claes_output_to_memory(void *const buffers[]);

/* It points into itself, and so stays where it is. */
struct claes_writer {
    struct claes_seal_output out;
    struct claes_target *target;        /* Or NULL. */
    const char *name;                   /* For messages, where there is no target. */
    struct claes_descriptor descriptor; /* Unless `out.write` is set. */
    struct claes_pulse pulse;
    uint64_t header_bytes; /* Added to each place. */
};

CLAES_CHECKED enum claes_seal_status claes_output_check(const struct claes_seal_output *out,
                                                        struct claes_seal_error *error);

/* claes_writer_close must follow a success of any of these. The second is for an output that has
 * passed and names no descriptor. Each `progress` may be NULL. */
CLAES_CHECKED enum claes_seal_status claes_writer_open(struct claes_writer *writer,
                                                       const struct claes_seal_output *out,
                                                       struct claes_seal_error *error);
void claes_writer_open_function(struct claes_writer *writer, const struct claes_seal_output *out,
                                const struct claes_seal_progress *progress);
void claes_writer_open_file(struct claes_writer *writer, int fd, const char *name,
                            const struct claes_seal_progress *progress);
void claes_writer_open_nowhere(struct claes_writer *writer,
                               const struct claes_seal_progress *progress);
void claes_writer_open_target(struct claes_writer *writer, struct claes_target *target,
                              const struct claes_seal_progress *progress);

CLAES_CHECKED enum claes_seal_status claes_writer_put_header(struct claes_writer *writer,
                                                             uint8_t *header, size_t bytes,
                                                             struct claes_seal_error *error);

/* Gives the series its sink and pulse, and the output's room if it has one. */
void claes_writer_serve(struct claes_writer *writer, struct claes_series *series);

/* Explains the errno value that the sink has returned. */
CLAES_CHECKED enum claes_seal_status claes_writer_failed(struct claes_writer *writer, int failure,
                                                         struct claes_seal_error *error);

void claes_writer_close(struct claes_writer *writer);

#endif
