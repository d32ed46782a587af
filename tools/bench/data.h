/* The random input, the output expected of it, and the buffers that contenders work on. Large
 * buffers are touched only as far as they are needed, once, by all cores. */
#ifndef CLAES_BENCH_DATA_H
#define CLAES_BENCH_DATA_H

#include "tools/bench/api.h"

enum { BENCH_GUARD = 64 }; /* Bytes after the output that must stay as they were. */

/* An input and an output buffer. Every pair holds the same input. All zero is an empty pair. */
struct bench_pair {
    uint8_t *in, *out;
    size_t filled; /* Of `in`. */
};

struct bench_data {
    struct bench_key key;
    uint64_t seed;
    struct bench_pair ordinary; /* From malloc. */
    uint8_t *expected;
    size_t capacity; /* Of those three buffers. */
    size_t known;    /* How much of `expected` is valid for `key`. */
};

/* Draws the key and the input, and reserves address space for updates of up to `capacity`. */
bool bench_data_init(struct bench_data *data, size_t capacity);
void bench_data_free(struct bench_data *data);

/* Makes the first `bytes` of the ordinary pair and of `expected` ready, and for whole messages
 * the tags of that size. */
bool bench_data_prepare(struct bench_data *data, const struct claes_cipher *cipher, bool decrypt,
                        size_t bytes);

/* Makes `pair` a second ordinary pair, with `bytes` ready. It never moves as it grows. False where
 * memory is short. */
bool bench_ordinary_reserve(struct bench_pair *pair, const struct bench_data *data, size_t bytes);
void bench_ordinary_free(struct bench_pair *pair);

/* Makes `pair` at least `bytes` of claes.h memory. False where memory is short. */
bool bench_pinned_reserve(struct bench_pair *pair, const struct bench_data *data,
                          const OSSL_PROVIDER *provider, size_t bytes);
void bench_pinned_free(struct bench_pair *pair);

/* Readies `out` for a checked run: with the input for one in place, else with bytes that are all
 * wrong. Sets the guard too. */
void bench_poison(const struct bench_data *data, uint8_t *out, size_t bytes, bool in_place);
void bench_set_guard(uint8_t *out, size_t bytes);

/* The offset of the first wrong byte in `out` or its guard, or SIZE_MAX where there is none. */
size_t bench_first_wrong(const struct bench_data *data, const uint8_t *out, size_t bytes);

/* The same for a timed run, whose caches and time a pass over all of `out` would disturb. They
 * touch only samples: 64 bytes at each end, and at even steps of 16 KiB or more, 256 at most. Reset
 * them before an update, and check them after it; `offset` is that update's place in its stream.
 * Whole messages in place are not reset, which would change their tags. */
void bench_samples_reset(const struct bench_data *data, uint8_t *out, size_t bytes, bool in_place);
size_t bench_samples_first_wrong(const struct bench_data *data, const uint8_t *out, size_t bytes,
                                 uint64_t offset, bool in_place);

#endif
