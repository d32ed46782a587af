/* The input, cut into chunks of whole blocks. Only the last chunk may end in a partial block, and
 * it is empty only if the input is: ECB needs the final block and the end of the input together.
 *
 * Calls that fail have told the user why. */
#ifndef CLAES_ENC_INPUT_H
#define CLAES_ENC_INPUT_H

#include "engine_core/base/status.h"
#include "engine_core/engine.h"

#include <stdatomic.h>
#include <sys/stat.h>

_Static_assert(sizeof(off_t) == sizeof(uint64_t), "build with _FILE_OFFSET_BITS=64");

enum { ENC_FILTER_BYTES = 64 << 10 };

/* Turns what is read into the input's bytes. */
struct enc_filter {
    /* Makes `ready` and `ready_bytes` from `bytes` of `raw`. At the end `bytes` is 0. */
    bool (*convert)(struct enc_filter *filter, size_t bytes, const char *name);
    uint8_t raw[ENC_FILTER_BYTES], ready[ENC_FILTER_BYTES];
    size_t ready_bytes, taken;
    bool ended;
};

struct enc_input {
    int fd;
    const char *name;
    struct stat status;            /* As it was when opened. */
    bool seekable;                 /* A file or a disk. */
    uint8_t held[CLAES_MAX_BLOCK]; /* Read, but kept for the next chunk. */
    size_t held_bytes;
    struct enc_filter *filter; /* Or NULL. */
    uint64_t bytes_read;       /* From the descriptor, or claimed to be. */
};

struct enc_chunk {
    uint8_t *data;
    size_t bytes;
    off_t unread_at; /* Where enc_input_fetch will find the bytes, or -1 if they are in `data`. */
    bool last;
};

/* NULL and "-" are standard input. */
CLAES_CHECKED bool enc_input_open(struct enc_input *input, const char *path);
void enc_input_close(struct enc_input *input);

/* Before anything is read. From then on the input is a stream. `filter` stays the caller's. */
void enc_input_set_filter(struct enc_input *input, struct enc_filter *filter);

/* Copies the first bytes, at most CLAES_MAX_BLOCK, and leaves them to be read. `got` is less only
 * at the end. */
CLAES_CHECKED bool enc_input_peek(struct enc_input *input, uint8_t *start, size_t bytes,
                                  size_t *got);

/* Takes `bytes` off the front, before the first chunk. `got` is less only at the end. */
CLAES_CHECKED bool enc_input_read_header(struct enc_input *input, uint8_t *header, size_t bytes,
                                         size_t *got);

/* How many bytes lie ahead, or 0 if that is not known. */
uint64_t enc_input_remaining(const struct enc_input *input);

/* Takes the next chunk, of at most `room` bytes (whole blocks, two or more), for `chunk->data`. One
 * thread at a time. A slow stream yields what it has after a moment, so that it flows. A wait for
 * data ends, in silent failure, once `stop` is set. */
CLAES_CHECKED bool enc_input_claim(struct enc_input *input, struct enc_chunk *chunk, size_t room,
                                   const atomic_bool *stop);

/* Reads what a claim left unread. Any number of threads may do this at once. Says nothing if
 * another failure has set `stop`, and sets it on failure. */
CLAES_CHECKED bool enc_input_fetch(const struct enc_input *input, const struct enc_chunk *chunk,
                                   atomic_bool *stop);

#endif
