/* AES at the includer's width; see vector.h. Round keys are read from the schedule as they are
 * needed: the load ports are idle anyway, and no key is ever spilled to the stack. */
#include "engine_core/host/x86/uncached.h"
#include "engine_core/host/x86/vector.h"

enum {
    LANES = sizeof(vector) / AES_BLOCK,
    GROUP = 8, /* Vectors in flight: the rounds' latency times the units that run them. */
    GROUP_BLOCKS = GROUP * LANES,
    GROUP_BYTES = GROUP_BLOCKS * AES_BLOCK
};

/* What is left to do. In each lane `counters` holds a block's counter, low half first. */
struct cursor {
    const uint8_t *in;
    uint8_t *out;
    size_t blocks;
    struct claes_counter counter;
    vector counters;
};

static inline vector round_key(const uint32_t *words)
{
    return spread(_mm_loadu_si128((const __m128i *)words));
}

static inline vector halves(uint64_t second, uint64_t first)
{
    /* From two registers: by way of memory, the load would stall on the two stores. */
    return spread(_mm_unpacklo_epi64(_mm_cvtsi64_si128((long long)first),
                                     _mm_cvtsi64_si128((long long)second)));
}

SPECIALIZED struct cursor start(const uint8_t *in, uint8_t *out, size_t blocks,
                                struct claes_counter counter)
{
    static const uint64_t lane_numbers[] = {0, 0, 1, 0, 2, 0, 3, 0};
    vector counters = add_halves(halves(counter.high, counter.low), load(lane_numbers));
    return (struct cursor){in, out, blocks, counter, counters};
}

SPECIALIZED void advance(struct cursor *at, size_t count)
{
    at->in += count * sizeof(vector);
    at->out += count * sizeof(vector);
    at->blocks -= count * LANES;
    at->counter.low += count * LANES;
    at->counters = add_halves(at->counters, halves(0, count * LANES));
}

static inline vector big_endian(vector counters)
{
    return shuffle_bytes(counters, halves(0x0001020304050607, 0x08090a0b0c0d0e0f));
}

/* While the counter's last byte does not wrap, one shuffle serves a full group: the others follow
 * by adding to that byte where it lies. Short groups shuffle each vector and save the branch. */
SPECIALIZED void make_counter_blocks(vector *state, size_t count, const struct cursor *at)
{
    vector block = big_endian(at->counters);
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        state[i] = block;
        block = add_halves(block, halves((uint64_t)LANES << 56, 0));
    }
    if (count == GROUP && __builtin_expect((at->counter.low & 0xff) <= 256 - GROUP_BLOCKS, 1))
        return;

    vector counters = at->counters;
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        state[i] = big_endian(counters);
        counters = add_halves(counters, halves(0, LANES));
    }
}

SPECIALIZED void run_rounds(bool decrypt, vector *state, size_t count, const uint32_t *words,
                            size_t rounds)
{
    UNROLLED
    for (size_t round = 0; round < rounds; round++) {
        vector added = round_key(words + 4 * round);
        UNROLLED
        for (size_t i = 0; i < count; i++)
            state[i] = aes_round(decrypt, state[i], added);
    }
}

/* From the round `first`, which is at most 9, to the one before the last. */
SPECIALIZED void run_rounds_from(size_t first, bool decrypt, vector *state, size_t count,
                                 const struct claes_key *key, size_t rounds)
{
    run_rounds(decrypt, state, count, &key->words[4 * first], 10 - first);
    if (rounds > 10) {
        run_rounds(decrypt, state, count, &key->words[4 * 10], 2);
        if (rounds > 12)
            run_rounds(decrypt, state, count, &key->words[4 * 12], 2);
    }
}

/* Transforms `count` vectors and moves the cursor past them. */
SPECIALIZED void run_group(enum claes_op op, size_t count, const struct claes_key *key,
                           struct cursor *at, bool streaming)
{
    bool decrypt = op == CLAES_OP_DECRYPT;
    size_t rounds = key->rounds;
    vector state[GROUP];

    if (op == CLAES_OP_CTR)
        make_counter_blocks(state, count, at);
    vector first = round_key(key->words);
    UNROLLED
    for (size_t i = 0; i < count; i++)
        state[i] = first ^ (op == CLAES_OP_CTR ? state[i] : load(at->in + i * sizeof(vector)));

    run_rounds_from(1, decrypt, state, count, key, rounds);

    /* The last round ends by adding its key, so CTR's text joins that key off the critical path. */
    vector last = round_key(&key->words[4 * rounds]);
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        vector added = last;
        if (op == CLAES_OP_CTR)
            added ^= load(at->in + i * sizeof(vector));
        state[i] = aes_last_round(decrypt, state[i], added);
    }
    UNROLLED
    for (size_t i = 0; i < count; i++)
        store(at->out + i * sizeof(vector), state[i], streaming);

    advance(at, count);
}

SPECIALIZED void run(enum claes_op op, const struct claes_key *key, const uint8_t *in, uint8_t *out,
                     size_t blocks, struct claes_counter counter)
{
    struct cursor at = start(in, out, blocks, counter);
    if (LANES == 1 && blocks == 1) {
        run_group(op, 1, key, &at, false);
        return;
    }
    while (at.blocks >= GROUP_BLOCKS)
        run_group(op, GROUP, key, &at, false);
    /* Up to seven vectors are left. These groups are independent, so the CPU overlaps them. */
    if (at.blocks & 4 * LANES)
        run_group(op, 4, key, &at, false);
    if (at.blocks & 2 * LANES)
        run_group(op, 2, key, &at, false);
    if (at.blocks & LANES)
        run_group(op, 1, key, &at, false);
    if (LANES > 1 && at.blocks > 0)
        claes_aes_aesni.run[op](key, at.in, at.out, at.blocks, at.counter);
}

#include "engine_core/host/entries.h"

/* `cached` is the same operation's ordinary form, which takes the two ragged ends. */
SPECIALIZED void run_uncached(enum claes_op op, claes_blocks_fn *cached,
                              const struct claes_key *key, const uint8_t *in, uint8_t *out,
                              size_t blocks, struct claes_counter counter)
{
    bool can_align = bytes_to_line(out) % AES_BLOCK == 0;
    size_t head = can_align ? bytes_to_line(out) / AES_BLOCK : 0;
    if (head > blocks)
        head = blocks;
    cached(key, in, out, head, counter);
    counter.low += head;

    struct cursor at = start(in + head * AES_BLOCK, out + head * AES_BLOCK, blocks - head, counter);
    if (can_align && worth_streaming(out, in)) {
        while (at.blocks >= GROUP_BLOCKS) {
            prefetch_ahead(at.in, GROUP_BYTES, at.blocks * AES_BLOCK);
            run_group(op, GROUP, key, &at, true);
        }
        _mm_sfence();
    }
    while (at.blocks >= GROUP_BLOCKS) {
        prefetch_ahead(at.in, GROUP_BYTES, at.blocks * AES_BLOCK);
        if (out != in)
            prefetch_ahead(at.out, GROUP_BYTES, at.blocks * AES_BLOCK);
        run_group(op, GROUP, key, &at, false);
    }
    cached(key, at.in, at.out, at.blocks, at.counter);
}

static void encrypt_uncached(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                             size_t blocks, struct claes_counter counter)
{
    run_uncached(CLAES_OP_ENCRYPT, encrypt_blocks, key, in, out, blocks, counter);
}

static void decrypt_uncached(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                             size_t blocks, struct claes_counter counter)
{
    run_uncached(CLAES_OP_DECRYPT, decrypt_blocks, key, in, out, blocks, counter);
}

static void ctr_uncached(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                         size_t blocks, struct claes_counter counter)
{
    run_uncached(CLAES_OP_CTR, ctr_blocks, key, in, out, blocks, counter);
}
