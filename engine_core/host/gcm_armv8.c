/* GCM by the Armv8 AES and PMULL instructions, on little-endian AArch64.
 *
 * An element is a block with its bytes reversed. That makes GHASH into RFC 8452's POLYVAL, whose
 * products need no bit reversal, provided that one factor has first been multiplied by x. */
#include "engine_core/host/routines.h"

#if defined(CLAES_ARM)
#include "engine_core/host/aes_armv8.h"

#include <string.h>

#define POLYNOMIAL UINT64_C(0xc200000000000000) /* Its terms from x^64 to x^127. */

/* A sum of 256-bit products that has not been reduced yet. */
struct sum {
    uint8x16_t low, middle, high;
};

static inline uint8x16_t swap_halves(uint8x16_t value)
{
    return vextq_u8(value, value, 8);
}

static inline uint8x16_t load_element(const uint8_t *block)
{
    return swap_halves(vrev64q_u8(vld1q_u8(block)));
}

static inline void store_element(uint8_t *block, uint8x16_t element)
{
    vst1q_u8(block, vrev64q_u8(swap_halves(element)));
}

static inline uint8x16_t times_x(uint8x16_t element)
{
    uint64x2_t halves = vreinterpretq_u64_u8(element);
    uint64x2_t carries = vshrq_n_u64(vextq_u64(halves, halves, 1), 63);
    uint64x2_t overflow = vcltzq_s64(vdupq_laneq_s64(vreinterpretq_s64_u8(element), 1));
    uint64x2_t terms = vandq_u64(overflow, vcombine_u64(vcreate_u64(0), vcreate_u64(POLYNOMIAL)));
    return vreinterpretq_u8_u64(veorq_u64(vorrq_u64(vshlq_n_u64(halves, 1), carries), terms));
}

static inline uint8x16_t low_product(uint8x16_t a, uint8x16_t b)
{
    return vreinterpretq_u8_p128(vmull_p64(vgetq_lane_p64(vreinterpretq_p64_u8(a), 0),
                                           vgetq_lane_p64(vreinterpretq_p64_u8(b), 0)));
}

static inline uint8x16_t high_product(uint8x16_t a, uint8x16_t b)
{
    return vreinterpretq_u8_p128(vmull_high_p64(vreinterpretq_p64_u8(a), vreinterpretq_p64_u8(b)));
}

SPECIALIZED void add_product(struct sum *sum, uint8x16_t a, uint8x16_t b)
{
    uint8x16_t swapped = swap_halves(a);
    sum->low = veorq_u8(sum->low, low_product(a, b));
    sum->high = veorq_u8(sum->high, high_product(a, b));
    sum->middle =
        veorq_u8(sum->middle, veorq_u8(low_product(swapped, b), high_product(swapped, b)));
}

/* Divides by x^64, modulo the polynomial. */
static inline uint8x16_t fold(uint8x16_t value)
{
    uint8x16_t terms = vreinterpretq_u8_u64(vdupq_n_u64(POLYNOMIAL));
    return veorq_u8(swap_halves(value), low_product(value, terms));
}

SPECIALIZED uint8x16_t reduce(const struct sum *sum)
{
    return veorq_u8(sum->high, fold(veorq_u8(sum->middle, fold(sum->low))));
}

static inline uint8x16_t product(uint8x16_t a, uint8x16_t b)
{
    struct sum sum = {0};
    add_product(&sum, a, b);
    return reduce(&sum);
}

static void multiply(uint8_t *a, const uint8_t *b)
{
    store_element(a, product(load_element(a), times_x(load_element(b))));
}

/* Words 2i and 2i + 1 of `powers` are the element H^(i + 1), times x. */
static void expand(struct claes_hash_key *hash_key, const struct claes_key *key)
{
    hash_key->in_counter = false;
    memset(hash_key->h, 0, AES_BLOCK);
    claes_aes_armv8.run[CLAES_OP_ENCRYPT](key, hash_key->h, hash_key->h, 1,
                                          (struct claes_counter){0});
    uint8x16_t first = times_x(load_element(hash_key->h)), power = first;
    for (size_t i = 0; i < GROUP; i++, power = product(power, first))
        vst1q_u64(&hash_key->powers[2 * i], vreinterpretq_u64_u8(power));
}

/* Block `i` of `count` that share one reduction. The state joins the first. */
SPECIALIZED void add_block(struct sum *sum, const struct claes_hash_key *hash_key, uint8x16_t hash,
                           const uint8_t *data, size_t i, size_t count)
{
    uint8x16_t block = load_element(data + i * AES_BLOCK);
    add_product(sum, i == 0 ? veorq_u8(block, hash) : block,
                vreinterpretq_u8_u64(vld1q_u64(&hash_key->powers[2 * (count - 1 - i)])));
}

/* For 1 to GROUP blocks. */
static inline uint8x16_t hash_group(const struct claes_hash_key *hash_key, uint8x16_t hash,
                                    const uint8_t *data, size_t count)
{
    struct sum sum = {0};
    add_block(&sum, hash_key, hash, data, 0, count);
    for (size_t i = 1; i < count; i++)
        add_block(&sum, hash_key, hash, data, i, count);
    return reduce(&sum);
}

static void hash_data(const struct claes_hash_key *hash_key, uint8_t *state, const uint8_t *data,
                      size_t bytes)
{
    /* Copied first: across a call, the state would be kept on the stack. */
    uint8_t last[AES_BLOCK] = {0};
    if (bytes % AES_BLOCK != 0)
        memcpy(last, data + bytes - bytes % AES_BLOCK, bytes % AES_BLOCK);

    uint8x16_t hash = load_element(state);
    for (size_t count; bytes >= AES_BLOCK; data += count * AES_BLOCK, bytes -= count * AES_BLOCK) {
        count = bytes / AES_BLOCK < GROUP ? bytes / AES_BLOCK : GROUP;
        hash = hash_group(hash_key, hash, data, count);
    }
    if (bytes > 0)
        hash = hash_group(hash_key, hash, last, 1);
    store_element(state, hash);
}

/* `counter` holds a counter block as four numbers, so that the last wraps by itself. */
SPECIALIZED void take_counters(uint8x16_t *state, size_t count, uint32x4_t *counter)
{
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        state[i] = vrev32q_u8(vreinterpretq_u8_u32(*counter));
        *counter = vaddq_u32(*counter, (uint32x4_t){0, 0, 0, 1});
    }
}

/* One group of CTR, with a block of the group at `hashed` multiplied after each early round. */
SPECIALIZED uint8x16_t run_stitched(const struct claes_key *key,
                                    const struct claes_hash_key *hash_key, uint8x16_t hash,
                                    const uint8_t *hashed, const uint8_t *in, uint8_t *out,
                                    uint32x4_t *counter)
{
    uint8x16_t state[GROUP];
    struct sum sum = {0};
    take_counters(state, GROUP, counter);
    UNROLLED
    for (size_t round = 0; round < GROUP; round++) {
        run_round(CLAES_OP_CTR, GROUP, state, key, round);
        add_block(&sum, hash_key, hash, hashed, round, GROUP);
        /* Otherwise the compiler loads every key and power first, and spills them to the stack. */
        __asm__ volatile("" : "+w"(sum.low), "+w"(sum.middle), "+w"(sum.high) : : "memory");
    }
    hash = reduce(&sum);
    finish_group(CLAES_OP_CTR, GROUP, state, key, GROUP, in, out);
    return hash;
}

/* CTR alone, on fewer than two groups. */
SPECIALIZED void run_unhashed(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                              size_t blocks, uint32x4_t *counter)
{
    UNROLLED
    for (size_t halvings = 0; halvings < 4; halvings++) {
        size_t count = (size_t)GROUP >> halvings;
        if (blocks & count) {
            uint8x16_t state[GROUP];
            take_counters(state, count, counter);
            finish_group(CLAES_OP_CTR, count, state, key, 0, in, out);
            in += count * AES_BLOCK;
            out += count * AES_BLOCK;
        }
    }
}

/* Decryption hashes the group that it works on. Encryption hashes the one before, so its first
 * group has nothing to hash, and its last is hashed at the end. */
SPECIALIZED void run_gcm(bool decrypting, const struct claes_key *key,
                         const struct claes_hash_key *hash_key, uint8_t *state, const uint8_t *in,
                         uint8_t *out, size_t blocks, struct claes_counter first)
{
    const size_t step = GROUP * AES_BLOCK, bytes = blocks * AES_BLOCK;
    uint32x4_t counter = vrev64q_u32(vcombine_u32(vcreate_u32(first.high), vcreate_u32(first.low)));
    size_t done = 0, lag = 0;
    if (!decrypting && blocks >= GROUP) {
        run_unhashed(key, in, out, GROUP, &counter);
        done = lag = step;
    }

    const uint8_t *unhashed = decrypting ? in : out;
    uint8x16_t hash = load_element(state);
    for (; bytes - done >= step; done += step, unhashed += step)
        hash = run_stitched(key, hash_key, hash, unhashed, in + done, out + done, &counter);

    size_t left = blocks % GROUP;
    if (lag > 0)
        hash = hash_group(hash_key, hash, unhashed, GROUP);
    if (!decrypting)
        run_unhashed(key, in + done, out + done, left, &counter);
    if (left > 0)
        hash = hash_group(hash_key, hash, unhashed + lag, left);
    if (decrypting)
        run_unhashed(key, in + done, out + done, left, &counter);
    store_element(state, hash);
}

static void ctr_blocks(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                       struct claes_counter counter)
{
    claes_aes_armv8.run[CLAES_OP_CTR](key, in, out, blocks, counter);
}

#include "engine_core/host/gcm_entries.h"

const struct claes_gcm_routine claes_gcm_armv8 = {expand,
                                                  multiply,
                                                  hash_data,
                                                  gcm_finish,
                                                  {gcm_encrypt, gcm_decrypt},
                                                  {gcm_encrypt, gcm_decrypt}};
#endif
