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

/* The state's counter in every lane, low half first. */
static inline vector counter_of(const struct claes_gcm_state *state)
{
    return swap_halves(spread(_mm_loadu_si128((const __m128i *)&state->counter)));
}

/* Moves the state's counter past the run at once. */
SPECIALIZED struct gcm_run begin_run(const struct claes_key *key,
                                     const struct claes_hash_key *hash_key,
                                     struct claes_gcm_state *state, const uint8_t *in, uint8_t *out,
                                     size_t bytes)
{
    struct cursor at =
        start_from(in, out, bytes / AES_BLOCK, state->counter.low, counter_of(state), true);
    __m128i *counter = (__m128i *)&state->counter;
    _mm_storeu_si128(
        counter, _mm_add_epi32(_mm_loadu_si128(counter), _mm_set_epi32(0, (int)at.blocks, 0, 0)));
    return (struct gcm_run){key, hash_key, at, load_element(state->hash)};
}

/* In a run, each lane keeps a hash of its own blocks, so all lanes take the first one's power. Only
 * the `last` group takes each block's own, and adds the lanes up. */
SPECIALIZED vector load_powers(const uint8_t *from, bool last)
{
    return last ? load(from) : spread(_mm_loadu_si128((const __m128i *)from));
}

SPECIALIZED void run_round(vector *state, size_t count, const uint32_t **words)
{
    run_rounds(false, state, count, *words, 1);
    *words += 4;
    UNROLLED
    for (size_t i = 0; i < count; i++)
        SETTLE(state[i]);
}

/* Hashes a group, with three products for each vector as by Karatsuba. Between them, `count`
 * vectors of `state` go through their rounds from the third to the one before the last. */
SPECIALIZED void hash_amid_rounds(struct gcm_run *run, const uint8_t *hashed, bool last,
                                  vector *state, size_t count)
{
    const struct claes_hash_key *hash_key = reread(run->hash_key);
    const uint8_t *powers = powers_for(hash_key, GROUP_BYTES);
    const uint8_t *middles = (const uint8_t *)hash_key->middles;
    const uint32_t *words = &run->key->words[4 * 3];
    size_t rounds = run->key->rounds;
    struct products sum = {0};
    vector later = {0};

    /* Each half backwards, since the first vector waits for the hash of the group before, and the
     * last may only just have been written. */
    UNROLLED
    for (size_t step = 0; step < GROUP; step++) {
        size_t i = step ^ 3;
        vector text = big_endian(load(hashed + i * sizeof(vector)));
        vector power = load_powers(powers + i * sizeof(vector), last);
        if (LANES == 4) /* One load, as it may straddle two lines. */
            SETTLE(power);
        if (i == 0)
            text ^= run->hash;
        sum.low ^= CLMUL(text, power, 0x00);
        sum.high ^= CLMUL(text, power, 0x11);
        if (i % 2 == 0) {
            vector both = sums_of_halves(text, later);
            vector middle = load_powers(middles + i / 2 * sizeof(vector), last);
            sum.middle ^= CLMUL(both, middle, 0x00) ^ CLMUL(both, middle, 0x11);
        }
        later = text;
        if (LANES < 4 || i % 2 == 0) /* AVX-512 adds two products in one instruction. */
            settle(&sum);
        if (count > 0 && step < GROUP - 1)
            run_round(state, count, &words);
        /* A longer key's further rounds are spread out too, so that neither unit idles. */
        if (count > 0 && step % 4 == 3 && rounds > 10 + step / 4 * 2) {
            words = reread(words);
            run_round(state, count, &words);
            run_round(state, count, &words);
        }
    }
    sum.middle ^= sum.low ^ sum.high;
    SETTLE(sum.middle); /* Or the compiler takes one more instruction for these sums. */
    run->hash = last ? widen(sum_of_lanes(reduce(sum))) : reduce(sum);
    SETTLE(run->hash);
}

/* The end of a run: at most a group, with one reduction. */
struct tail {
    size_t bytes;
    const uint8_t *powers;
    struct products sum;
};

SPECIALIZED struct tail tail_of(const struct gcm_run *run, size_t bytes)
{
    return (struct tail){bytes, powers_for(run->hash_key, bytes), {{0}, {0}, {0}}};
}

/* Takes `count` vectors, of `bytes` each, through the last round, and adds them to the sum. */
SPECIALIZED void end_vectors(bool decrypt, vector *state, size_t count, size_t bytes,
                             struct gcm_run *run, const struct claes_key *key, struct tail *tail)
{
    struct cursor *at = &run->at;
    vector last = round_key(&key->words[4 * (size_t)key->rounds]);
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        vector before = load_bytes(at->in + i * sizeof(vector), bytes);
        vector after = store_bytes(at->out + i * sizeof(vector),
                                   aes_last_round(false, state[i], last ^ before), bytes);
        add_products(&tail->sum, big_endian(decrypt ? before : after) ^ run->hash,
                     load(tail->powers + i * sizeof(vector)));
        run->hash = (vector){0};
        if (LANES < 4)
            settle(&tail->sum);
    }
    advance(at, count);
    tail->powers += count * sizeof(vector);
    tail->bytes -= count * bytes;
}

SPECIALIZED void run_vectors(bool decrypt, size_t count, size_t bytes, struct gcm_run *run,
                             struct tail *tail)
{
    const struct claes_key *key = reread(run->key);
    vector state[GROUP];
    start_counters(state, count, key, &run->at);
    run_rounds_from(3, false, state, count, key, key->rounds);
    UNROLLED
    for (size_t i = 0; i < count; i++)
        SETTLE(state[i]);
    end_vectors(decrypt, state, count, bytes, run, key, tail);
}

/* For one byte or more. The steps are independent, so the CPU overlaps them. */
SPECIALIZED void run_tail(bool decrypt, struct gcm_run run, struct tail tail, uint8_t *hash)
{
    if (tail.bytes > sizeof(vector)) {
        UNROLLED
        for (size_t halvings = 1; halvings < 4; halvings++) {
            size_t count = (size_t)GROUP >> halvings;
            if (tail.bytes > count * sizeof(vector))
                run_vectors(decrypt, count, sizeof(vector), &run, &tail);
        }
    }
    run_vectors(decrypt, 1, tail.bytes, &run, &tail);
    store_element(hash, widen(sum_of_lanes(reduce(tail.sum))));
}

SPECIALIZED void run_short(bool decrypt, struct gcm_run run, uint8_t *hash, size_t bytes)
{
    run_tail(decrypt, run, tail_of(&run, bytes), hash);
}

/* Encryption's last group is hashed amid the tail's first rounds, if there are enough of them. */
SPECIALIZED void hash_last_written(struct gcm_run *run, const uint8_t *written, struct tail *tail)
{
    enum { HALF = GROUP / 2 };
    vector state[HALF];
    if (tail->bytes <= sizeof state) {
        hash_amid_rounds(run, written, true, NULL, 0);
        return;
    }
    run->key = reread(run->key);
    start_counters(state, HALF, run->key, &run->at);
    hash_amid_rounds(run, written, true, state, HALF);
    end_vectors(false, state, HALF, sizeof(vector), run, run->key, tail);
}

enum caching { CACHED, PREFETCHED, STREAMED };

/* Transforms a group whose `state` is started, and hashes the one at `hashed`. */
SPECIALIZED void run_started(enum caching caching, struct gcm_run *run, vector *state,
                             const uint8_t *hashed, bool last)
{
    struct cursor *at = &run->at;
    if (caching != CACHED)
        prefetch_ahead(at->in, GROUP_BYTES, at->blocks * AES_BLOCK);
    if (caching == PREFETCHED && at->out != at->in)
        prefetch_ahead(at->out, GROUP_BYTES, at->blocks * AES_BLOCK);
    hash_amid_rounds(run, hashed, last, state, GROUP);
    last_round(CLAES_OP_CTR, state, GROUP, run->key, at, caching == STREAMED);
}

/* At least a group. */
SPECIALIZED void run_groups(bool decrypt, enum caching caching, struct gcm_run run, uint8_t *hash,
                            size_t bytes, struct lap *lap)
{
    struct cursor *at = &run.at;
    _Alignas(vector) uint8_t ciphertext[GROUP_BYTES]; /* A streamed group is slow to read back. */
    const uint8_t *written = at->out;
    size_t blocks = at->blocks -= at->blocks % GROUP_BLOCKS;
    vector state[GROUP], difference = {0};
    at->veil = (uint8_t)-run.hash_key->in_counter;
    if (!decrypt) {
        start_group(state, run.key, at, lap, &difference, 0);
        finish_group(CLAES_OP_CTR, 3, state, GROUP, run.key, at, false);
    }
    bool last_apart = decrypt && LANES > 1;
    while (at->blocks > (last_apart ? GROUP_BLOCKS : 0)) {
        const uint8_t *hashed = decrypt ? at->in : written;
        written = caching == STREAMED ? ciphertext : at->out;
        start_group(state, run.key, at, lap, &difference, blocks - at->blocks);
        run_started(caching, &run, state, hashed, false);
        if (caching == STREAMED && !decrypt) {
            UNROLLED
            for (size_t i = 0; i < GROUP; i++)
                store(ciphertext + i * sizeof(vector), state[i], false);
        }
    }
    if (last_apart) {
        run.key = reread(run.key);
        start_group(state, run.key, at, lap, &difference, blocks - at->blocks);
        run_started(caching, &run, state, at->in, true);
    }
    if (caching == STREAMED)
        _mm_sfence();
    struct tail tail = tail_of(&run, bytes % GROUP_BYTES);
    if (!decrypt)
        hash_last_written(&run, written, &tail);
    if (tail.bytes > 0)
        run_tail(decrypt, run, tail, hash);
    else
        store_element(hash, run.hash);
}

#define GCM_PARAMETERS                                                                             \
    const struct claes_key *key, const struct claes_hash_key *hash_key,                            \
        struct claes_gcm_state *state, const uint8_t *in, uint8_t *out, size_t bytes

/* A long run has functions of its own, so that a short one sets up no frame and wipes none. As a
 * tail call, wipe_stack would miss by the size of the lap. */
#define LONG_RUN(name, decrypt, caching)                                                           \
    static __attribute__((noinline)) void name##_body(GCM_PARAMETERS, struct lap *lap)             \
    {                                                                                              \
        run_groups(decrypt, caching, begin_run(key, hash_key, state, in, out, bytes), state->hash, \
                   bytes, lap);                                                                    \
    }                                                                                              \
    static __attribute__((noinline)) void name(GCM_PARAMETERS)                                     \
    {                                                                                              \
        struct lap lap;                                                                            \
        name##_body(key, hash_key, state, in, out, bytes, &lap);                                   \
        if (LANES < 4 || (caching) != CACHED)                                                      \
            wipe_stack((caching) != CACHED);                                                       \
        __asm__ volatile("");                                                                      \
    }

LONG_RUN(encrypt_long, false, CACHED)
LONG_RUN(decrypt_long, true, CACHED)
LONG_RUN(encrypt_prefetched, false, PREFETCHED)
LONG_RUN(decrypt_prefetched, true, PREFETCHED)
LONG_RUN(encrypt_streamed, false, STREAMED)
LONG_RUN(decrypt_streamed, true, STREAMED)

static void gcm_encrypt(GCM_PARAMETERS)
{
    if (bytes > GROUP_BYTES)
        encrypt_long(key, hash_key, state, in, out, bytes);
    else if (bytes > 0)
        run_short(false, begin_run(key, hash_key, state, in, out, bytes), state->hash, bytes);
}

static void gcm_decrypt(GCM_PARAMETERS)
{
    if (bytes > GROUP_BYTES)
        decrypt_long(key, hash_key, state, in, out, bytes);
    else if (bytes > 0)
        run_short(true, begin_run(key, hash_key, state, in, out, bytes), state->hash, bytes);
}

/* A run that is to stream is split where its output reaches a line. */
SPECIALIZED void run_gcm_uncached(GCM_PARAMETERS, claes_gcm_fn *cached, claes_gcm_fn *prefetched,
                                  claes_gcm_fn *streamed)
{
    bool streaming = bytes_to_line(out) % AES_BLOCK == 0 && worth_streaming(out, in);
    size_t head = streaming ? bytes_to_line(out) : 0;
    if (bytes < head + GROUP_BYTES) {
        cached(key, hash_key, state, in, out, bytes);
        return;
    }
    cached(key, hash_key, state, in, out, head);
    (streaming ? streamed : prefetched)(key, hash_key, state, in + head, out + head, bytes - head);
}

static void gcm_encrypt_uncached(GCM_PARAMETERS)
{
    run_gcm_uncached(key, hash_key, state, in, out, bytes, gcm_encrypt, encrypt_prefetched,
                     encrypt_streamed);
}

static void gcm_decrypt_uncached(GCM_PARAMETERS)
{
    run_gcm_uncached(key, hash_key, state, in, out, bytes, gcm_decrypt, decrypt_prefetched,
                     decrypt_streamed);
}

/* The mask's rounds overlap the end of the text's hash. */
static void gcm_finish(const struct claes_key *key, const struct claes_hash_key *hash_key,
                       const struct claes_gcm_state *state, uint64_t aad_bytes, uint64_t text_bytes,
                       uint8_t *tag)
{
    const __m128i *keys = (const __m128i *)key->words;
    size_t rounds = key->rounds;
    __m128i back = _mm_cvtsi32_si128((int)~(text_bytes / AES_BLOCK));
    __m128i mask =
        first_lane(big_endian(widen(_mm_add_epi32(first_lane(counter_of(state)), back))));
    mask ^= _mm_loadu_si128(keys);
    UNROLLED
    for (size_t round = 1; round < 14; round++) {
        if (round >= 10 && round % 2 == 0 && round == rounds)
            break;
        mask = _mm_aesenc_si128(mask, _mm_loadu_si128(keys + round));
    }
    mask = _mm_aesenclast_si128(mask, _mm_loadu_si128(keys + rounds));
    vector sum = hash_element(hash_key, state->hash, halves(8 * aad_bytes, 8 * text_bytes));
    _mm_storeu_si128((__m128i *)tag, first_lane(big_endian(sum)) ^ mask);
}
