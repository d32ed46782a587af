/* Workloads, and checks on who ran them. */
#include "test/safety/harness/harness.h"

#include "provider/claes.h"
#include "test/safety/layer/layer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

const struct workload workloads[WORKLOADS] = {
    [STAGED_ECB] = {"ECB", "AES-128-ECB", false, false, LARGE, 1, false},
    [STAGED_ECB_IN_PLACE] = {"ECB in place", "AES-128-ECB", false, true, LARGE, 1, false},
    [STAGED_CTR] = {"CTR", "AES-128-CTR", false, false, LARGE + 5, 1, false},
    [STAGED_CTR_IN_PLACE] = {"CTR in place", "AES-128-CTR", false, true, LARGE + 5, 1, false},
    [PINNED_ECB] = {"ECB on claes.h memory", "AES-128-ECB", true, false, LARGE, 1, false},
    [PINNED_ECB_IN_PLACE] = {"ECB in place on claes.h memory", "AES-128-ECB", true, true, LARGE, 1,
                             false},
    [PINNED_CTR] = {"CTR on claes.h memory", "AES-128-CTR", true, false, LARGE + 5, 1, false},
    [PINNED_CTR_IN_PLACE] = {"CTR in place on claes.h memory", "AES-128-CTR", true, true, LARGE, 1,
                             false},
    [READ_AHEAD] = {"CTR with read-ahead", "AES-128-CTR", false, true, 3001, 64, false},
    [MAGMA_CTR] = {"Magma CTR in place", "MAGMA-CTR", false, true, LARGE + 5, 1, false},
    [STAGED_GCM] = {"GCM", "AES-128-GCM", false, false, LARGE + 5, 1, false},
    [STAGED_GCM_DECRYPTING_IN_PLACE] = {"GCM decrypting in place", "AES-128-GCM", false, true,
                                        LARGE + 5, 1, true},
    [PINNED_GCM_DECRYPTING] = {"GCM decrypting on claes.h memory", "AES-128-GCM", true, false,
                               LARGE + 5, 1, true},
    [PINNED_GCM_IN_PLACE] = {"GCM in place on claes.h memory", "AES-128-GCM", true, true, LARGE, 1,
                             false},
    [STAGED_XTS_IN_PLACE] = {"XTS in place", "AES-128-XTS", false, true, LARGE + 21, 1, false},
    [PINNED_XTS_DECRYPTING] = {"XTS decrypting on claes.h memory", "AES-128-XTS", true, false,
                               LARGE, 1, true},
};

struct test_claes load_on_device(const char *settings)
{
    return test_load("device = %s\nroute = device\nciphers = all\nthreads = 2\n"
                     "chunk_size = %zu\noffload_threshold = %zu\n%s",
                     test_device(), CHUNK, CHUNK, settings);
}

struct test_claes load_with_slow_host(const char *settings)
{
    return test_load("device = %s\nroute = auto\nhost = reference\nthreads = 2\n%s", test_device(),
                     settings);
}

struct test_claes load_auto_reading_ahead(const char *settings)
{
    return test_load("device = %s\nroute = auto\nhost = reference\nthreads = 2\nreadahead = on\n"
                     "offload_threshold = %zu\n%s",
                     test_device(), CHUNK, settings);
}

static struct test_random fresh_random(void)
{
    static atomic_uint seed;
    return (struct test_random){atomic_fetch_add_explicit(&seed, 1, memory_order_relaxed)};
}

struct test_stream open_stream(const struct test_claes *claes, const char *cipher)
{
    struct test_random random = fresh_random();
    return test_stream_open(claes, test_keying(cipher, &random));
}

bool try_update(struct test_stream *stream, const uint8_t *in, uint8_t *out, size_t bytes)
{
    int length = 0;
    uint8_t *want = test_alloc(bytes);

    test_stream_expect(stream, in, want, bytes);
    bool succeeded = EVP_CipherUpdate(stream->context, out, &length, in, (int)bytes);
    if (succeeded) {
        CHECK_EQUAL(length, bytes);
        CHECK_BYTES(out, want, bytes);
        stream->offset += bytes;
    } else if (stream->tagger != NULL) {
        uint8_t none[16];
        CHECK(!stream->keying.encrypt || !EVP_EncryptFinal_ex(stream->context, none, &length));
        test_stream_expect_no_tag(stream);
    }
    free(want);
    return succeeded;
}

static uint8_t *job_memory(const struct job *job)
{
    size_t bytes = job->workload->update_bytes;
    uint8_t *memory =
        job->workload->pinned ? claes_alloc(job->claes->provider, bytes) : test_alloc(bytes);
    CHECK(memory != NULL);
    return memory;
}

struct job job_new(const struct test_claes *claes, enum workload_id id)
{
    struct job job = {.claes = claes, .workload = &workloads[id]};
    job.in = job_memory(&job);
    job.out = job.workload->in_place ? job.in : job_memory(&job);
    return job;
}

void job_free(struct job *job)
{
    void (*release)(void *) = job->workload->pinned ? claes_free : free;
    if (job->out != job->in)
        release(job->out);
    release(job->in);
}

bool job_try(struct job *job)
{
    const struct workload *workload = job->workload;
    struct test_random random = fresh_random();
    struct test_keying keying = test_keying(workload->cipher, &random);
    keying.encrypt = !workload->decrypts;
    struct test_stream stream = test_stream_open(job->claes, keying);
    bool succeeded = true;

    for (unsigned i = 0; i < workload->updates && succeeded; i++) {
        test_random_fill(&random, job->in, workload->update_bytes);
        succeeded = try_update(&stream, job->in, job->out, workload->update_bytes);
    }
    test_stream_close(&stream);
    return succeeded;
}

uint64_t job_run(struct job *job)
{
    uint64_t before = test_counters(job->claes).device_bytes;
    CHECK(job_try(job));
    return test_counters(job->claes).device_bytes - before;
}

static uint64_t device_bytes_of(const struct test_claes *claes, enum workload_id id)
{
    struct job job = job_new(claes, id);
    uint64_t bytes = job_run(&job);
    job_free(&job);
    return bytes;
}

void expect_on_device(const struct test_claes *claes, enum workload_id id)
{
    CHECK(device_bytes_of(claes, id) >= LARGE);
    CHECK_EQUAL(test_counters(claes).device_errors, 0);
}

void expect_on_host(const struct test_claes *claes, enum workload_id id)
{
    CHECK_EQUAL(device_bytes_of(claes, id), 0);
}

void provoke_background_start(const struct test_claes *claes)
{
    struct test_stream stream = open_stream(claes, "AES-128-CTR");
    for (double start = seconds_now(); layer_all_calls() == 0; check_patience(start))
        test_stream_feed(&stream, 256 * KIB, true);
    test_stream_close(&stream);
}

void provoke_device_work(const struct test_claes *claes)
{
    struct test_stream stream = open_stream(claes, "AES-128-CTR");
    uint64_t before = test_counters(claes).device_bytes;
    for (double start = seconds_now(); test_counters(claes).device_bytes == before; usleep(1000)) {
        test_stream_feed(&stream, 3001, true);
        check_patience(start);
    }
    test_stream_close(&stream);
}

void warm_up_driver(void)
{
    struct test_claes claes = load_on_device("");
    expect_on_device(&claes, STAGED_CTR);
    expect_on_device(&claes, STAGED_ECB);
    expect_layer();
    test_unload(&claes);
}

struct test_stream open_stream_reading_ahead(const struct test_claes *claes)
{
    struct test_stream stream = open_stream(claes, "AES-128-CTR");
    uint64_t before = test_counters(claes).device_bytes;
    for (int i = 0; i < 40; i++)
        test_stream_feed(&stream, 3001, true);
    CHECK(test_counters(claes).device_bytes > before);
    return stream;
}

void expect_layer(void)
{
    if (layer_all_calls() == 0)
        FAIL("no call reached the test layer; it needs OPENCL_LAYERS, and an ICD loader that "
             "honours it, such as ocl-icd 2.3 or later");
}

void await_fault(void)
{
    for (double start = seconds_now(); !layer_fired(); check_patience(start))
        usleep(500);
}

void await_quiet(unsigned milliseconds)
{
    for (double start = seconds_now();; check_patience(start)) {
        uint64_t calls = layer_all_calls();
        usleep(milliseconds * 1000);
        /* This thread is one of those that have a CPU or wait for one. */
        if (threads_with(") R ") <= 1 && layer_all_calls() == calls)
            return;
    }
}

void expect_no_opencl_objects(void)
{
    struct layer_census alive = layer_census();
    expect_layer();
    CHECK_EQUAL(alive.events, 0);
    CHECK_EQUAL(alive.buffers, 0);
    CHECK_EQUAL(alive.kernels, 0);
    CHECK_EQUAL(alive.programs, 0);
    CHECK_EQUAL(alive.queues, 0);
    CHECK_EQUAL(alive.contexts, 0);
}
