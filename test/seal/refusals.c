/* Cut, extended, reordered and bit-flipped files give the right error, and no forged byte. */
#include "test/seal/rig.h"

#include <unistd.h>

static struct claes_sealer *sealer;
static const struct claes_secret *secret;
static struct sample sample;

static size_t chunk_at(size_t number)
{
    return HEADER + number * SEALED_CHUNK;
}

static void refuse(const uint8_t *data, size_t bytes, enum claes_seal_status status, size_t offset)
{
    uint8_t *out = test_alloc(bytes + 1);
    size_t got = 1;
    memset(out, 0, bytes);
    rig_expect(__FILE__, __LINE__,
               claes_unseal_memory(sealer, secret, data, bytes, out, bytes, &got, &rig_error),
               status);
    CHECK_EQUAL(rig_error.offset, offset);
    CHECK(got == 0 && rig_all_are(out, bytes, 0));

    int in = rig_file(data, bytes);
    struct claes_seal_output output = {.fd = rig_file(NULL, 0)};
    rig_expect(__FILE__, __LINE__, claes_unseal_fd(sealer, secret, in, NULL, &output, &rig_error),
               status);
    CHECK_EQUAL(rig_error.offset, offset);
    ssize_t written = pread(output.fd, out, bytes + 1, 0);
    CHECK(written >= 0 && (size_t)written <= offset / SEALED_CHUNK * CHUNK);
    CHECK_EQUAL(lseek(output.fd, 0, SEEK_CUR), written);
    CHECK_BYTES(out, sample.plain, (size_t)written);

    struct claes_sealed *file;
    enum claes_seal_status opened = claes_sealed_open_fd(
        sealer, secret, lseek(in, 0, SEEK_SET) == 0 ? in : -1, &file, &rig_error);
    if (opened == CLAES_SEAL_OK) {
        struct claes_seal_range all = {.bytes = claes_sealed_size(file)};
        memset(out, 0xee, bytes);
        rig_expect(__FILE__, __LINE__, claes_sealed_read(file, all, out, &rig_error), status);
        CHECK(rig_all_are(out, (size_t)all.bytes, 0));
        claes_sealed_close(file);
    } else {
        CHECK(file == NULL && (opened == status || opened == CLAES_SEAL_CUT));
    }
    close(in);
    close(output.fd);
    free(out);
}

static void try_cuts(size_t per_batch, size_t last)
{
    const size_t in_header[] = {0, 1, HEADER - 1};
    const size_t chunks[] = {0, 1, per_batch, last}, extras[] = {1, 15, 16, 17};
    for (size_t i = 0; i < COUNT(in_header); i++)
        refuse(sample.sealed, in_header[i], CLAES_SEAL_CUT, in_header[i]);
    for (size_t i = 0; i < COUNT(chunks); i++) {
        size_t start = chunk_at(chunks[i]);
        test_note("cut in chunk %zu", chunks[i]);
        refuse(sample.sealed, start, CLAES_SEAL_CUT, start);
        for (size_t j = 0; j < COUNT(extras) && start + extras[j] < sample.sealed_bytes; j++)
            refuse(sample.sealed, start + extras[j], CLAES_SEAL_DAMAGED, start);
    }
    refuse(sample.sealed, sample.sealed_bytes - 1, CLAES_SEAL_DAMAGED, chunk_at(last));
}

static void try_changes(size_t per_batch, size_t last)
{
    size_t size = sample.sealed_bytes;
    uint8_t *copy = test_alloc(2 * size);
    memcpy(mempcpy(copy, sample.sealed, size), sample.sealed, size);

    const size_t lengths[] = {size + 1, size + 16, chunk_at(last + 1), 2 * size};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        test_note("extended to %zu", lengths[i]);
        refuse(copy, lengths[i], CLAES_SEAL_DAMAGED, chunk_at(last));
    }

    const size_t flips[] = {0,
                            23,
                            24,
                            HEADER - 1,
                            HEADER,
                            HEADER + CHUNK,
                            chunk_at(per_batch) - 1,
                            chunk_at(per_batch),
                            chunk_at(last - 1) + 9000,
                            chunk_at(last),
                            size - 1};
    for (size_t i = 0; i < COUNT(flips); i++) {
        size_t at = flips[i];
        test_note("flipped at %zu", at);
        copy[at] ^= (uint8_t)(1 << i % 8);
        if (at < HEADER)
            refuse(copy, size, CLAES_SEAL_WRONG_KEY, 0);
        else
            refuse(copy, size, CLAES_SEAL_DAMAGED, at - (at - HEADER) % SEALED_CHUNK);
        copy[at] = sample.sealed[at];
    }

    const size_t swaps[][2] = {{0, 1}, {1, per_batch + 1}, {per_batch - 1, per_batch}};
    for (size_t i = 0; i < COUNT(swaps); i++) {
        size_t a = chunk_at(swaps[i][0]), b = chunk_at(swaps[i][1]);
        test_note("swapped at %zu and %zu", a, b);
        memcpy(copy + a, sample.sealed + b, SEALED_CHUNK);
        memcpy(copy + b, sample.sealed + a, SEALED_CHUNK);
        refuse(copy, size, CLAES_SEAL_DAMAGED, a);
        memcpy(copy, sample.sealed, size);
    }

    test_note("a chunk left out");
    memcpy(copy + chunk_at(2), sample.sealed + chunk_at(3), size - chunk_at(3));
    refuse(copy, size - SEALED_CHUNK, CLAES_SEAL_DAMAGED, chunk_at(2));
    free(copy);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    size_t batch = rig_route(argv[1]);
    sealer = rig_sealer();
    for (size_t tail = 0; tail <= 100; tail += 100) {
        secret = tail == 0 ? &rig_key_128 : &rig_key_256;
        sample = rig_sample(secret, 3 * batch + tail);
        try_cuts(batch / CHUNK, 3 * batch / CHUNK);
        try_changes(batch / CHUNK, 3 * batch / CHUNK);
        rig_free(&sample);
    }
    rig_finish(sealer);
    return 0;
}
