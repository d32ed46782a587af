/* A routine against the reference's single blocks, over lengths, placements and counters. */
#include "test/host/host_test.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { WIDEST_LOOP = 32 }; /* In blocks. */

/* One key, operation and counter, with the output that they must give. */
struct stream {
    const struct subject *subject;
    size_t key_bytes;
    enum claes_op op;
    struct claes_counter counter;
    _Alignas(16) uint32_t misaligner; /* Leaves `key` only the 4-byte alignment it is promised. */
    struct claes_key key;
    uint8_t input[MAX_BYTES];
    uint8_t expected[MAX_BYTES];
};

static void check_schedules(const struct subject *subject, size_t key_bytes)
{
    for (unsigned i = 0; i < 200; i++) {
        uint8_t raw[32];
        struct claes_key got;
        struct claes_key wanted;
        bool decrypt = i % 2 == 1;
        fill_random(raw, key_bytes);
        subject->routine->expand(&got, guarded_copy(raw, key_bytes), key_bytes, decrypt);
        subject->reference->expand(&wanted, raw, key_bytes, decrypt);
        size_t words = subject->block_bytes == 8 ? wanted.rounds : 4 * (wanted.rounds + 1);
        require(got.rounds == wanted.rounds && memcmp(got.words, wanted.words, 4 * words) == 0,
                "the schedule of a %zu-byte key differs (decrypt: %d)", key_bytes, decrypt);
    }
}

/* Only single-block encryption is trusted: decryption must undo it, and CTR is built on it here. */
static void prepare(struct stream *stream, size_t blocks)
{
    const struct subject *subject = stream->subject;
    size_t size = subject->block_bytes;
    bool decrypt = stream->op == CLAES_OP_DECRYPT;
    uint8_t *plain = decrypt ? stream->expected : stream->input;
    uint8_t *cipher = decrypt ? stream->input : stream->expected;
    uint8_t raw[32];
    struct claes_key key;

    fill_random(raw, stream->key_bytes);
    fill_random(plain, blocks * size);
    subject->reference->expand(&key, raw, stream->key_bytes, false);
    subject->routine->expand(&stream->key, raw, stream->key_bytes, decrypt);
    for (size_t i = 0; i < blocks; i++, plain += size, cipher += size) {
        uint8_t counter[16];
        for (size_t byte = 0; byte < 8; byte++) {
            counter[7 - byte] = (uint8_t)(stream->counter.high >> 8 * byte);
            counter[15 - byte] = (uint8_t)((stream->counter.low + i) >> 8 * byte);
        }
        const uint8_t *block = stream->op == CLAES_OP_CTR ? counter + 16 - size : plain;
        subject->reference->run[CLAES_OP_ENCRYPT](&key, block, cipher, 1, stream->counter);
        for (size_t byte = 0; stream->op == CLAES_OP_CTR && byte < size; byte++)
            cipher[byte] ^= plain[byte];
    }
}

/* Runs `blocks` blocks of the stream, from block `first` on. */
static void check(const struct stream *stream, struct placement placement, size_t first,
                  size_t blocks)
{
    const struct claes_routine *routine = stream->subject->routine;
    claes_blocks_fn *forms[] = {routine->run[stream->op], routine->run_uncached[stream->op]};
    size_t size = stream->subject->block_bytes;
    struct claes_counter counter = {stream->counter.high, stream->counter.low + first};

    for (size_t form = 0; form < (forms[0] == forms[1] ? 1 : 2); form++) {
        char what[100];
        snprintf(what, sizeof what, "%s, op %d, %zu-byte key, counter %" PRIx64,
                 form == 0 ? "run" : "run_uncached", (int)stream->op, stream->key_bytes,
                 counter.low);
        struct trial trial = begin_trial(placement, stream->input + first * size, blocks * size);
        forms[form](&stream->key, trial.in, trial.out, blocks, counter);
        end_trial(&trial, stream->expected + first * size, what);
    }
}

static void check_lengths(struct stream *stream)
{
    size_t most = MAX_BYTES / stream->subject->block_bytes;
    fill_random((uint8_t *)&stream->counter, sizeof stream->counter);
    prepare(stream, most);
    for (size_t i = 0; i < usual_placement_count; i++) {
        for (size_t blocks = 0; blocks <= 2 * WIDEST_LOOP + 8; blocks++)
            check(stream, usual_placements[i], 0, blocks);
        check(stream, usual_placements[i], 0, most - i);
    }
}

/* Every alignment within a cache line, and every distance up to past the widest loop's bytes. */
static void check_placements(const struct stream *stream)
{
    size_t blocks = 2 * WIDEST_LOOP - 1;
    for (size_t offset = 0; offset < 64; offset++) {
        check(stream, (struct placement){APART, offset, 0}, 0, blocks);
        check(stream, (struct placement){APART, 0, offset}, 0, blocks);
        check(stream, (struct placement){TOGETHER, offset, offset}, 0, blocks);
    }
    for (size_t distance = 1; distance <= (WIDEST_LOOP + 1) * 16; distance++)
        check(stream, (struct placement){TOGETHER, distance, 0}, 0, blocks);
}

/* Puts the carry into each byte of the low half at every place in the loops, and ends runs of
 * every length on the last counter before that half wraps. */
static void check_carries(struct stream *stream)
{
    size_t span = 2 * WIDEST_LOOP;
    for (unsigned bits = 8; bits <= 64; bits += 8) {
        uint64_t carry = bits < 64 ? (uint64_t)1 << bits : 0;
        size_t after = bits < 64 ? span : 0;
        stream->counter = (struct claes_counter){0xfedcba98ffffffff, carry - span};
        prepare(stream, span + after);
        for (size_t first = 0; first < span; first++) {
            size_t blocks = after > 0 ? span - 1 : span - first;
            check(stream, usual_placements[first % usual_placement_count], first, blocks);
            check(stream, usual_placements[0], first, span - first + after / span);
        }
    }
}

/* Long runs reuse the first rounds of 256 blocks before. Starts them at each value of the counter's
 * last byte, with a carry into each of the others on the way. */
static void check_laps(struct stream *stream)
{
    for (unsigned bits = 16; bits < 64; bits += 8) {
        stream->counter = (struct claes_counter){0xfedcba98ffffffff, ((uint64_t)1 << bits) - 512};
        prepare(stream, 1100);
        for (size_t first = bits / 8 - 2; first < 256; first += 6)
            check(stream, usual_placements[first % usual_placement_count], first,
                  511 + first * 5 % 333);
    }
}

void test_sweeps(const struct subject *subject)
{
    static struct stream stream;
    stream.subject = subject;
    for (size_t key_bytes = subject->shortest_key; key_bytes <= 32; key_bytes += 8) {
        check_schedules(subject, key_bytes);
        stream.key_bytes = key_bytes;
        for (stream.op = 0; stream.op <= CLAES_OP_CTR; stream.op++) {
            check_lengths(&stream);
            if (key_bytes == subject->shortest_key)
                check_placements(&stream);
            if (stream.op == CLAES_OP_CTR)
                check_carries(&stream);
            if (stream.op == CLAES_OP_CTR && key_bytes == 16)
                check_laps(&stream);
        }
    }
}
