/* Updates that span several chunks of the automatic size and outgrow the CPU's caches. */
#include "test/conformance/rig.h"

static void check_large(const struct rig *rig, struct test_keying keying, enum memory memory,
                        size_t bytes, size_t offset, bool in_place)
{
    struct test_random random = {bytes};
    uint8_t *in = rig->in[memory] + offset;
    CHECK(offset + bytes <= rig->capacity);
    test_note("%s, encrypt %d, %zu bytes at %zu in memory %d, in place %d", keying.cipher->name,
              keying.encrypt, bytes, offset, memory, in_place);
    test_random_fill(&random, in, bytes);

    struct test_counters before = test_counters(&rig->claes);
    struct test_stream stream = test_stream_open(&rig->claes, keying);
    uint8_t *out = in_place ? in : rig->out[memory] + 3 * offset;
    test_stream_update(&stream, in, out, bytes);
    test_stream_close(&stream);
    rig_check_counted(rig, before, out, bytes);
}

int main(int argc, char **argv)
{
    struct rig rig = rig_open(argc, argv, 640);
    struct test_random random = {2};
    for (enum memory memory = 0; memory < MEMORY_KINDS; memory++) {
        struct test_keying ctr = test_keying("AES-128-CTR", &random);
        struct test_keying ecb = test_keying("AES-128-ECB", &random);
        check_large(&rig, ctr, memory, 8 * MIB - 16, 5, false);
        counter_before_carry(ctr.iv, 64, 21 * MIB / 16 + 3);
        check_large(&rig, ctr, memory, 40 * MIB + 48, 0, memory == MEMORY_CLAES);
        check_large(&rig, ecb, memory, 40 * MIB + 16, 16, false);
        ecb.encrypt = false;
        check_large(&rig, ecb, memory, 16 * MIB + 16, 7, true);
    }
    check_large(&rig, test_keying("MAGMA-CTR", &random), MEMORY_ORDINARY, 4 * MIB + 8, 1, false);
    rig_close(&rig);
    return 0;
}
