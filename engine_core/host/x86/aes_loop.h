/* AES at the includer's width; see vector.h. Most loops read round keys from the schedule as they
 * need them: the load ports are idle anyway, and no key is ever spilled to the stack. */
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
    uint64_t low; /* The next counter's low half. */
    vector counters;
    bool wraps;   /* Only the counter's low 32 bits count, as in GCM. */
    uint8_t veil; /* All ones for a secret counter, whose every group then seems to carry. */
};

static inline vector round_key(const uint32_t *words)
{
    return spread(_mm_loadu_si128((const __m128i *)words));
}

/* The same address, which the compiler takes for another. Otherwise it loads keys once for several
 * branches or turns of a loop, and then has to shuffle or spill them. */
static inline const void *reread(const void *keys)
{
    __asm__ volatile("" : "+r"(keys));
    return keys;
}

static inline vector halves(uint64_t second, uint64_t first)
{
    /* From two registers: by way of memory, the load would stall on the two stores. */
    return spread(_mm_unpacklo_epi64(_mm_cvtsi64_si128((long long)first),
                                     _mm_cvtsi64_si128((long long)second)));
}

SPECIALIZED vector add_counts(const struct cursor *at, vector counters, vector counts)
{
    typedef uint32_t words __attribute__((vector_size(sizeof(vector))));
    return at->wraps ? (vector)((words)counters + (words)counts) : add_halves(counters, counts);
}

/* Every lane of `counters` holds the first block's. */
SPECIALIZED struct cursor start_from(const uint8_t *in, uint8_t *out, size_t blocks, uint64_t low,
                                     vector counters, bool wraps)
{
    static const uint64_t lane_numbers[] = {0, 0, 1, 0, 2, 0, 3, 0};
    struct cursor at = {in, out, blocks, low, counters, wraps, 0};
    at.counters = add_counts(&at, counters, load(lane_numbers));
    return at;
}

SPECIALIZED struct cursor start(const uint8_t *in, uint8_t *out, size_t blocks,
                                struct claes_counter counter)
{
    return start_from(in, out, blocks, counter.low, halves(counter.high, counter.low), false);
}

SPECIALIZED void advance(struct cursor *at, size_t count)
{
    at->in += count * sizeof(vector);
    at->out += count * sizeof(vector);
    at->blocks -= count * LANES;
    at->low += count * LANES;
    at->counters = add_counts(at, at->counters, halves(0, count * LANES));
}

static inline vector big_endian(vector counters)
{
    return shuffle_bytes(counters, halves(0x0001020304050607, 0x08090a0b0c0d0e0f));
}

/* Whether the counter's last byte does not wrap in the next `count` vectors, of two or more. */
static inline bool has_no_carry(const struct cursor *at, size_t count)
{
    return __builtin_expect((uint8_t)(at->low | at->veil) <= 256 - count * LANES, 1);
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
    if (count == GROUP && has_no_carry(at, GROUP))
        return;

    vector counters = at->counters;
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        state[i] = big_endian(counters);
        counters = add_counts(at, counters, halves(0, LANES));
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

/* From the round `first`, which is at most 10, to the one before the last. */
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

/* Whitens `count` vectors of counters, and runs two rounds on them. */
SPECIALIZED void start_counters(vector *state, size_t count, const struct claes_key *key,
                                const struct cursor *at)
{
    make_counter_blocks(state, count, at);
    UNROLLED
    for (size_t i = 0; i < count; i++)
        state[i] ^= round_key(key->words);
    run_rounds(false, state, count, &key->words[4], 2);
}

/* After two rounds, a block is a function of its bytes 0, 5, 10 and 15, XOR one of the others.
 * So while the counter's byte 10 stays, all the blocks between two carries out of its last byte
 * differ from those of an earlier lap of that byte by the same value. A long run remembers its
 * first lap, and from then on only one vector of each group needs those rounds. */
enum { LAP = 256 };

struct lap {
    vector states[LAP / LANES]; /* They reveal the key. */
};

/* As start_counters, for a group that comes `done` blocks into a run of whole groups. The lap is
 * wiped as it is used for the last time, where those stores cost nothing. */
SPECIALIZED void start_group(vector *state, const struct claes_key *key, const struct cursor *at,
                             struct lap *lap, vector *difference, size_t done)
{
    vector *earlier = &lap->states[done % LAP / LANES];
    if (done < LAP || !has_no_carry(at, GROUP - 1)) {
        start_counters(state, GROUP, key, at);
        if (at->blocks > LAP && has_no_carry(at, GROUP - 1)) {
            UNROLLED
            for (size_t i = 0; i < GROUP; i++)
                earlier[i] = state[i];
        }
        return;
    }
    if (__builtin_expect(done % LAP == 0 || (at->low & 0xff) < GROUP_BLOCKS, 0)) {
        start_counters(state, 1, reread(key), at);
        *difference = state[0] ^ earlier[0];
    }
    UNROLLED
    for (size_t i = 0; i < GROUP; i++) {
        state[i] = earlier[i] ^ *difference;
        SETTLE(state[i]); /* Or each load is an instruction of its own, ahead of the wipe. */
    }
    /* GCM counts from 2, so with several lanes each of its laps ends in a group's last vector. */
    if (!has_no_carry(at, GROUP)) {
        struct cursor last = *at;
        advance(&last, GROUP - 1);
        start_counters(&state[GROUP - 1], 1, reread(key), &last);
    }
    if (at->blocks <= LAP) {
        UNROLLED
        for (size_t i = 0; i < GROUP; i++)
            ((volatile vector *)earlier)[i] = (vector){0};
    }
}

/* Takes `count` vectors through the last round to the output, and moves the cursor past them. */
SPECIALIZED void last_round(enum claes_op op, vector *state, size_t count,
                            const struct claes_key *key, struct cursor *at, bool streaming)
{
    bool decrypt = op == CLAES_OP_DECRYPT;
    size_t rounds = key->rounds;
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

/* The same, from the round `first`. */
SPECIALIZED void finish_group(enum claes_op op, size_t first, vector *state, size_t count,
                              const struct claes_key *key, struct cursor *at, bool streaming)
{
    run_rounds_from(first, op == CLAES_OP_DECRYPT, state, count, key, key->rounds);
    last_round(op, state, count, key, at, streaming);
}

SPECIALIZED void run_group(enum claes_op op, size_t count, const struct claes_key *key,
                           struct cursor *at, bool streaming)
{
    vector state[GROUP];
    if (op == CLAES_OP_CTR) {
        start_counters(state, count, key, at);
    } else {
        UNROLLED
        for (size_t i = 0; i < count; i++)
            state[i] = round_key(key->words) ^ load(at->in + i * sizeof(vector));
    }
    finish_group(op, op == CLAES_OP_CTR ? 3 : 1, state, count, key, at, streaming);
}

/* Less than a group. These steps are independent, so the CPU overlaps them. */
SPECIALIZED void run_rest(enum claes_op op, const struct claes_key *key, struct cursor at,
                          uint64_t high)
{
    if (at.blocks & 4 * LANES)
        run_group(op, 4, key, &at, false);
    if (at.blocks & 2 * LANES)
        run_group(op, 2, key, &at, false);
    if (at.blocks & LANES)
        run_group(op, 1, key, &at, false);
    if (LANES > 1 && at.blocks > 0)
        claes_aes_aesni.run[op](key, at.in, at.out, at.blocks,
                                (struct claes_counter){high, at.low});
}

/* Sixteen registers do not hold a group and all that goes with it, so some secrets reach the stack.
 * This overwrites the frame of the function that its caller has just called. */
static __attribute__((noinline)) void wipe_stack(bool uncached)
{
    enum { USUAL = 32, MOST = 64 };
    volatile unaligned_vector frame[MOST];
#pragma GCC unroll 8
    for (size_t i = MOST - USUAL; i < MOST; i++)
        frame[i] = (vector){0};
    for (size_t i = 0; uncached && i < MOST - USUAL; i++)
        frame[i] = (vector){0};
    (void)frame;
}

static __attribute__((noinline)) void run_laps(const struct claes_key *key, const uint8_t *in,
                                               uint8_t *out, size_t blocks,
                                               struct claes_counter counter, struct lap *lap)
{
    size_t whole = blocks - blocks % GROUP_BLOCKS;
    struct cursor at = start(in, out, whole, counter);
    /* On AMD's cores, spreading a key takes a vector unit's turn, and 32 registers have room. */
    enum { HELD = LANES == 4 ? 7 : 1 };
    vector state[GROUP], held[HELD], difference = {0};
    UNROLLED
    for (size_t round = 0; round < HELD; round++)
        held[round] = round_key(&key->words[4 * (3 + round)]);
    while (at.blocks > 0) {
        start_group(state, key, &at, lap, &difference, whole - at.blocks);
        UNROLLED
        for (size_t round = 0; round < HELD; round++) {
            UNROLLED
            for (size_t i = 0; i < GROUP; i++)
                state[i] = aes_round(false, state[i], held[round]);
        }
        finish_group(CLAES_OP_CTR, 3 + HELD, state, GROUP, key, &at, false);
    }
    at.blocks = blocks - whole;
    run_rest(CLAES_OP_CTR, reread(key), at, counter.high);
}

/* For a run in which the counter's byte 10 stays. As a tail call, wipe_stack would miss by the size
 * of the lap. */
static __attribute__((noinline)) void ctr_in_laps(const struct claes_key *key, const uint8_t *in,
                                                  uint8_t *out, size_t blocks,
                                                  struct claes_counter counter)
{
    struct lap lap;
    run_laps(key, in, out, blocks, counter, &lap);
    if (LANES < 4)
        wipe_stack(false);
    __asm__ volatile("");
}

SPECIALIZED void run(enum claes_op op, const struct claes_key *key, const uint8_t *in, uint8_t *out,
                     size_t blocks, struct claes_counter counter)
{
    if (op == CLAES_OP_CTR && blocks >= 2 * (size_t)LAP &&
        (counter.low ^ (counter.low + blocks)) >> 40 == 0) {
        ctr_in_laps(key, in, out, blocks, counter);
        return;
    }
    struct cursor at = start(in, out, blocks, counter);
    if (LANES == 1 && blocks == 1) {
        run_group(op, 1, key, &at, false);
        return;
    }
    while (at.blocks >= GROUP_BLOCKS)
        run_group(op, GROUP, key, &at, false);
    run_rest(op, key, at, counter.high);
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
    cached(key, at.in, at.out, at.blocks, (struct claes_counter){counter.high, at.low});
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
