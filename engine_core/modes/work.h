/* A run of whole blocks under one key: the unit that routes, lanes and kernels pass around. */
#ifndef CLAES_WORK_H
#define CLAES_WORK_H

#include "engine_core/modes/cipher.h"

struct claes_work {
    const struct claes_algorithm *algorithm;
    const struct claes_routine *routine;
    enum claes_op op;
    const struct claes_key *key;
    struct claes_counter counter; /* Its low half does not wrap within the run. */
    const uint8_t *in;            /* NULL asks CTR for bare keystream. */
    uint8_t *out;
    size_t bytes;
};

/* The right output for a run's first and last block. */
struct claes_edges {
    uint8_t first[CLAES_MAX_BLOCK];
    uint8_t last[CLAES_MAX_BLOCK];
};

struct claes_work claes_work_part(const struct claes_work *work, size_t offset, size_t bytes);

void claes_work_on_host(const struct claes_work *work, bool uncached);

/* To be called before the input may be overwritten. */
void claes_work_expect(const struct claes_work *work, struct claes_edges *edges);

/* Whether `result`, of `bytes`, has those edges. */
bool claes_edges_match(const struct claes_edges *edges, const uint8_t *result, size_t bytes,
                       size_t block_bytes);

/* How many of `want` blocks fit before the counter's low half wraps. */
static inline uint64_t claes_blocks_before_carry(struct claes_counter counter, uint64_t want)
{
    return want > 0 && want - 1 > ~counter.low ? ~counter.low + 1 : want;
}

/* The counter whose block is `iv` followed by zeros, and the other way round. */
struct claes_counter claes_counter_from(const uint8_t *iv, size_t iv_bytes, size_t block_bytes);
void claes_counter_to(struct claes_counter counter, uint8_t *iv, size_t iv_bytes,
                      size_t block_bytes);

#endif
