/* The input, cut into batches of whole blocks. Only the last batch may end in a partial block, and
 * it is empty only if the input is: ECB needs the final block and the end of the input together.
 *
 * Calls that fail have told the user why. */
#ifndef CLAES_IO_INPUT_H
#define CLAES_IO_INPUT_H

#include "engine_core/base/status.h"
#include "engine_core/engine.h"

#include <stdatomic.h>
#include <sys/stat.h>

_Static_assert(sizeof(off_t) == sizeof(uint64_t), "build with _FILE_OFFSET_BITS=64");

enum { IO_FILTER_BYTES = 64 << 10 };

/* Turns what is read into the input's bytes. */
struct io_filter {
    /* Makes `ready` and `ready_bytes` from `bytes` of `raw`. At the end `bytes` is 0. */
    bool (*convert)(struct io_filter *filter, size_t bytes, const char *name);
    uint8_t raw[IO_FILTER_BYTES], ready[IO_FILTER_BYTES];
    size_t ready_bytes, taken;
    bool ended;
};

struct io_input {
    int fd;
    const char *name;
    struct stat status;            /* As it was when opened. */
    bool seekable;                 /* A file or a disk. */
    uint8_t held[CLAES_MAX_BLOCK]; /* Read, but kept for the next batch. */
    size_t held_bytes;
    struct io_filter *filter; /* Or NULL. */
    uint64_t bytes_read;      /* From the descriptor, or claimed to be. */
};

struct io_batch {
    uint8_t *data;
    size_t bytes;
    off_t unread_at; /* Where io_input_fetch will find the bytes, or -1 if they are in `data`. */
    bool last;
};

/* A file that got the number of a closed standard stream would receive that stream's text. These
 * stand-ins are open the wrong way, so using one still fails. */
void io_reserve_standard_streams(void);

/* NULL and "-" stand for standard input or output. */
bool io_is_named(const char *path);

CLAES_CHECKED bool io_input_open(struct io_input *input, const char *path);
void io_input_close(struct io_input *input);

/* Whether `path` names the input. */
bool io_input_is_at(const struct io_input *input, const char *path);

/* Before anything is read. From then on the input is a stream. `filter` stays the caller's. */
void io_input_set_filter(struct io_input *input, struct io_filter *filter);

/* Copies the first bytes, at most CLAES_MAX_BLOCK, and leaves them to be read. `got` is less only
 * at the end. */
CLAES_CHECKED bool io_input_peek(struct io_input *input, uint8_t *start, size_t bytes, size_t *got);

/* Takes `bytes` off the front, before the first batch. `got` is less only at the end. */
CLAES_CHECKED bool io_input_read_header(struct io_input *input, uint8_t *header, size_t bytes,
                                        size_t *got);

/* How many bytes lie ahead, or 0 if that is not known. */
uint64_t io_input_remaining(const struct io_input *input);

/* Takes the next batch, of at most `room` bytes (whole blocks, two or more), for `batch->data`. One
 * thread at a time. A slow stream yields what it has after a moment, so that it flows. A wait for
 * data ends, in silent failure, once `stop` is set. */
CLAES_CHECKED bool io_input_claim(struct io_input *input, struct io_batch *batch, size_t room,
                                  const atomic_bool *stop);

/* Reads what a claim left unread. Any number of threads may do this at once. Says nothing if
 * another failure has set `stop`, and sets it on failure. */
CLAES_CHECKED bool io_input_fetch(const struct io_input *input, const struct io_batch *batch,
                                  atomic_bool *stop);

#endif
