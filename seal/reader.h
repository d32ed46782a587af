/* Input from memory, a file, a stream or a client's function. Offsets count from the end of any
 * header. Calls that return an int give 0 or an errno value. */
#ifndef CLAES_SEAL_READER_H
#define CLAES_SEAL_READER_H

#include "seal/descriptor.h"
#include "seal/error.h"

struct claes_reader {
    struct claes_descriptor descriptor; /* Its `fd` is -1 for the other two. */
    struct claes_seal_input input;
    bool on_disk; /* Not in memory or on a network. */
    const uint8_t *memory;
    uint64_t start;   /* Where offset 0 lies in the file or memory. */
    uint64_t missing; /* The bytes at the front that the memory lacks, and that nobody reads. */
    uint64_t bytes;   /* CLAES_UNKNOWN_BYTES for a stream. */

    /* For a stream. */
    uint64_t position;
    bool ended;
    uint8_t *skipped; /* The last sealed chunk that was skipped. */
    bool ended_in_skip;
};

struct claes_reader claes_reader_of_memory(const void *memory, size_t bytes);

CLAES_CHECKED enum claes_seal_status claes_input_check(const struct claes_seal_input *in,
                                                       struct claes_seal_error *error);
struct claes_reader claes_reader_of_input(const struct claes_seal_input *in);

/* From the present position. With `doubt_size`, a file whose size may be made up, as in /proc and
 * /sys, is taken as a stream. */
CLAES_CHECKED int claes_reader_of_fd(struct claes_reader *reader, int fd, bool doubt_size);

/* Reads the first bytes, and makes offsets count from after them. */
CLAES_CHECKED int claes_reader_take(struct claes_reader *reader, void *header, size_t bytes,
                                    size_t *got);

struct claes_source claes_reader_source(struct claes_reader *reader);

/* If a stream has ended in what was skipped, gives a reader that has its size and last chunk. */
bool claes_reader_tail(const struct claes_reader *reader, struct claes_reader *tail);

/* Leaves a file's position after the input, as reading it in order would. */
void claes_reader_move_to_end(const struct claes_reader *reader);

void claes_reader_clear(struct claes_reader *reader);

#endif
