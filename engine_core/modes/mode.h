/* A request is a run of whole blocks under one key. Its mode cuts it into pieces, which can be done
 * in any order and by any lane. Nothing outside this folder asks which mode it has. */
#ifndef CLAES_MODE_H
#define CLAES_MODE_H

#include "engine_core/modes/algorithm.h"

struct claes_request {
    const struct claes_algorithm *algorithm;
    const struct claes_routine *routine;
    const struct claes_mode *mode;
    const struct claes_key *key;
    const struct claes_hash_key *hash_key; /* For GCM. */
    struct claes_counter counter;          /* Of the first block. It does not wrap in the run. */
    const uint8_t *in;
    uint8_t *out;
    size_t bytes;
    uint8_t result[CLAES_MAX_BLOCK]; /* What the mode has folded from the finished pieces. */

    /* For chunks.h. */
    uint64_t first_chunk;
    size_t padding; /* Bytes at the end that only fill the last block. */
    uint8_t *tags;  /* Gets one for each chunk, unless it is NULL. */
};

struct claes_piece {
    const struct claes_request *request;
    size_t offset, bytes;
    const uint8_t *in; /* NULL asks a keystream_only mode for bare keystream. */
    uint8_t *out;
    struct claes_counter counter;
    uint8_t result[CLAES_MAX_BLOCK];
};

/* `count` blocks of a piece: at the offset `first`, and then `stride` bytes apart. */
struct claes_spots {
    size_t first, stride, count;
};

/* What a kernel gets beyond its round keys. They are as secret as those. */
struct claes_constants {
    uint8_t blocks[34][CLAES_MAX_BLOCK];
};

/* How a launch divides a piece: its teams take `share` blocks each, in order. */
struct claes_teams {
    size_t count, share;
    size_t plaintext_place; /* For chunks: where in its buffer that begins. */
    size_t sums_bytes;      /* What they leave for `join`. */
    uint64_t challenge[2];  /* New for each launch. */
};

/* A kernel whose pieces have a result leaves this much for each team, and has this many at most. */
enum { CLAES_SUM_BYTES = 2 * CLAES_MAX_BLOCK, CLAES_MOST_SUMS = 2048 };

/* One for each mode and direction. */
struct claes_mode {
    size_t place;       /* In its algorithms' lists of modes. */
    const char *name;   /* For messages. */
    const char *kernel; /* Its function in the algorithm's program. */
    enum claes_op op;   /* The host routine's function, which small updates call directly. */
    bool inverse_key;   /* It takes the round keys for decryption. */
    /* Output is input XOR a keystream that follows a counter. So staging need not upload the data,
     * and keystream can be made ahead. */
    bool keystream_only;
    size_t chunk_bytes; /* If not 0, pieces begin at multiples of this, and each has a tag. */

    /* Sets the counter for the piece's offset. NULL where the mode has none. */
    void (*seek)(struct claes_piece *piece);
    /* `uncached` is as for claes_routine.run_uncached. */
    void (*on_host)(struct claes_piece *piece, bool uncached);
    /* The right output for a few of the piece's blocks, side by side in `out`. */
    void (*spot_check)(const struct claes_piece *piece, struct claes_spots spots, uint8_t *out);
    /* Adds a finished piece's result to the request's: once for each piece, one at a time, in any
     * order. NULL where pieces have no result. */
    void (*fold)(struct claes_request *request, const struct claes_piece *piece);
    /* Makes the constants for a launch. NULL where the kernel has none. */
    void (*prepare)(const struct claes_piece *piece, const struct claes_teams *teams,
                    struct claes_constants *constants);
    /* Makes the piece's result from its teams' sums, as `on_host` would have. False if one of them
     * is not what this launch made. NULL where pieces have no result. */
    bool (*join)(struct claes_piece *piece, const struct claes_teams *teams, const uint8_t *sums);
    /* Whether the routine gives the known answer in each block of `sample`, which is in place.
     * NULL where another mode tests the same functions. */
    bool (*gives_known_answer)(const struct claes_request *sample, bool uncached);
};

struct claes_sample_keys {
    struct claes_key cipher;
    struct claes_hash_key hash;
};

/* A request for tests and measurements, under the algorithm's published key, which is expanded into
 * `keys`. Its counter is the published plaintext. The caller sets the pointers and the size. */
struct claes_request claes_sample_request(const struct claes_algorithm *algorithm,
                                          const struct claes_routine *routine,
                                          const struct claes_mode *mode,
                                          struct claes_sample_keys *keys);

struct claes_piece claes_piece_of(const struct claes_request *request, size_t offset, size_t bytes);

/* `on_host` for a mode that is just its `op`. */
void claes_piece_run_op(struct claes_piece *piece, bool uncached);

/* `seek` and `spot_check` for a mode whose text is CTR's. */
void claes_ctr_seek(struct claes_piece *piece);
void claes_ctr_spot_check(const struct claes_piece *piece, struct claes_spots spots, uint8_t *out);

/* XORs the input's blocks at `spots` into `out`, where they lie side by side. */
void claes_spots_add(const struct claes_piece *piece, struct claes_spots spots, uint8_t *out);

/* Calls the mode's `fold`, if any, and wipes the piece's result and counter. Either can give away
 * GCM's H: the counter is a hash too, unless the IV has 12 bytes. XTS's is a secret tweak. */
void claes_request_fold(struct claes_request *request, struct claes_piece *piece);

/* Does the request from `offset` on, as one piece on this thread. */
void claes_request_finish(struct claes_request *request, size_t offset);

/* The right output for a piece's first and last block. */
struct claes_edges {
    uint8_t blocks[2 * CLAES_MAX_BLOCK];
};

/* To be called before the input may be overwritten. */
void claes_edges_expect(struct claes_edges *edges, const struct claes_piece *piece);

bool claes_edges_match(const struct claes_edges *edges, const struct claes_piece *piece,
                       const uint8_t *output);

/* Digests of one block in each 4 KiB of a piece's output, from `phase` on: of the right blocks, to
 * be taken before the input may be overwritten, and of those that are there. */
uint64_t claes_pages_expected(const struct claes_piece *piece, size_t phase);
uint64_t claes_pages_found(const struct claes_piece *piece, size_t phase);

#endif
