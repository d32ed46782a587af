/* A GCM routine against SP 800-38D's own steps, over lengths, placements and counters. */
#include "test/host/host_test.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK = 16, WIDEST_LOOP = 32, MOST_BLOCKS = MAX_BYTES / BLOCK };

/* One key and counter, with the texts and the hash before each block. */
struct message {
    const struct subject *subject;
    const struct claes_gcm_routine *gcm;
    struct claes_counter counter;
    _Alignas(16) uint32_t misaligner; /* Leaves `key` only the 4-byte alignment it is promised. */
    struct claes_key key;
    struct claes_hash_key hash_key;
    uint8_t text[2][MAX_BYTES]; /* The input of CLAES_OP_ENCRYPT, and that of CLAES_OP_DECRYPT. */
    uint8_t hashes[MOST_BLOCKS + 1][BLOCK];
};

/* The standard's algorithm 1, bit by bit. */
static void multiply(uint8_t *x, const uint8_t *y)
{
    uint8_t z[BLOCK] = {0}, v[BLOCK];
    memcpy(v, y, BLOCK);
    for (size_t bit = 0; bit < 128; bit++) {
        for (size_t i = 0; (x[bit / 8] & 0x80 >> bit % 8) && i < BLOCK; i++)
            z[i] ^= v[i];
        bool overflow = v[BLOCK - 1] & 1;
        for (size_t i = BLOCK - 1; i > 0; i--)
            v[i] = (uint8_t)(v[i] >> 1 | v[i - 1] << 7);
        v[0] = (uint8_t)(v[0] >> 1 ^ (overflow ? 0xe1 : 0));
    }
    memcpy(x, z, BLOCK);
}

static void absorb(const struct message *message, uint8_t *hash, const uint8_t *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash[i] ^= data[i];
    multiply(hash, message->hash_key.h);
}

static struct claes_counter advanced(struct claes_counter counter, size_t blocks)
{
    counter.low = counter.low >> 32 << 32 | (uint32_t)(counter.low + blocks);
    return counter;
}

static void set_key(struct message *message, const uint8_t *raw, size_t bytes)
{
    uint8_t h[BLOCK] = {0};
    message->subject->routine->expand(&message->key, raw, bytes, false);
    message->gcm->expand(&message->hash_key, &message->key);
    message->subject->reference->run[CLAES_OP_ENCRYPT](&message->key, h, h, 1, message->counter);
    require(memcmp(message->hash_key.h, h, BLOCK) == 0, "H of a %zu-byte key is wrong", bytes);
}

static void prepare(struct message *message, size_t key_bytes, size_t blocks)
{
    uint8_t raw[32];
    fill_random(raw, key_bytes);
    set_key(message, raw, key_bytes);
    fill_random(message->text[CLAES_OP_ENCRYPT], blocks * BLOCK);
    fill_random(message->hashes[0], BLOCK);
    for (size_t i = 0; i < blocks; i++) {
        uint8_t *cipher = message->text[CLAES_OP_DECRYPT] + i * BLOCK;
        message->subject->reference->run[CLAES_OP_CTR](&message->key,
                                                       message->text[CLAES_OP_ENCRYPT] + i * BLOCK,
                                                       cipher, 1, advanced(message->counter, i));
        absorb(message, memcpy(message->hashes[i + 1], message->hashes[i], BLOCK), cipher, BLOCK);
    }
}

/* Runs `bytes` of the message, from block `first` on, in each direction and form. */
static void check_bytes(const struct message *message, struct placement placement, size_t first,
                        size_t bytes)
{
    struct claes_counter counter = advanced(message->counter, first);
    struct claes_counter next = advanced(counter, bytes / BLOCK);
    size_t last = first + bytes / BLOCK;
    uint8_t expected[BLOCK];
    memcpy(expected, message->hashes[last], BLOCK);
    if (bytes % BLOCK != 0)
        absorb(message, expected, message->text[CLAES_OP_DECRYPT] + last * BLOCK, bytes % BLOCK);
    for (int op = CLAES_OP_ENCRYPT; op <= CLAES_OP_DECRYPT; op++) {
        claes_gcm_fn *forms[] = {message->gcm->run[op], message->gcm->run_uncached[op]};
        for (size_t form = 0; form < (forms[0] == forms[1] ? 1 : 2); form++) {
            char what[100];
            struct {
                _Alignas(16) uint64_t misaligner;
                struct claes_gcm_state state;
            } at = {.state.counter = counter};
            memcpy(at.state.hash, message->hashes[first], BLOCK);
            snprintf(what, sizeof what, "%s, op %d, %" PRIu32 " rounds, counter %" PRIx64,
                     form == 0 ? "run" : "run_uncached", op, message->key.rounds, counter.low);
            struct trial trial = begin_trial(placement, message->text[op] + first * BLOCK, bytes);
            forms[form](&message->key, &message->hash_key, &at.state, trial.in, trial.out, bytes);
            end_trial(&trial, message->text[!op] + first * BLOCK, what);
            require(memcmp(at.state.hash, expected, BLOCK) == 0 &&
                        at.state.counter.high == next.high && at.state.counter.low == next.low,
                    "%s: wrong state after %zu bytes, placement kind %d, in at %zu, out at %zu",
                    what, bytes, (int)placement.kind, placement.in_offset, placement.out_offset);
        }
    }
}

static void check(const struct message *message, struct placement placement, size_t first,
                  size_t blocks)
{
    check_bytes(message, placement, first, blocks * BLOCK);
}

static void check_lengths(const struct message *message)
{
    for (size_t i = 0; i < usual_placement_count; i++) {
        for (size_t blocks = 0; blocks <= 3 * WIDEST_LOOP + 8; blocks++)
            check(message, usual_placements[i], 0, blocks);
        check(message, usual_placements[i], 0, MOST_BLOCKS - i);
    }
}

/* Every length in bytes, from and up to a guard page, and in place. */
static void check_partial_blocks(const struct message *message)
{
    for (size_t bytes = 1; bytes <= (2 * WIDEST_LOOP + 1) * BLOCK; bytes++) {
        check_bytes(message, (struct placement){APART, 0, 0}, 0, bytes);
        check_bytes(message, (struct placement){APART_LATE, 0, 0}, 0, bytes);
        check_bytes(message, (struct placement){TOGETHER, bytes % 3, 0}, 0, bytes);
    }
}

/* Every alignment within a cache line, and every distance up to past the widest loop's bytes. */
static void check_placements(const struct message *message)
{
    size_t blocks = 3 * WIDEST_LOOP - 1;
    for (size_t offset = 0; offset < 64; offset++) {
        check(message, (struct placement){APART, offset, 0}, 0, blocks);
        check(message, (struct placement){APART, 0, offset}, 0, blocks);
        check(message, (struct placement){TOGETHER, offset, offset}, 0, blocks);
    }
    for (size_t distance = 1; distance <= (WIDEST_LOOP + 1) * BLOCK; distance++)
        check(message, (struct placement){TOGETHER, distance, 0}, 0, blocks);
}

/* Every length in bytes, ending at a guard page. */
static void check_hashing(const struct message *message)
{
    const uint8_t *data = message->text[CLAES_OP_DECRYPT];
    for (size_t bytes = 0; bytes <= MAX_BYTES; bytes += bytes < 1200 ? 1 : 1205) {
        uint8_t got[BLOCK], expected[BLOCK];
        memcpy(expected, message->hashes[bytes / BLOCK], BLOCK);
        if (bytes % BLOCK != 0)
            absorb(message, expected, data + bytes - bytes % BLOCK, bytes % BLOCK);
        memcpy(got, message->hashes[0], BLOCK);
        message->gcm->hash(&message->hash_key, got, guarded_copy(data, bytes), bytes);
        require(memcmp(got, expected, BLOCK) == 0, "wrong hash of %zu bytes", bytes);
    }
}

/* Puts the carry out of each of the counter's four bytes at every place in the loops. The last is
 * the wrap, which must leave the other twelve alone. */
static void check_carries(struct message *message, size_t key_bytes)
{
    size_t span = 2 * WIDEST_LOOP;
    for (unsigned bits = 8; bits <= 32; bits += 8) {
        uint32_t start = (uint32_t)(((uint64_t)1 << bits) - span);
        message->counter = (struct claes_counter){0xfedcba98ffffffff, 0xffffffff00000000 | start};
        prepare(message, key_bytes, 2 * span);
        for (size_t first = 0; first < span; first++) {
            check(message, usual_placements[first % usual_placement_count], first, span - 1);
            check(message, usual_placements[0], first, span - first + 1);
        }
    }
}

/* Long runs reuse the first rounds of 256 blocks before. Starts them at each value of the counter's
 * last byte, with the wrap on the way. */
static void check_laps(struct message *message)
{
    message->counter = (struct claes_counter){0xfedcba98ffffffff, UINT64_MAX - 511};
    prepare(message, 16, 900);
    for (size_t first = 0; first < 256; first++)
        check(message, usual_placements[first % usual_placement_count], first,
              256 + first * 5 % 384);
    message->hash_key.in_counter = true; /* That does without. */
    for (size_t first = 0; first < 256; first += 17)
        check(message, usual_placements[first % usual_placement_count], first, 600);
}

static void check_product(const struct claes_gcm_routine *gcm, const uint8_t *a, const uint8_t *b)
{
    uint8_t got[BLOCK], expected[BLOCK];
    multiply(memcpy(expected, a, BLOCK), b);
    memcpy(got, a, BLOCK);
    gcm->multiply(got, a == b ? got : guarded_copy(b, BLOCK));
    require(memcmp(got, expected, BLOCK) == 0, "wrong %s", a == b ? "square" : "product");
}

/* Dense factors matter to a routine that is built on integer products, whose sums may carry. */
static void check_products(const struct claes_gcm_routine *gcm)
{
    for (size_t i = 0; i < 1024; i++) {
        uint8_t random[BLOCK], sparse[BLOCK] = {0}, dense[BLOCK], full[BLOCK];
        fill_random(random, BLOCK);
        memset(full, 0xff, BLOCK);
        memset(dense, 0xff, BLOCK);
        sparse[i / 8 % BLOCK] = (uint8_t)(1 << i % 8);
        dense[i / 8 % BLOCK] ^= (uint8_t)(1 << i % 8);
        const uint8_t *factors[] = {random, sparse, dense, full};
        for (size_t pair = 0; pair < (i < 128 ? 16 : 4); pair++)
            check_product(gcm, factors[pair / 4], factors[pair % 4]);
    }
}

/* Test case 3 of McGrew and Viega's specification. */
static void check_answer(struct message *message)
{
    uint8_t raw[BLOCK], plain[64], cipher[64], tag[BLOCK];
    uint8_t got[BLOCK];
    struct claes_gcm_state state = {.counter = {0xcafebabefacedbad, 0xdecaf88800000002}};
    set_key(message, raw, from_hex(raw, "feffe9928665731c6d6a8f9467308308"));
    from_hex(plain, "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
                    "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b391aafd255");
    from_hex(cipher, "42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e"
                     "21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e091473f5985");
    from_hex(tag, "4d5c2af327cd64a62cf35abd2ba6fab4");

    struct trial trial = begin_trial(usual_placements[0], plain, sizeof plain);
    message->gcm->run[CLAES_OP_ENCRYPT](&message->key, &message->hash_key, &state, trial.in,
                                        trial.out, sizeof plain);
    end_trial(&trial, cipher, "test case 3");
    message->gcm->finish(&message->key, &message->hash_key, &state, 0, sizeof plain, got);
    require(memcmp(got, tag, BLOCK) == 0, "test case 3: wrong tag");
}

void test_gcm(const struct subject *subject)
{
    static struct message message;
    message.subject = subject;
    message.gcm = subject->routine->gcm;
    check_answer(&message);
    check_products(message.gcm);
    check_laps(&message);
    for (size_t key_bytes = 16; key_bytes <= 32; key_bytes += 8) {
        fill_random((uint8_t *)&message.counter, sizeof message.counter);
        prepare(&message, key_bytes, MOST_BLOCKS);
        check_lengths(&message);
        check_hashing(&message);
        if (key_bytes == 16) {
            check_partial_blocks(&message);
            check_placements(&message);
        }
        check_carries(&message, key_bytes);
    }
}
