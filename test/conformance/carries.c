/* AES's counter carries through all 128 bits, wherever in a batch or read-ahead window it falls. */
#include "test/conformance/rig.h"

#include <string.h>

enum { BLOCK = 16, CHUNKS = 4 };

static void check_next_counter(const struct test_stream *stream)
{
    struct test_keying resumed = stream->keying;
    uint8_t got[BLOCK] = {0}, want[BLOCK] = {0};
    CHECK(EVP_CIPHER_CTX_get_updated_iv(stream->context, resumed.iv, BLOCK));
    test_oracle(&resumed, 0, got, got, BLOCK);
    test_oracle(&stream->keying, (stream->offset + BLOCK - 1) / BLOCK * BLOCK, want, want, BLOCK);
    CHECK_BYTES(got, want, BLOCK);
}

/* Sends `first` bytes, then the rest of `total` in updates of `step`. */
static void check_stream(const struct rig *rig, struct test_keying keying, enum memory memory,
                         size_t first, size_t step, size_t total)
{
    struct test_stream stream = test_stream_open(&rig->claes, keying);
    for (size_t bytes = first; stream.offset < total; bytes = step) {
        size_t at = stream.offset;
        test_stream_update(&stream, rig->in[memory] + at, rig->out[memory] + at,
                           bytes < total - at ? bytes : total - at);
    }
    check_next_counter(&stream);
    test_stream_close(&stream);
}

static void check_carry(const struct rig *rig, const char *cipher, unsigned bits, size_t blocks,
                        struct test_random *random)
{
    size_t threshold = rig->arrangement->threshold;
    size_t total = CHUNKS * rig->arrangement->batch;
    size_t carry = blocks * BLOCK;
    struct test_keying keying = test_keying(cipher, random);
    enum memory memory = (enum memory)test_random_below(random, MEMORY_KINDS);
    counter_before_carry(keying.iv, bits, blocks);

    test_note("%s, %u bits wrap after %zu blocks, memory %d", cipher, bits, blocks, memory);
    check_stream(rig, keying, memory, total, 0, total);
    /* An update ends just before the carry, on it, or inside the block after it. */
    check_stream(rig, keying, memory, carry + 5 * test_random_below(random, 3) - 5, total, total);
    if (threshold != 0)
        check_stream(rig, keying, memory, 1, threshold / 4 + test_random_below(random, 2), total);
}

int main(int argc, char **argv)
{
    static const char *const ciphers[] = {"AES-128-CTR", "AES-192-CTR", "AES-256-CTR"};
    struct rig rig = rig_open(argc, argv, CHUNKS);
    struct test_random random = {3};
    size_t batch = rig.arrangement->batch / BLOCK;
    /* Read-ahead windows start where the stream passes the threshold. */
    size_t window = batch + rig.arrangement->threshold / BLOCK % (2 * batch);
    const size_t places[] = {1,
                             2,
                             7,
                             33,
                             batch / 2,
                             batch - 1,
                             batch,
                             batch + 1,
                             2 * batch,
                             window - 1,
                             window,
                             window + 1,
                             3 * batch + 5,
                             CHUNKS * batch - 1,
                             CHUNKS * batch};
    for (enum memory memory = 0; memory < MEMORY_KINDS; memory++)
        test_random_fill(&random, rig.in[memory], rig.capacity);

    for (unsigned bits = 32; bits <= 128; bits += 32)
        for (size_t i = 0; i < COUNT(places); i++)
            check_carry(&rig, ciphers[(i + bits / 32) % COUNT(ciphers)], bits, places[i], &random);
    rig_close(&rig);
    return 0;
}
