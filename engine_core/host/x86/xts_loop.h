/* XTS at the includer's width, to follow aes_loop.h. Each vector in flight has a vector of tweaks,
 * and none of those waits for another: all come from the first tweak, and then step by a group. */
#include "engine_core/host/tweak.h"

typedef uint64_t vector_of_halves __attribute__((vector_size(sizeof(vector))));

enum { X_TO_THE_128 = 0x87 };

/* Sixteen registers cannot hold a group and its tweaks. Those then get a place in memory that is
 * wiped, where the compiler would choose one that is not. */
enum { MASKS_IN_MEMORY = LANES < 4 };

/* Each lane times x to the power, at most 56, that both its halves of `powers` hold. */
SPECIALIZED vector times_x_to(vector tweaks, vector_of_halves powers)
{
    vector carries = (vector)((vector_of_halves)tweaks >> 1 >> (63 - powers));
    return (vector)((vector_of_halves)tweaks << powers) ^ BYTES_UP(carries, 8) ^
           CLMUL(carries, halves(0, X_TO_THE_128), 0x01);
}

/* Times x^GROUP_BLOCKS, which moves whole bytes. */
static inline vector a_group_later(vector tweaks)
{
    return BYTES_UP(tweaks, GROUP_BLOCKS / 8) ^
           CLMUL(BYTES_DOWN(tweaks, AES_BLOCK - GROUP_BLOCKS / 8), halves(0, X_TO_THE_128), 0x00);
}

/* What is left to do. Every lane of `tweak` holds the next block's. */
struct xts_cursor {
    const uint8_t *in;
    uint8_t *out;
    size_t blocks;
    vector tweak;
};

enum xts_memory { XTS_CACHED, XTS_PREFETCHED, XTS_STREAMED };

/* For each vector in flight: its tweaks, and those plus the last round's key. */
struct xts_masks {
    vector tweaks[GROUP], last[GROUP];
};

SPECIALIZED void keep_in_memory(const struct xts_masks *masks, size_t count)
{
    if (MASKS_IN_MEMORY && count == GROUP)
        __asm__ volatile("" : : "r"(masks) : "memory");
}

/* Transforms `blocks` blocks, which fill `count` vectors or part of one. If there are `more`, the
 * tweaks step between the rounds: all at once, they would leave the AES units idle. */
SPECIALIZED void xts_group(bool decrypt, size_t count, size_t blocks, bool more,
                           const struct claes_key *key, struct xts_masks *masks,
                           struct xts_cursor *at, bool streaming)
{
    size_t rounds = key->rounds;
    vector state[GROUP];
    vector first = round_key(key->words);
    UNROLLED
    for (size_t i = 0; i < count; i++)
        state[i] =
            load_bytes(at->in + i * sizeof(vector), blocks * AES_BLOCK) ^ first ^ masks->tweaks[i];
    keep_in_memory(masks, count);

    vector last = round_key(&key->words[4 * rounds]);
    UNROLLED
    for (size_t i = 0; i < GROUP; i++) {
        run_rounds(decrypt, state, count, &key->words[4 * (i + 1)], 1);
        if (i < count)
            masks->last[i] = masks->tweaks[i] ^ last;
        if (more)
            masks->tweaks[i] = a_group_later(masks->tweaks[i]);
        if (more && !MASKS_IN_MEMORY)
            __asm__ volatile(""
                             : "+v"(masks->tweaks[i]), "+v"(masks->last[i]),
                               "+v"(state[GROUP - 1]));
        keep_in_memory(masks, count);
    }
    run_rounds_from(GROUP + 1, decrypt, state, count, key, rounds);
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        vector text = aes_last_round(decrypt, state[i], masks->last[i]);
        if (blocks < LANES)
            store_bytes(at->out, text, blocks * AES_BLOCK);
        else
            store(at->out + i * sizeof(vector), text, streaming);
    }
    at->in += blocks * AES_BLOCK;
    at->out += blocks * AES_BLOCK;
    at->blocks -= blocks;
}

/* One group as for xts_group or, if it is a full one, as many as are left. */
SPECIALIZED void xts_groups(bool decrypt, size_t count, size_t blocks, const struct claes_key *key,
                            struct xts_cursor *at, enum xts_memory memory)
{
    vector_of_halves powers;
    struct xts_masks masks;
    UNROLLED
    for (size_t half = 0; half < 2 * (size_t)LANES; half++)
        powers[half] = half / 2;
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        masks.tweaks[i] = times_x_to(at->tweak, powers + i * LANES);
        keep_in_memory(&masks, count);
    }
    while (count == GROUP && at->blocks >= 2 * (size_t)GROUP_BLOCKS) {
        if (memory != XTS_CACHED)
            prefetch_ahead(at->in, GROUP_BYTES, at->blocks * AES_BLOCK);
        if (memory == XTS_PREFETCHED && at->out != at->in)
            prefetch_ahead(at->out, GROUP_BYTES, at->blocks * AES_BLOCK);
        xts_group(decrypt, count, blocks, true, key, &masks, at, memory == XTS_STREAMED);
    }
    xts_group(decrypt, count, blocks, false, key, &masks, at, memory == XTS_STREAMED);
    if (at->blocks > 0)
        at->tweak =
            times_x_to(spread(first_lane(masks.tweaks[0])), (vector_of_halves){0} + count * LANES);
    if (MASKS_IN_MEMORY && count == GROUP) {
        UNROLLED
        for (size_t i = 0; i < count; i++) {
            ((volatile vector *)masks.tweaks)[i] = (vector){0};
            ((volatile vector *)masks.last)[i] = (vector){0};
        }
    }
}

SPECIALIZED void run_xts(bool decrypt, const struct claes_key *key, const uint8_t *in, uint8_t *out,
                         size_t blocks, struct claes_counter tweak)
{
    struct xts_cursor at = {in, out, blocks, halves(tweak.high, tweak.low)};
    if (at.blocks >= GROUP_BLOCKS)
        xts_groups(decrypt, GROUP, GROUP_BLOCKS, key, &at, XTS_CACHED);
    if (at.blocks == 0)
        return;
    UNROLLED
    for (size_t halvings = 1; halvings < 4; halvings++) {
        size_t count = (size_t)GROUP >> halvings;
        if (at.blocks & count * LANES)
            xts_groups(decrypt, count, count * LANES, key, &at, XTS_CACHED);
    }
    if (LANES > 1 && at.blocks > 0)
        xts_groups(decrypt, 1, at.blocks % LANES, key, &at, XTS_CACHED);
}

__attribute__((noinline)) static void xts_encrypt(const struct claes_key *key, const uint8_t *in,
                                                  uint8_t *out, size_t blocks,
                                                  struct claes_counter tweak)
{
    run_xts(false, key, in, out, blocks, tweak);
}

__attribute__((noinline)) static void xts_decrypt(const struct claes_key *key, const uint8_t *in,
                                                  uint8_t *out, size_t blocks,
                                                  struct claes_counter tweak)
{
    run_xts(true, key, in, out, blocks, tweak);
}

/* The ordinary form takes the two ragged ends. */
SPECIALIZED void run_xts_uncached(bool decrypt, const struct claes_key *key, const uint8_t *in,
                                  uint8_t *out, size_t blocks, struct claes_counter tweak)
{
    claes_blocks_fn *cached = decrypt ? xts_decrypt : xts_encrypt;
    bool can_align = bytes_to_line(out) % AES_BLOCK == 0;
    size_t head = can_align ? bytes_to_line(out) / AES_BLOCK : 0;
    if (blocks < head + GROUP_BLOCKS) {
        cached(key, in, out, blocks, tweak);
        return;
    }
    /* Across the call, the next tweak is kept in memory that is wiped. */
    struct claes_counter next = claes_tweak_shift(tweak, head);
    volatile uint64_t high = next.high, low = next.low;
    cached(key, in, out, head, tweak);

    struct xts_cursor at = {in + head * AES_BLOCK, out + head * AES_BLOCK, blocks - head,
                            halves(high, low)};
    high = 0;
    low = 0;
    if (can_align && worth_streaming(out, in)) {
        xts_groups(decrypt, GROUP, GROUP_BLOCKS, key, &at, XTS_STREAMED);
        _mm_sfence();
    } else {
        xts_groups(decrypt, GROUP, GROUP_BLOCKS, key, &at, XTS_PREFETCHED);
    }
    cached(key, at.in, at.out, at.blocks,
           (struct claes_counter){.high = (uint64_t)at.tweak[1], .low = (uint64_t)at.tweak[0]});
}

static void xts_encrypt_uncached(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                                 size_t blocks, struct claes_counter tweak)
{
    run_xts_uncached(false, key, in, out, blocks, tweak);
}

static void xts_decrypt_uncached(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                                 size_t blocks, struct claes_counter tweak)
{
    run_xts_uncached(true, key, in, out, blocks, tweak);
}
