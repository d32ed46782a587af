/* Memory and random access, against the specification, around the edges of chunks and batches. */
#include "test/seal/rig.h"

static void try_length(struct claes_sealer *sealer, bool on_device,
                       const struct claes_secret *secret, size_t bytes)
{
    test_note("%zu bytes under a key of %zu", bytes, secret->key_bytes);
    struct sample sample = rig_sample(secret, bytes);
    uint8_t *out = test_alloc(sample.sealed_bytes);
    struct claes_seal_counters before = claes_sealer_counters(sealer);
    size_t got;

    EXPECT(claes_unseal_memory(sealer, secret, sample.sealed, sample.sealed_bytes, out, bytes, &got,
                               &rig_error),
           OK);
    CHECK_EQUAL(got, bytes);
    CHECK_BYTES(out, sample.plain, bytes);

    CHECK_EQUAL(claes_size_when_sealed(secret, bytes), sample.sealed_bytes);
    EXPECT(claes_seal_memory(sealer, secret, sample.plain, bytes, out, sample.sealed_bytes, &got,
                             &rig_error),
           OK);
    CHECK_EQUAL(got, sample.sealed_bytes);
    rig_reseal(&sample, secret, out);
    CHECK_BYTES(out, sample.sealed, got);

    /* The last, short chunk may be the host's. */
    struct claes_seal_counters after = claes_sealer_counters(sealer);
    uint64_t device = after.device_bytes - before.device_bytes;
    CHECK_EQUAL(device + after.host_bytes - before.host_bytes, 2 * bytes);
    CHECK(on_device ? device >= 2 * (bytes - bytes % CHUNK) : device == 0);
    free(out);
    rig_free(&sample);
}

static void try_spans(struct claes_sealer *sealer, size_t batch)
{
    enum { MOST = 12 };
    struct test_random random = {7};
    struct sample sample = rig_sample(&rig_key_256, 3 * batch + 77);
    size_t size = sample.plain_bytes;
    struct claes_sealed *file;
    EXPECT(claes_sealed_open_memory(sealer, &rig_key_256, sample.sealed, sample.sealed_bytes, &file,
                                    &rig_error),
           OK);
    CHECK_EQUAL(claes_sealed_size(file), size);

    size_t room = size + MOST;
    uint8_t *got = test_alloc(2 * room), *want = test_alloc(2 * room);
    void *buffers[] = {got, got + room};
    for (int round = 0; round < 20; round++) {
        test_note("spans, round %d", round);
        struct claes_seal_span spans[MOST];
        size_t offset = 0, used[2] = {0};
        memset(got, 0xee, 2 * room);
        memset(want, 0xee, 2 * room);
        for (size_t i = 0; i < MOST; i++) {
            const size_t scales[] = {1, 40, 2 * CHUNK, batch};
            size_t gap = test_random_below(&random, scales[test_random_below(&random, 4)]);
            size_t bytes = test_random_below(&random, scales[test_random_below(&random, 4)]);
            size_t buffer = test_random_below(&random, 2);
            offset = offset + gap < size ? offset + gap : size;
            bytes = bytes < size - offset ? bytes : size - offset;
            spans[i] = (struct claes_seal_span){offset, bytes, buffer, used[buffer]};
            memcpy(want + buffer * room + used[buffer], sample.plain + offset, bytes);
            offset += bytes;
            used[buffer] += bytes + 1;
        }
        EXPECT(claes_sealed_scatter(file, spans, MOST, buffers, 2, &rig_error), OK);
        CHECK_BYTES(got, want, 2 * room);
    }

    test_note("spans that are not allowed");
    const struct claes_seal_span bad[][2] = {
        {{.offset = 9, .bytes = 1}, {.offset = 0, .bytes = 1}},
        {{.offset = 0, .bytes = 9}, {.offset = 8, .bytes = 1}},
        {{.bytes = 1}, {.offset = 1, .bytes = 1, .buffer = 2}},
        {{.bytes = 1}, {.offset = 2, .bytes = UINT64_MAX}},
        {{.bytes = 1}, {.offset = UINT64_MAX, .bytes = 2}},
        {{.bytes = 1}, {.offset = 1, .bytes = 2, .place = UINT64_MAX}},
    };
    for (size_t i = 0; i < COUNT(bad); i++)
        EXPECT(claes_sealed_scatter(file, bad[i], 2, buffers, 2, &rig_error), INVALID);
    CHECK_BYTES(got, want, 2 * room);
    EXPECT(claes_sealed_read(file, (struct claes_seal_range){0, 1}, NULL, &rig_error), INVALID);
    EXPECT(claes_sealed_read(file, (struct claes_seal_range){size, 0}, NULL, &rig_error), OK);
    EXPECT(claes_sealed_read(file, (struct claes_seal_range){size + 1, 0}, got, &rig_error), RANGE);
    EXPECT(claes_sealed_read(file, (struct claes_seal_range){size - 1, 2}, got, &rig_error), RANGE);
    EXPECT(claes_sealed_to_opencl(file, NULL, 0, NULL, 0, &rig_error), INVALID);
    EXPECT(claes_sealed_to_shared(file, NULL, 0, NULL, 0, &rig_error), INVALID);
    claes_sealed_close(file);
    free(got);
    free(want);
    rig_free(&sample);
}

static void try_bad_memory(struct claes_sealer *sealer)
{
    struct sample sample = rig_sample(&rig_key_128, 100);
    uint8_t out[400], other[400];
    size_t got;
    memset(out, 0xee, sizeof out);
    EXPECT(claes_seal_memory(sealer, &rig_key_128, sample.plain, 100, out, 171, &got, &rig_error),
           INVALID);
    SAYS("needs 172");
    EXPECT(claes_unseal_memory(sealer, &rig_key_128, sample.sealed, 172, out, 99, &got, &rig_error),
           INVALID);
    EXPECT(claes_seal_memory(sealer, &rig_key_128, out, 100, out + 99, 172, &got, &rig_error),
           INVALID);
    EXPECT(claes_seal_memory(sealer, &rig_key_128, out + 171, 100, out, 172, &got, &rig_error),
           INVALID);
    CHECK(rig_all_are(out, sizeof out, 0xee));
    CHECK(claes_size_when_sealed(&rig_key_128, UINT64_MAX - 9) == UINT64_MAX);

    /* Each file has a salt of its own. */
    EXPECT(claes_seal_memory(sealer, &rig_key_128, NULL, 0, out, 72, &got, NULL), OK);
    EXPECT(claes_seal_memory(sealer, &rig_key_128, NULL, 0, other, 72, &got, NULL), OK);
    CHECK(memcmp(out, other, 24) != 0);
    rig_free(&sample);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    size_t batch = rig_route(argv[1]);
    bool on_device = strcmp(argv[1], "device") == 0;
    struct claes_sealer *sealer = rig_sealer();
    struct claes_seal_counters fresh = claes_sealer_counters(sealer);
    CHECK_EQUAL(fresh.pinned_memory + fresh.device_memory, 0);

    const size_t edges[] = {1,        16, CHUNK, 2 * CHUNK, batch - CHUNK, batch, batch + CHUNK,
                            5 * batch};
    for (size_t i = 0; i < COUNT(edges); i++) {
        for (size_t bytes = edges[i] - 1; bytes <= edges[i] + 1; bytes++) {
            try_length(sealer, on_device, &rig_key_128, bytes);
            try_length(sealer, on_device, &rig_key_256, bytes);
        }
    }
    try_length(sealer, on_device, &rig_key_256, 257 * CHUNK + 5); /* Two bytes of the nonce. */
    try_spans(sealer, batch);
    try_bad_memory(sealer);
    rig_finish(sealer);

    CHECK(setenv("CLAES_CHUNK_SIZE", "1K", 1) == 0);
    sealer = rig_sealer();
    try_length(sealer, on_device, &rig_key_128, 9 * CHUNK + 1);
    rig_finish(sealer);

    /* On the device, a batch now fills all the room that it has on the host. */
    CHECK(setenv("CLAES_CHUNK_SIZE", "auto", 1) == 0);
    sealer = rig_sealer();
    for (size_t bytes = 32 * CHUNK - 1; bytes <= 32 * CHUNK + 1; bytes++)
        try_length(sealer, on_device, &rig_key_128, bytes);
    rig_finish(sealer);

    CHECK(setenv("CLAES_THREADS", "many", 1) == 0);
    EXPECT(claes_sealer_new(&sealer, &rig_error), INVALID);
    SAYS("CLAES_THREADS");
    CHECK(sealer == NULL);
    return 0;
}
