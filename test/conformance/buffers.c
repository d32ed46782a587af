/* Buffers that overlap, and buffers that end where memory does. */
#include "test/conformance/rig.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CHUNKS = 3 };

/* One update whose output lies `shift` bytes above its input, after `held` bytes of an earlier one.
 * Unlike the default provider, claes is right even where the output overruns unread input. */
static void check_overlap(const struct rig *rig, struct test_keying keying, size_t held,
                          ptrdiff_t shift, size_t bytes, struct test_random *random)
{
    size_t block = keying.cipher->block_bytes;
    bool ecb = keying.cipher->iv_bytes == 0;
    size_t total = ecb ? (held + bytes) / block * block : held + bytes;
    size_t early = ecb ? 0 : held;
    enum memory memory = (enum memory)test_random_below(random, MEMORY_KINDS);
    uint8_t *in = rig->in[memory] + (shift < 0 ? -shift : 0);
    uint8_t *plain = test_alloc(held + bytes);
    uint8_t *want = test_alloc(total);
    uint8_t first[32];
    int length;

    test_note("%s, encrypt %d, %zu + %zu bytes, shift %td, memory %d", keying.cipher->name,
              keying.encrypt, held, bytes, shift, memory);
    test_random_fill(random, plain, held + bytes);
    test_oracle(&keying, 0, plain, want, total);
    memcpy(in, plain + held, bytes);

    struct test_stream stream = test_stream_open(&rig->claes, keying);
    CHECK(EVP_CipherUpdate(stream.context, first, &length, plain, (int)held));
    CHECK_EQUAL(length, early);
    CHECK(EVP_CipherUpdate(stream.context, in + shift, &length, in, (int)bytes));
    CHECK_EQUAL(length, total - early);
    CHECK_BYTES(in + shift, want + early, total - early);
    test_stream_close(&stream);
    free(plain);
    free(want);
}

static void check_overlaps(const struct rig *rig, struct test_keying keying,
                           struct test_random *random)
{
    const size_t sizes[] = {48, 1024 + 3, 2 * rig->arrangement->batch + 80};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        ptrdiff_t size = (ptrdiff_t)sizes[i];
        const ptrdiff_t shifts[] = {0, 1, 5, 16, 17, size / 2, size - 1, size};
        for (size_t j = 0; j < COUNT(shifts); j++) {
            size_t held = j % 2 == 0 ? 5 : 0;
            check_overlap(rig, keying, held, shifts[j], sizes[i], random);
            check_overlap(rig, keying, 5 - held, -shifts[j], sizes[i], random);
        }
        check_overlap(rig, keying, 5, -5, sizes[i], random);
        check_overlap(rig, keying, 0, -1, sizes[i], random);
    }
}

/* `bytes`, a multiple of the page size, between two pages that fault. */
static uint8_t *map_guarded(size_t bytes, size_t page)
{
    uint8_t *map = mmap(NULL, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(map != MAP_FAILED && mprotect(map + page, bytes, PROT_READ | PROT_WRITE) == 0);
    return map + page;
}

static void check_guarded(const struct rig *rig, struct test_keying keying, const uint8_t *in,
                          uint8_t *out, size_t room)
{
    const size_t sizes[] = {1,   15,  16,  17,  48,   63,          112,       129,
                            240, 272, 496, 528, 1009, room - 4099, room - 16, room};
    size_t unit = keying.cipher->iv_bytes == 0 ? keying.cipher->block_bytes : 1;
    struct test_stream stream = test_stream_open(&rig->claes, keying);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        size_t bytes = sizes[i] / unit * unit;
        test_note("%s, encrypt %d, %zu guarded bytes", keying.cipher->name, keying.encrypt, bytes);
        test_stream_update(&stream, in + room - bytes, out + room - bytes, bytes);
        if (bytes < 4 * KIB)
            test_stream_update(&stream, in, out, bytes);
    }
    test_stream_close(&stream);
}

int main(int argc, char **argv)
{
    static const char *const ciphers[] = {"AES-128-ECB", "AES-256-CTR", "MAGMA-ECB", "MAGMA-CTR"};
    struct rig rig = rig_open(argc, argv, 2 * CHUNKS);
    struct test_random random = {4};
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t room = (CHUNKS * rig.arrangement->batch / page + 1) * page;
    uint8_t *in = map_guarded(room, page);
    uint8_t *out = map_guarded(room, page);
    test_random_fill(&random, in, room);
    CHECK(mprotect(in, room, PROT_READ) == 0);

    for (size_t i = 0; i < COUNT(ciphers); i++) {
        struct test_keying keying = test_keying(ciphers[i], &random);
        check_guarded(&rig, keying, in, out, room);
        keying.encrypt = false;
        check_guarded(&rig, keying, in, out, room);
        check_overlaps(&rig, keying, &random);
    }
    rig_close(&rig);
    return 0;
}
