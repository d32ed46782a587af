/* Single updates with sizes round the edges of blocks, vectors, the threshold and chunks. */
#include "test/conformance/rig.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CHUNKS = 9, MARGIN = 64, UNTOUCHED = 0xa5 };

/* Every size is a prefix of one message, so the oracle runs once. */
struct message {
    struct test_keying keying;
    uint8_t *plain;
    uint8_t *want;
};

static void check_size(const struct rig *rig, const struct message *message, size_t bytes,
                       struct test_random *random)
{
    const struct test_cipher *cipher = message->keying.cipher;
    enum memory from = (enum memory)test_random_below(random, MEMORY_KINDS);
    enum memory to = test_random_below(random, 8) == 0 ? MEMORY_CLAES - from : from;
    bool in_place = test_random_below(random, 3) == 0;
    bool aligned = test_random_below(random, 2) == 0;
    uint8_t *out = rig->out[to] + MARGIN + (aligned ? 0 : test_random_below(random, 64));
    uint8_t *in = in_place ? out : rig->in[from] + (aligned ? 0 : test_random_below(random, 64));
    size_t whole = bytes - bytes % cipher->block_bytes;
    size_t produced = cipher->iv_bytes == 0 ? whole : bytes;
    uint8_t above[MARGIN];
    int length;

    test_note("%s, encrypt %d, %zu bytes from %p (memory %d) to %p (memory %d)", cipher->name,
              message->keying.encrypt, bytes, (void *)in, from, (void *)out, to);
    memset(out - MARGIN, UNTOUCHED, bytes + 2 * MARGIN);
    memcpy(in, message->plain, bytes);
    memcpy(above, out + produced, MARGIN);

    struct test_counters before = test_counters(&rig->claes);
    struct test_stream stream = test_stream_open(&rig->claes, message->keying);
    CHECK(EVP_CipherUpdate(stream.context, out, &length, in, (int)bytes));
    test_stream_close(&stream);

    CHECK_EQUAL(length, produced);
    CHECK_BYTES(out, message->want, produced);
    CHECK_BYTES(out + produced, above, MARGIN);
    for (const uint8_t *below = out - MARGIN; below < out; below++)
        CHECK_EQUAL(*below, UNTOUCHED);
    if (!in_place)
        CHECK_BYTES(in, message->plain, bytes);
    if (bytes == produced)
        rig_check_counted(rig, before, out, bytes);
}

static void check_round(const struct rig *rig, const struct message *message, size_t edge,
                        struct test_random *random)
{
    size_t block = message->keying.cipher->block_bytes;
    const size_t sizes[] = {edge - block, edge - 1, edge, edge + 1, edge + block};
    for (size_t i = 0; i < COUNT(sizes); i++)
        check_size(rig, message, sizes[i], random);
}

static void check_cipher(const struct rig *rig, struct test_keying keying,
                         struct test_random *random)
{
    static const size_t chunk_counts[] = {1, 2, 3, 4, MOST_CHUNKS};
    const struct arrangement *arrangement = rig->arrangement;
    size_t block = keying.cipher->block_bytes;
    size_t most = MOST_CHUNKS * arrangement->batch + block;
    struct message message = {keying, test_alloc(most), test_alloc(most)};
    test_random_fill(random, message.plain, most);
    test_oracle(&keying, 0, message.plain, message.want, most);

    for (size_t bytes = 0; bytes <= 2 * block + 1; bytes++)
        check_size(rig, &message, bytes, random);
    for (size_t blocks = 3; blocks <= 65; blocks++)
        check_size(rig, &message, blocks * block, random);
    if (arrangement->threshold != 0)
        check_round(rig, &message, arrangement->threshold, random);
    for (size_t i = 0; i < COUNT(chunk_counts); i++)
        check_round(rig, &message, chunk_counts[i] * arrangement->batch, random);
    free(message.plain);
    free(message.want);
}

int main(int argc, char **argv)
{
    struct rig rig = rig_open(argc, argv, MOST_CHUNKS);
    struct test_random random = {1};
    for (size_t i = 0; i < TEST_CIPHERS; i++) {
        struct test_keying keying = test_keying(test_ciphers[i].name, &random);
        check_cipher(&rig, keying, &random);
        keying.encrypt = false;
        if (keying.cipher->iv_bytes == 0)
            check_cipher(&rig, keying, &random);
    }
    rig_close(&rig);
    return 0;
}
