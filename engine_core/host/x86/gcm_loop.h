/* GCM at the includer's width, to follow aes_loop.h. The rounds of one group alternate with the
 * hashing of another, as AES and carry-less multiplication run on different units. Decryption
 * hashes the group that it reads, and encryption the one that it wrote before. */
#include "engine_core/host/x86/ghash.h"

struct gcm_run {
    const struct claes_key *key;
    const struct claes_hash_key *hash_key;
    struct cursor at;
    vector hash;
};

/* Transforms a group, and hashes the one at `hashed` before anything is written. A streamed group
 * would be slow to read back, so it also goes to `copy` unless that is NULL. */
SPECIALIZED void stitch_group(struct gcm_run *run, const uint8_t *hashed, bool streaming,
                              uint8_t *copy)
{
    const uint32_t *words = run->key->words;
    const uint8_t *powers = powers_from(run->hash_key, GROUP_BLOCKS);
    size_t rounds = run->key->rounds;
    struct cursor *at = &run->at;
    vector state[GROUP];
    struct products sum;

    make_counter_blocks(state, GROUP, at);
    UNROLLED
    for (size_t i = 0; i < GROUP; i++)
        state[i] ^= round_key(words);
    UNROLLED
    for (size_t step = 0; step < GROUP; step++) {
        run_rounds(false, state, GROUP, words + 4 * (step + 1), 1);
        UNROLLED
        for (size_t i = 0; i < GROUP; i++)
            SETTLE(state[i]);
        vector text = big_endian(load(hashed + step * sizeof(vector)));
        if (step == 0)
            sum = products_of(text ^ run->hash, load(powers));
        else
            add_products(&sum, text, load(powers + step * sizeof(vector)));
        SETTLE(sum.middle);
        if (LANES < 4 || step % 2 == 0) { /* AVX-512 adds two products in one instruction. */
            SETTLE(sum.low);
            SETTLE(sum.high);
        }
    }
    run_rounds(false, state, GROUP, words + 4 * (size_t)(GROUP + 1), 9 - GROUP);
    run->hash = widen(sum_of_lanes(reduce(sum)));
    SETTLE(run->hash);
    if (rounds > 10) {
        run_rounds(false, state, GROUP, &run->key->words[4 * 10], 2);
        if (rounds > 12)
            run_rounds(false, state, GROUP, &run->key->words[4 * 12], 2);
    }

    vector last = round_key(words + 4 * rounds);
    UNROLLED
    for (size_t i = 0; i < GROUP; i++) {
        vector text = aes_last_round(false, state[i], last ^ load(at->in + i * sizeof(vector)));
        store(at->out + i * sizeof(vector), text, streaming);
        if (copy != NULL)
            store(copy + i * sizeof(vector), text, false);
    }
    advance(at, GROUP);
}

/* Less than a group, and at least a block. The vectors are independent, so the CPU overlaps them.
 */
SPECIALIZED void finish_run(bool decrypt, struct gcm_run *run)
{
    const uint32_t *words = run->key->words;
    size_t rounds = run->key->rounds;
    struct cursor *at = &run->at;
    struct products sum = {0};
    for (;; advance(at, 1)) {
        vector state = big_endian(at->counters) ^ round_key(words);
        run_rounds(false, &state, 1, words + 4, 9);
        if (rounds > 10) {
            run_rounds(false, &state, 1, &run->key->words[4 * 10], 2);
            if (rounds > 12)
                run_rounds(false, &state, 1, &run->key->words[4 * 12], 2);
        }
        vector before = load_blocks(at->in, at->blocks);
        vector after = aes_last_round(false, state, round_key(words + 4 * rounds) ^ before);
        after = store_blocks(at->out, after, at->blocks);
        add_products(&sum, big_endian(decrypt ? before : after) ^ run->hash,
                     load(powers_from(run->hash_key, at->blocks)));
        run->hash = (vector){0};
        if (at->blocks <= LANES)
            break;
    }
    run->hash = widen(sum_of_lanes(reduce(sum)));
}

enum caching { CACHED, PREFETCHED, STREAMED };

/* For a run whose counter does not wrap. */
SPECIALIZED void run_gcm(bool decrypt, enum caching caching, struct gcm_run run, uint8_t *hash)
{
    struct cursor *at = &run.at;
    run.hash = load_element(hash);
    if (at->blocks >= GROUP_BLOCKS) {
        _Alignas(vector) uint8_t ciphertext[GROUP_BYTES];
        uint8_t *copy = caching == STREAMED && !decrypt ? ciphertext : NULL;
        const uint8_t *written = at->out;
        if (!decrypt)
            run_group(CLAES_OP_CTR, GROUP, run.key, at, false);
        while (at->blocks >= GROUP_BLOCKS) {
            if (caching != CACHED)
                prefetch_ahead(at->in, GROUP_BYTES, at->blocks * AES_BLOCK);
            if (caching == PREFETCHED && at->out != at->in)
                prefetch_ahead(at->out, GROUP_BYTES, at->blocks * AES_BLOCK);
            stitch_group(&run, decrypt ? at->in : written, caching == STREAMED, copy);
            written = copy != NULL ? copy : at->out - GROUP_BYTES;
        }
        if (!decrypt)
            run.hash = hash_blocks(run.hash_key, run.hash, written, GROUP_BLOCKS);
        if (caching == STREAMED)
            _mm_sfence();
    }
    if (at->blocks > 0)
        finish_run(decrypt, &run);
    store_element(hash, run.hash);
}

/* Splits a run where its counter wraps and, if it is to stream, where its output reaches a line. */
SPECIALIZED void run_parts(bool decrypt, bool uncached, const struct claes_key *key,
                           const struct claes_hash_key *hash_key, uint8_t *hash, const uint8_t *in,
                           uint8_t *out, size_t blocks, struct claes_counter counter)
{
    bool streaming = uncached && bytes_to_line(out) % AES_BLOCK == 0 && worth_streaming(out, in);
    while (blocks > 0) {
        uint64_t before_wrap = (uint64_t)(uint32_t)~counter.low + 1;
        size_t part = blocks < before_wrap ? blocks : (size_t)before_wrap;
        size_t head = streaming ? bytes_to_line(out) / AES_BLOCK : 0;
        if (head > 0 && head < part)
            part = head;
        struct gcm_run run = {
            .key = key, .hash_key = hash_key, .at = start(in, out, part, counter)};
        if (streaming && head == 0)
            run_gcm(decrypt, STREAMED, run, hash);
        else
            run_gcm(decrypt, uncached ? PREFETCHED : CACHED, run, hash);
        in += part * AES_BLOCK;
        out += part * AES_BLOCK;
        blocks -= part;
        counter = claes_gcm_count(counter, part);
    }
}

/* Sixteen registers do not hold a group and its sums, so some of either reach the stack. This
 * overwrites the frame of the function that its caller has just called. */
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

#define GCM_ENTRY(name, decrypt, uncached)                                                         \
    static __attribute__((noinline)) void name##_body(                                             \
        const struct claes_key *key, const struct claes_hash_key *hash_key, uint8_t *hash,         \
        const uint8_t *in, uint8_t *out, size_t blocks, struct claes_counter counter)              \
    {                                                                                              \
        run_parts(decrypt, uncached, key, hash_key, hash, in, out, blocks, counter);               \
    }                                                                                              \
    static void name(const struct claes_key *key, const struct claes_hash_key *hash_key,           \
                     uint8_t *hash, const uint8_t *in, uint8_t *out, size_t blocks,                \
                     struct claes_counter counter)                                                 \
    {                                                                                              \
        name##_body(key, hash_key, hash, in, out, blocks, counter);                                \
        if (LANES < 4 || (uncached))                                                               \
            wipe_stack(uncached);                                                                  \
    }

GCM_ENTRY(gcm_encrypt, false, false)
GCM_ENTRY(gcm_decrypt, true, false)
GCM_ENTRY(gcm_encrypt_uncached, false, true)
GCM_ENTRY(gcm_decrypt_uncached, true, true)
