/* Host routines: whole blocks on one thread, with no allocation, system call or library beyond
 * <string.h>. All tables are constant. */
#ifndef CLAES_HOST_H
#define CLAES_HOST_H

#include "engine_core/base/settings.h"

/* XTS's two are only in what claes_aes_gcm_routine gives, as they multiply in the same field. */
enum claes_op {
    CLAES_OP_ENCRYPT,
    CLAES_OP_DECRYPT,
    CLAES_OP_CTR,
    CLAES_OP_XTS_ENCRYPT,
    CLAES_OP_XTS_DECRYPT,
    CLAES_OP_COUNT
};

/* Round keys in the order of their use. Every routine and kernel of an algorithm shares one layout.
 * AES: four words a round, each column's first byte lowest; for decryption, the keys of FIPS-197's
 * equivalent inverse cipher. Magma: one word a round. Only 4-byte alignment is promised. */
struct claes_key {
    uint32_t words[60];
    uint32_t rounds;
};

/* A counter block as a number: big-endian `high` then `low`, or `low` alone for 8-byte blocks. */
struct claes_counter {
    uint64_t high;
    uint64_t low;
};

/* Transforms `blocks` blocks (zero is allowed) at any alignment, front to back. `out` may equal
 * `in` or lie anywhere below it. Touches no byte outside the two ranges. ECB ignores `counter`.
 * CTR adds to `counter.low` only, so the caller splits a run where that half would wrap. For XTS it
 * is the first block's tweak, as in tweak.h. */
typedef void claes_blocks_fn(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                             size_t blocks, struct claes_counter counter);

/* GCM's hash key H, as a block, and what a routine derives from it in a layout of its own. */
struct claes_hash_key {
    uint8_t h[16];
    uint64_t powers[70], middles[32];
    /* The message's counter was made with H, as for an IV that is not 12 bytes, and so is as
     * secret. False after `expand`. */
    bool in_counter;
};

/* The counter `blocks` later, as GCM counts: in the low 32 bits alone. */
static inline struct claes_counter claes_gcm_count(struct claes_counter counter, size_t blocks)
{
    counter.low = (counter.low & ~(uint64_t)UINT32_MAX) | (uint32_t)(counter.low + blocks);
    return counter;
}

struct claes_gcm_state {
    uint8_t hash[16];             /* GHASH's. */
    struct claes_counter counter; /* Of the next block. Its low 32 bits wrap by themselves. */
};

/* As claes_blocks_fn for CTR, but for any number of bytes. The ciphertext joins the hash as by
 * `hash` below, and the counter moves past the whole blocks. */
typedef void claes_gcm_fn(const struct claes_key *key, const struct claes_hash_key *hash_key,
                          struct claes_gcm_state *state, const uint8_t *in, uint8_t *out,
                          size_t bytes);

/* No function's time or addresses depend on H or on the hashed data. Nor, with `in_counter`, on the
 * counter. */
struct claes_gcm_routine {
    void (*expand)(struct claes_hash_key *hash_key, const struct claes_key *key);
    /* a = a * b, for two blocks as elements of GCM's field. They may be the same. */
    void (*multiply)(uint8_t *a, const uint8_t *b);
    /* Adds data to the state, with zeros to fill their last block. */
    void (*hash)(const struct claes_hash_key *hash_key, uint8_t *hash, const uint8_t *data,
                 size_t bytes);
    /* Gives the tag of a message from the state after its text. It may replace the hash. */
    void (*finish)(const struct claes_key *key, const struct claes_hash_key *hash_key,
                   const struct claes_gcm_state *state, uint64_t aad_bytes, uint64_t text_bytes,
                   uint8_t *tag);
    claes_gcm_fn *run[2], *run_uncached[2]; /* By CLAES_OP_ENCRYPT and CLAES_OP_DECRYPT. */
};

struct claes_routine {
    /* The `host` setting's value. "+portable" follows it where the field's products are in C. */
    const char *name;
    double nominal_rate; /* Rough bytes a second on one core, for plans made before calibration. */
    void (*expand)(struct claes_key *key, const uint8_t *raw, size_t raw_bytes, bool decrypt);
    claes_blocks_fn *run[CLAES_OP_COUNT];
    /* The same results, for pieces of an update that is too large for the caches: these may
     * prefetch and use streaming stores, which are fenced before they return. */
    claes_blocks_fn *run_uncached[CLAES_OP_COUNT];
    const struct claes_gcm_routine *gcm; /* Only in what claes_aes_gcm_routine gives. */
};

/* The routine for `choice`, or NULL where this CPU lacks it. CLAES_HOST_AUTO gives the fastest
 * of those that are constant-time, which are all but `ttable` and `reference`. */
const struct claes_routine *claes_aes_routine(enum claes_host choice);

/* For GCM and XTS: the same or, where the CPU lacks this one's carry-less multiplication, the next
 * that has AES instructions. */
const struct claes_routine *claes_aes_gcm_routine(enum claes_host choice);

/* The step-by-step routine for CLAES_HOST_REFERENCE, and the table-driven one for all others. */
const struct claes_routine *claes_magma_routine(enum claes_host choice);

/* out = in ^ pad, with the overlap rule of claes_blocks_fn. `uncached` is as for run_uncached. */
void claes_xor(uint8_t *out, const uint8_t *in, const uint8_t *pad, size_t bytes, bool uncached);

/* Copies between ranges that do not overlap. `uncached` is as for run_uncached. */
void claes_copy(uint8_t *out, const uint8_t *in, size_t bytes, bool uncached);

#endif
