/* Every allocation, mapping and thread that claes asks for is refused in turn. A call then gives
 * the right bytes or says that memory is short, and nothing is left behind, not even in a mapping
 * that claes gives back. */
#include "provider/claes.h"
#include "provider/reasons.h"
#include "test/safety/harness/builtin.h"
#include "test/safety/harness/harness.h"
#include "test/safety/harness/heap.h"
#include "test/safety/layer/layer.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static atomic_uint requests, refused_request;
static atomic_size_t mapped_bytes;
static bool mappings_hold_secrets;
/* That of the child which starts a driver's linker. It never sees a key or data. */
static _Thread_local void *child_stack;

static bool refuses(void)
{
    return atomic_fetch_add_explicit(&requests, 1, memory_order_relaxed) + 1 ==
           atomic_load_explicit(&refused_request, memory_order_relaxed);
}

/* The linker's --wrap sends claes's calls of these three here. */
/* The linker wants these for the fault layer too, which never calls them. */
#pragma GCC visibility push(default)
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;
__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;
#pragma GCC visibility pop

void *__wrap_mmap(void *address, size_t bytes, int access, int flags, int file, off_t offset)
{
    if (refuses()) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    mapped_bytes += bytes;
    void *mapping = __real_mmap(address, bytes, access, flags, file, offset);
    child_stack = (flags & MAP_STACK) != 0 ? mapping : NULL;
    return mapping;
}

int __wrap_munmap(void *address, size_t bytes)
{
    const uint8_t *first = address;

    CHECK(!mappings_hold_secrets || address == child_stack ||
          (first[0] == 0 && memcmp(first, first + 1, bytes - 1) == 0));
    child_stack = NULL;
    mapped_bytes -= bytes;
    return __real_munmap(address, bytes);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*body)(void *), void *argument)
{
    return refuses() ? EAGAIN : __real_pthread_create(thread, attributes, body, argument);
}

static bool or_out_of_memory(bool succeeded)
{
    CHECK(succeeded || test_take_reason(CLAES_R_OUT_OF_MEMORY));
    return succeeded;
}

static void run_updates(struct test_stream *stream, const struct workload *workload, uint8_t *data)
{
    struct test_random random = {6};
    struct test_stream copy = *stream;

    for (unsigned i = 0; i < workload->updates; i++) {
        test_random_fill(&random, data, workload->update_bytes);
        CHECK(try_update(stream, data, data, workload->update_bytes));
    }
    copy.offset = stream->offset;
    copy.context = EVP_CIPHER_CTX_new();
    if (or_out_of_memory(EVP_CIPHER_CTX_copy(copy.context, stream->context)))
        test_stream_feed(&copy, 64, true);
    test_stream_close(&copy);
}

static void run_workload(const struct test_claes *claes, const struct workload *workload)
{
    struct test_random random = {5};
    struct test_stream stream = {.keying = test_keying(workload->cipher, &random),
                                 .context = EVP_CIPHER_CTX_new()};
    EVP_CIPHER *cipher = test_fetch(claes, workload->cipher);
    uint8_t *data = workload->pinned ? claes_alloc(claes->provider, workload->update_bytes)
                                     : test_alloc(workload->update_bytes);

    if (data != NULL && or_out_of_memory(EVP_CipherInit_ex2(
                            stream.context, cipher, stream.keying.key, stream.keying.iv, 1, NULL)))
        run_updates(&stream, workload, data);
    (workload->pinned ? claes_free : free)(data);
    test_stream_close(&stream);
    EVP_CIPHER_free(cipher);
}

static void refuse_in_turn(void (*live)(const struct test_claes *), unsigned fewest_requests)
{
    struct test_claes claes;

    heap_follow((struct heap_hooks){.refuses = refuses});
    layer_reuse_context();
    for (unsigned nth = 1; nth == 1 || requests >= nth - 1; nth++) {
        test_note("request %u refused", nth);
        requests = 0;
        refused_request = nth;
        if (or_out_of_memory(try_load_builtin(&claes))) {
            live(&claes);
            test_unload(&claes);
        }
        CHECK_EQUAL(heap_bytes(), 0);
        CHECK_EQUAL(mapped_bytes, 0);
        if (layer_all_calls() > 0)
            expect_no_opencl_objects();
    }
    printf("%u requests\n", requests);
    CHECK(requests >= fewest_requests);
}

static void use_device(const struct test_claes *claes)
{
    run_workload(claes, &workloads[STAGED_ECB_IN_PLACE]);
    run_workload(claes, &workloads[PINNED_CTR_IN_PLACE]);
    run_workload(claes, &workloads[READ_AHEAD]);
    if (requests < refused_request)
        CHECK(test_counters(claes).device_bytes >= 3 * LARGE);
}

static void on_the_device(void)
{
    override_setting("route", "device");
    override_setting("threads", "2");
    override_setting("chunk_size", "16K");
    override_setting("offload_threshold", "16K");
    mappings_hold_secrets = true;
    refuse_in_turn(use_device, 15);
}

static void use_pool(const struct test_claes *claes)
{
    static const struct workload large = {"", "AES-128-CTR", false, true, 8 * MIB, 1, false};
    run_workload(claes, &large);
}

static void on_the_host(void)
{
    override_setting("route", "host");
    override_setting("threads", "4");
    refuse_in_turn(use_pool, 4);
}

/* A calibration may be cut short, but the next update must still be right. */
static void calibrate(const struct test_claes *claes)
{
    struct claes_error error;
    enum claes_status status = claes_engine_prepare(
        engine_of(claes), &claes_ciphers[CLAES_AES_128_CTR], true, CLAES_RATED_AFRESH, &error);

    CHECK(status == CLAES_OK || requests >= refused_request);
    run_workload(claes, &workloads[STAGED_CTR_IN_PLACE]);
}

static void in_calibration(void)
{
    override_setting("threads", "2");
    override_setting("chunk_size", "64K");
    refuse_in_turn(calibrate, 10);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"on-the-host", on_the_host},
        {"on-the-device", on_the_device},
        {"in-calibration", in_calibration},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
