/* Unsealing into the program's own OpenCL buffers: by the device, or by the host with an upload. */
#include "test/seal/opencl_rig.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { BUFFERS = 3, FILLER = 0xee };
static const size_t buffer_bytes = 3 * MIB + 3;
static const struct claes_secret *secret;
static struct claes_sealer *sealer;
static cl_command_queue queue;
static void *buffers[BUFFERS];
static struct sample sample;

/* The fills are still queued when the next call begins. */
static void fill_buffers(void)
{
    for (size_t b = 0; b < BUFFERS; b++)
        CHECK(cl.clEnqueueFillBuffer(queue, buffers[b], &(uint8_t){FILLER}, 1, 0, buffer_bytes, 0,
                                     NULL, NULL) == CL_SUCCESS);
}

/* Checks every byte of every buffer. */
static void try_spans(const struct claes_seal_span spans[], size_t count,
                      enum claes_seal_status status)
{
    struct claes_sealed *file;
    EXPECT(claes_sealed_open_memory(sealer, secret, sample.sealed, sample.sealed_bytes, &file,
                                    &rig_error),
           OK);
    fill_buffers();
    rig_expect(__FILE__, __LINE__,
               claes_sealed_to_opencl(file, spans, count, buffers, BUFFERS, &rig_error), status);
    claes_sealed_close(file);

    uint8_t *got = test_alloc(buffer_bytes), *want = test_alloc(buffer_bytes);
    for (size_t b = 0; b < BUFFERS; b++) {
        memset(want, FILLER, buffer_bytes);
        for (size_t i = 0; i < count && status != CLAES_SEAL_INVALID; i++) {
            if (spans[i].buffer == b && status == CLAES_SEAL_OK)
                memcpy(want + spans[i].place, sample.plain + spans[i].offset,
                       (size_t)spans[i].bytes);
            else if (spans[i].buffer == b)
                memset(want + spans[i].place, 0, (size_t)spans[i].bytes);
        }
        CHECK(cl.clEnqueueReadBuffer(queue, buffers[b], CL_TRUE, 0, buffer_bytes, got, 0, NULL,
                                     NULL) == CL_SUCCESS);
        CHECK_BYTES(got, want, buffer_bytes);
    }
    free(got);
    free(want);
}

static void try_sample(bool on_device, size_t batch, size_t size)
{
    sample = rig_sample(secret, size);
    test_note("the whole of %zu bytes", size);
    struct claes_seal_span all = {.bytes = size, .buffer = 1, .place = buffer_bytes - size};
    struct claes_seal_counters before = claes_sealer_counters(sealer);
    try_spans(&all, 1, CLAES_SEAL_OK);
    struct claes_seal_counters after = claes_sealer_counters(sealer);
    /* Beside the last chunk, which opening reads too. */
    if (on_device)
        CHECK(after.device_bytes - before.device_bytes >= size &&
              after.host_bytes - before.host_bytes <= size % CHUNK);
    else
        CHECK(after.device_bytes == 0 && after.host_bytes - before.host_bytes >= size);

    if (size > 3 * batch) {
        const struct claes_seal_span spans[] = {
            {.offset = 1, .bytes = 2, .buffer = 2, .place = 7},
            {.offset = 3, .bytes = 0},
            {.offset = 3, .bytes = CHUNK, .buffer = 0, .place = 1},
            {.offset = 3 * CHUNK - 5, .bytes = 2 * batch + 11, .buffer = 1, .place = 333},
            {.offset = size - 21, .bytes = 21, .buffer = 2, .place = 9},
        };
        test_note("unaligned spans");
        try_spans(spans, COUNT(spans), CLAES_SEAL_OK);

        const size_t chunks[] = {0, batch / CHUNK, 2 * batch / CHUNK + 3};
        for (size_t i = 0; i < COUNT(chunks); i++) {
            size_t start = HEADER + chunks[i] * SEALED_CHUNK, at = start + i * CHUNK / 2;
            test_note("flipped at %zu", at);
            sample.sealed[at] ^= 4;
            try_spans(spans, COUNT(spans), CLAES_SEAL_DAMAGED);
            CHECK_EQUAL(rig_error.offset, start);
            sample.sealed[at] ^= 4;
        }

        test_note("spans that do not fit");
        all.place++;
        try_spans(&all, 1, CLAES_SEAL_INVALID);
        try_spans(&(struct claes_seal_span){.bytes = 1, .buffer = BUFFERS}, 1, CLAES_SEAL_INVALID);
        try_spans(&(struct claes_seal_span){.offset = size - 1, .bytes = 2}, 1, CLAES_SEAL_RANGE);

        test_note("reordered");
        uint8_t first[SEALED_CHUNK], *chunk = sample.sealed + HEADER;
        memcpy(first, chunk, SEALED_CHUNK);
        memcpy(mempcpy(chunk, chunk + SEALED_CHUNK, SEALED_CHUNK), first, SEALED_CHUNK);
        try_spans(spans, COUNT(spans), CLAES_SEAL_DAMAGED);
    }
    rig_free(&sample);
}

static struct claes_sealed *shared_file;

/* With its cancellation pending. */
static void *load(void *buffer)
{
    struct claes_seal_span all = {.bytes = sample.plain_bytes};
    CHECK(pthread_cancel(pthread_self()) == 0);
    CHECK_EQUAL(claes_sealed_to_opencl(shared_file, &all, 1, &buffer, 1, NULL), CLAES_SEAL_OK);
    return NULL;
}

static void try_threads(size_t batch)
{
    test_note("threads that share a file");
    pthread_t threads[BUFFERS];
    sample = rig_sample(secret, 3 * batch + 5);
    EXPECT(claes_sealed_open_memory(sealer, secret, sample.sealed, sample.sealed_bytes,
                                    &shared_file, &rig_error),
           OK);
    fill_buffers();
    for (size_t b = 0; b < BUFFERS; b++)
        CHECK(pthread_create(&threads[b], NULL, load, buffers[b]) == 0);
    uint8_t *got = test_alloc(sample.plain_bytes);
    for (size_t b = 0; b < BUFFERS; b++) {
        void *result;
        CHECK(pthread_join(threads[b], &result) == 0 && result != PTHREAD_CANCELED);
        CHECK(cl.clEnqueueReadBuffer(queue, buffers[b], CL_TRUE, 0, sample.plain_bytes, got, 0,
                                     NULL, NULL) == CL_SUCCESS);
        CHECK_BYTES(got, sample.plain, sample.plain_bytes);
    }
    free(got);
    claes_sealed_close(shared_file);
    rig_free(&sample);
}

static void try_other_context(cl_device_id device)
{
    cl_context other = new_context(device);
    void *own = buffers[0];
    sample = rig_sample(secret, 9);
    struct claes_sealed *file;
    EXPECT(claes_sealed_open_memory(sealer, secret, sample.sealed, sample.sealed_bytes, &file,
                                    &rig_error),
           OK);
    void *pair[] = {own, cl.clCreateBuffer(other, CL_MEM_READ_WRITE, 16, NULL, NULL)};
    struct claes_seal_span span = {.bytes = 9, .buffer = 1};
    EXPECT(claes_sealed_to_opencl(file, &span, 1, pair, 2, &rig_error), INVALID);
    SAYS("buffer 1");
    claes_sealed_close(file);
    rig_free(&sample);
    cl.clReleaseMemObject(pair[1]);
    cl.clReleaseContext(other);
}

/* No device has this UUID. */
static void try_shared(bool on_device)
{
    struct claes_sealer *lost;
    struct claes_sealed *file;
    CHECK(setenv("CLAES_ROUTE", on_device ? "auto" : "host", 1) == 0 &&
          unsetenv("CLAES_OFFLOAD_THRESHOLD") == 0);
    EXPECT(claes_sealer_new_for_uuid((const uint8_t *)"not a GPU's UUID", &lost, &rig_error), OK);
    sample = rig_sample(secret, 9);
    EXPECT(claes_sealed_open_memory(lost, secret, sample.sealed, sample.sealed_bytes, &file,
                                    &rig_error),
           OK);
    struct claes_shared_memory memory = {.fd = rig_file(NULL, 0), .bytes = 9};
    struct claes_seal_span span = {.bytes = 9};
    rig_expect(__FILE__, __LINE__, claes_sealed_to_shared(file, &span, 1, &memory, 1, &rig_error),
               on_device ? CLAES_SEAL_NO_DEVICE : CLAES_SEAL_HOST_ONLY);
    span.place = 1;
    EXPECT(claes_sealed_to_shared(file, &span, 1, &memory, 1, &rig_error), INVALID);
    span.place = 0;
    CHECK(close(memory.fd) == 0);
    memory.fd = -1;
    EXPECT(claes_sealed_to_shared(file, &span, 1, &memory, 1, &rig_error), INVALID);
    SAYS("no open descriptor");
    claes_sealed_close(file);
    claes_sealer_free(lost);
    rig_free(&sample);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const char *wanted = test_device();
    size_t batch = rig_route(argv[1]);
    bool on_device = strcmp(argv[1], "device") == 0;
    /* The queue decides, even under these. */
    CHECK(!on_device || (setenv("CLAES_DEVICE", "no such device", 1) == 0 &&
                         setenv("CLAES_ROUTE", "auto", 1) == 0));
    load_opencl();

    cl_device_id device = find_device(wanted);
    cl_context context = new_context(device);
    CHECK((queue = cl.clCreateCommandQueue(context, device, 0, NULL)) != NULL);
    for (size_t b = 0; b < BUFFERS; b++)
        CHECK((buffers[b] = cl.clCreateBuffer(context, CL_MEM_READ_WRITE, buffer_bytes, NULL,
                                              NULL)) != NULL);
    EXPECT(claes_sealer_new_for_queue(NULL, &sealer, &rig_error), INVALID);
    EXPECT(claes_sealer_new_for_queue(queue, &sealer, &rig_error), OK);

    const size_t sizes[] = {0, 1, CHUNK - 1, CHUNK, batch - 1, batch, batch + 1, 3 * batch + 4099};
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        secret = i < COUNT(sizes) ? &rig_key_128 : &rig_key_256;
        try_sample(on_device, batch, sizes[i % COUNT(sizes)]);
    }
    try_threads(batch);
    try_other_context(device);
    rig_finish(sealer);

    /* Past the end of the largest batch, whose teams are full. */
    CHECK(setenv("CLAES_CHUNK_SIZE", "auto", 1) == 0);
    EXPECT(claes_sealer_new_for_queue(queue, &sealer, &rig_error), OK);
    try_sample(on_device, buffer_bytes, buffer_bytes);
    rig_finish(sealer);
    try_shared(on_device);

    /* The sealer has left the program's objects to it. */
    for (size_t b = 0; b < BUFFERS; b++)
        CHECK(cl.clReleaseMemObject(buffers[b]) == CL_SUCCESS);
    CHECK(cl.clReleaseCommandQueue(queue) == CL_SUCCESS && cl.clReleaseContext(context) == 0);
    return 0;
}
