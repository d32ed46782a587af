/* Sealing piece by piece, and inputs by a client's function. */
#include "test/seal/rig.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

static struct claes_sealer *sealer;

struct memory {
    uint8_t *data;
    size_t bytes;
    atomic_size_t moved;
    size_t failing_from; /* Or 0. */
};

static int move(struct memory *memory, uint64_t at, const struct iovec *parts, size_t count,
                bool in)
{
    for (size_t i = 0; i < count; at += parts[i++].iov_len) {
        CHECK(at + parts[i].iov_len <= memory->bytes);
        if (memory->failing_from != 0 && at + parts[i].iov_len > memory->failing_from)
            return ECONNRESET;
        memcpy(in ? memory->data + at : parts[i].iov_base,
               in ? parts[i].iov_base : memory->data + at, parts[i].iov_len);
        memory->moved += parts[i].iov_len;
    }
    return 0;
}

static int give(void *object, uint64_t offset, const struct iovec *parts, size_t count)
{
    return move(object, offset, parts, count, false);
}

static int take(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                size_t count)
{
    CHECK(buffer == 0);
    return move(object, place, parts, count, true);
}

static void expect_sealed(struct sample *sample, struct memory *out)
{
    rig_reseal(sample, &rig_key_256, out->data);
    CHECK_EQUAL(out->moved, sample->sealed_bytes);
    CHECK_BYTES(out->data, sample->sealed, sample->sealed_bytes);
    out->moved = 0;
}

static void try_size(size_t bytes, struct test_random *random)
{
    struct sample sample = rig_sample(&rig_key_256, bytes);
    struct memory in = {sample.plain, bytes, .moved = 0};
    struct memory out = {malloc(sample.sealed_bytes), sample.sealed_bytes, .moved = 0};
    struct claes_seal_output output = {.write = take, .object = &out};
    struct claes_sealing *sealing;
    test_note("%zu bytes", bytes);
    EXPECT(claes_seal_from(sealer, &rig_key_256, &(struct claes_seal_input){give, &in, bytes},
                           &output, &rig_error),
           OK);
    expect_sealed(&sample, &out);

    EXPECT(claes_sealing_start(sealer, &rig_key_256, &output, &sealing, &rig_error), OK);
    for (size_t done = 0, piece; done < bytes; done += piece) {
        const size_t pieces[] = {0, 1, 100, CHUNK - done % CHUNK, CHUNK, 9 * CHUNK + 7};
        piece = pieces[test_random_below(random, 6)];
        piece = piece < bytes - done ? piece : bytes - done;
        EXPECT(claes_sealing_write(sealing, sample.plain + done, piece, &rig_error), OK);
    }
    EXPECT(claes_sealing_finish(sealing, &rig_error), OK);
    EXPECT(claes_sealing_write(sealing, "x", 1, &rig_error), INVALID);
    claes_sealing_free(sealing);
    expect_sealed(&sample, &out);

    struct claes_sealed *file;
    EXPECT(claes_sealed_open_input(sealer, &rig_key_256,
                                   &(struct claes_seal_input){give, &out, out.bytes}, &file,
                                   &rig_error),
           OK);
    uint8_t *text = malloc(bytes + 1);
    EXPECT(claes_sealed_read(file, (struct claes_seal_range){0, bytes}, text, &rig_error), OK);
    CHECK_BYTES(text, sample.plain, bytes);
    if (bytes > 2 * CHUNK) {
        out.moved = 0;
        EXPECT(claes_sealed_read(file, (struct claes_seal_range){CHUNK + 1, 9}, text, &rig_error),
               OK);
        CHECK_EQUAL(out.moved, SEALED_CHUNK);
        out.failing_from = 2 * CHUNK;
        EXPECT(claes_sealed_read(file, (struct claes_seal_range){0, bytes}, text, &rig_error),
               SYSTEM);
        CHECK(rig_error.system_error == ECONNRESET && rig_all_are(text, bytes, 0));

        /* Another try would seal other text under the same nonces. */
        EXPECT(claes_sealing_start(sealer, &rig_key_256, &output, &sealing, &rig_error), OK);
        EXPECT(claes_sealing_write(sealing, sample.plain, bytes, &rig_error), SYSTEM);
        out.failing_from = 0;
        EXPECT(claes_sealing_write(sealing, text, bytes, &rig_error), INVALID);
        EXPECT(claes_sealing_finish(sealing, &rig_error), INVALID);
        claes_sealing_free(sealing);
    }
    claes_sealed_close(file);
    free(text);
    free(out.data);
    rig_free(&sample);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    size_t batch = rig_route(argv[1]);
    const size_t sizes[] = {0, 1, CHUNK, CHUNK + 1, batch, 3 * batch + 17};
    struct test_random random = {19};
    sealer = rig_sealer();
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++)
        try_size(sizes[i], &random);
    rig_finish(sealer);
    return 0;
}
