/* fork() at every awkward moment. The layer ends any child that calls its parent's driver. */
#include "provider/reasons.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A stream that stops in the middle of a block. */
static struct test_stream begun_stream(const struct test_claes *claes)
{
    struct test_stream stream = open_stream(claes, "AES-128-CTR");
    test_stream_feed(&stream, 21, true);
    return stream;
}

/* Gives the bytes that the device did. */
static uint64_t go_on(const struct test_claes *claes, struct test_stream *stream)
{
    uint64_t before = test_counters(claes).device_bytes;
    for (int i = 0; i < 40; i++)
        test_stream_feed(stream, 3001, true);
    test_stream_feed(stream, MIB + 3, true);
    CHECK_EQUAL(test_counters(claes).device_errors, 0);
    return test_counters(claes).device_bytes - before;
}

/* Forks a child that carries `stream` on, and must do so without a device. Its counters may still
 * take in a little that the parent had read ahead. */
static void go_on_in_child(const struct test_claes *claes, struct test_stream *stream)
{
    pid_t child = fork_child();
    if (child == 0) {
        CHECK(go_on(claes, stream) < 128 * KIB);
        test_stream_close(stream);
        expect_on_host(claes, PINNED_CTR_IN_PLACE);
        _exit(0);
    }
    expect_success(child);
}

static void before_first_use(void)
{
    struct test_claes claes = load_on_device("on_device_error = fail");
    struct test_stream stream = begun_stream(&claes);
    pid_t child = fork_child();

    CHECK(go_on(&claes, &stream) >= MIB);
    test_stream_close(&stream);
    test_unload(&claes);
    if (child != 0)
        expect_success(child);
}

static void after_the_application_loaded_opencl(void)
{
    struct test_claes claes = load_on_device("");
    struct test_stream stream = begun_stream(&claes);

    CHECK(dlopen("libOpenCL.so.1", RTLD_NOW) != NULL);
    go_on_in_child(&claes, &stream);
    CHECK(go_on(&claes, &stream) >= MIB);
    test_stream_close(&stream);
    test_unload(&claes);
}

/* The pool's threads are gone in the child, but OpenCL is untouched, so it may have a device. */
static void after_host_work(void)
{
    struct test_claes host = test_load("route = host\nthreads = 3");
    struct test_claes device = load_on_device("on_device_error = fail");
    struct test_stream stream = begun_stream(&host);
    size_t threads = thread_count();

    test_stream_feed(&stream, 8 * MIB, true);
    CHECK(thread_count() > threads);
    pid_t child = fork_child();
    test_stream_feed(&stream, 8 * MIB, true);
    expect_on_device(&device, STAGED_CTR);
    test_stream_close(&stream);
    test_unload(&device);
    test_unload(&host);
    if (child == 0)
        _exit(0);
    expect_success(child);
}

static void *start_device(void *claes)
{
    expect_on_device(claes, STAGED_CTR);
    return NULL;
}

static void during_start(enum layer_call call)
{
    pthread_t starter;
    struct test_claes claes = load_on_device("");
    struct test_stream stream = begun_stream(&claes);

    layer_arm((struct layer_fault){LAYER_DELAY, call, 1});
    CHECK(pthread_create(&starter, NULL, start_device, &claes) == 0);
    await_fault();
    go_on_in_child(&claes, &stream);
    CHECK(pthread_join(starter, NULL) == 0);
    CHECK(go_on(&claes, &stream) >= MIB);
    test_stream_close(&stream);
    test_unload(&claes);
}

static void during_search(void)
{
    during_start(LAYER_GET_PLATFORMS);
}

static void during_build(void)
{
    during_start(LAYER_BUILD);
}

static void during_self_test(void)
{
    during_start(LAYER_READ);
}

static void during_background_start(void)
{
    struct test_claes claes = load_with_slow_host("");
    struct test_stream stream = begun_stream(&claes);

    layer_arm((struct layer_fault){LAYER_DELAY, LAYER_CREATE_CONTEXT, 1});
    provoke_background_start(&claes);
    await_fault();
    pid_t child = fork_child();
    if (child == 0)
        CHECK_EQUAL(go_on(&claes, &stream), 0);
    else
        test_stream_feed(&stream, 256 * KIB, true);
    test_stream_close(&stream);
    test_unload(&claes);
    if (child == 0)
        _exit(0);
    expect_success(child);
}

/* The child re-keys, frees, unloads and exits: all that wipes slots. Were it to wipe the parent's,
 * the parent would go on with a keystream of zeros. */
static void during_read_ahead(void)
{
    struct test_claes claes = load_on_device("");
    struct test_stream stream = begun_stream(&claes);
    struct test_stream untouched = begun_stream(&claes);

    for (int i = 0; i < 30; i++) {
        test_stream_feed(&stream, 3001, true);
        test_stream_feed(&untouched, 3001, true);
    }
    CHECK(test_counters(&claes).device_bytes > 0);
    expect_layer();

    pid_t child = fork_child();
    if (child == 0) {
        forgive_leaks();
        go_on(&claes, &stream);
        CHECK(EVP_CipherInit_ex2(untouched.context, NULL, stream.keying.key, NULL, 1, NULL));
    } else {
        expect_success(child);
        CHECK(go_on(&claes, &stream) >= MIB);
        CHECK(go_on(&claes, &untouched) >= MIB);
    }
    test_stream_close(&untouched);
    test_stream_close(&stream);
    test_unload(&claes);
}

/* After the fork each side writes to the memory. DMA must follow the parent's pages, and neither
 * side may see the other's bytes. */
static void with_claes_memory(void)
{
    struct test_claes claes = load_on_device("");
    struct job job = job_new(&claes, PINNED_ECB);
    uint8_t *before = test_alloc(LARGE);
    int parent_is_done[2];
    char nothing;

    CHECK(job_try(&job) && job_try(&job) && pipe(parent_is_done) == 0);
    memcpy(before, job.out, LARGE);
    pid_t child = fork_child();
    if (child == 0) {
        close(parent_is_done[1]);
        CHECK_EQUAL(read(parent_is_done[0], &nothing, 1), 0);
        CHECK_BYTES(job.out, before, LARGE);
        CHECK(job_try(&job));
        job_free(&job);
        _exit(0);
    }
    CHECK(job_try(&job));
    memcpy(before, job.out, LARGE);
    close(parent_is_done[1]);
    expect_success(child);
    CHECK_BYTES(job.out, before, LARGE);
    CHECK(job_try(&job));
    CHECK_EQUAL(test_counters(&claes).device_bytes, 4 * LARGE);
    job_free(&job);
    free(before);
    test_unload(&claes);
}

/* The driver stays in the process after the provider that loaded it has gone. */
static void child_loads_claes_anew(void)
{
    struct test_claes claes = load_on_device("");
    expect_on_device(&claes, STAGED_CTR);
    expect_layer();
    test_unload(&claes);

    pid_t child = fork_child();
    if (child == 0) {
        claes = load_on_device("");
        expect_on_host(&claes, STAGED_CTR);
        test_unload(&claes);
        claes = load_on_device("on_device_error = fail");
        struct job job = job_new(&claes, STAGED_CTR);
        CHECK(!job_try(&job) && test_take_reason(CLAES_R_NO_DEVICE));
        _exit(0);
    }
    expect_success(child);
}

/* Each side ends the message with a text, and so a tag, of its own. */
static void within_a_gcm_message(void)
{
    struct test_claes claes = load_on_device("");
    struct test_stream stream = open_stream(&claes, "AES-128-GCM");

    test_stream_feed(&stream, LARGE + 5, true);
    CHECK_EQUAL(test_counters(&claes).device_bytes, LARGE);
    go_on_in_child(&claes, &stream);
    test_stream_feed(&stream, 7, true);
    CHECK(go_on(&claes, &stream) >= MIB - 16);
    test_stream_close(&stream);
    test_unload(&claes);
}

static atomic_bool stop;
static atomic_uint running;

static void *keep_encrypting(void *claes)
{
    static const size_t sizes[] = {4 * MIB, 3001, LARGE};
    size_t bytes = sizes[running];
    struct test_stream stream = open_stream(claes, "AES-128-CTR");
    uint8_t *data = memset(test_alloc(bytes), 0, bytes);
    int length;

    /* Unchecked but for the end: the oracle takes OpenSSL's locks, which a child would inherit. */
    for (running++; !stop; stream.offset += bytes)
        CHECK(EVP_CipherUpdate(stream.context, data, &length, data, (int)bytes));
    test_stream_update(&stream, data, data, bytes);
    test_stream_close(&stream);
    free(data);
    return NULL;
}

static void fork_among_threads(struct test_claes *claes)
{
    pthread_t threads[3];
    struct test_stream stream = begun_stream(claes);

    go_on(claes, &stream);
    for (size_t i = 0; i < COUNT(threads); i++) {
        CHECK(pthread_create(&threads[i], NULL, keep_encrypting, claes) == 0);
        for (double start = seconds_now(); running <= i; check_patience(start))
            usleep(500);
    }
    for (int i = 0; i < 12; i++) {
        go_on_in_child(claes, &stream);
        test_stream_feed(&stream, 3001, true);
    }
    stop = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    test_stream_close(&stream);
}

static void among_device_threads(void)
{
    struct test_claes claes = load_on_device("");
    fork_among_threads(&claes);
    expect_layer();
    expect_on_device(&claes, STAGED_CTR);
    test_unload(&claes);
}

static void among_host_threads(void)
{
    struct test_claes claes = test_load("route = host\nthreads = 4");
    fork_among_threads(&claes);
    test_unload(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"before-first-use", before_first_use},
        {"after-host-work", after_host_work},
        {"after-the-application-loaded-opencl", after_the_application_loaded_opencl},
        {"during-search", during_search},
        {"during-build", during_build},
        {"during-self-test", during_self_test},
        {"during-background-start", during_background_start},
        {"during-read-ahead", during_read_ahead},
        {"within-a-gcm-message", within_a_gcm_message},
        {"with-claes-memory", with_claes_memory},
        {"child-loads-claes-anew", child_loads_claes_anew},
        {"among-device-threads", among_device_threads},
        {"among-host-threads", among_host_threads},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
