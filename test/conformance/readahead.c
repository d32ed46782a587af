/* What happens to a CTR stream while the device is making its keystream ahead. */
#include "test/conformance/rig.h"

#include "provider/context.h"

#include <openssl/core_names.h>
#include <openssl/params.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#define THRESHOLD (8 * KIB)
#define WINDOW (16 * KIB)

static struct test_claes load(const char *route, const char *readahead)
{
    return test_load("device = %s\nroute = %s\nreadahead = %s\noffload_threshold = %zu\n"
                     "chunk_size = %zu\nthreads = 2",
                     test_device(), route, readahead, THRESHOLD, WINDOW);
}

/* Half of the updates are of up to 16 units of 16 bytes, which the stream's reserve serves. */
static void trickle(struct test_stream *stream, size_t total, struct test_random *random)
{
    for (uint64_t end = stream->offset + total; stream->offset < end;) {
        size_t bytes = test_random_below(random, 2) ? 16 * test_random_below(random, 17)
                                                    : test_random_below(random, 1500);
        test_stream_feed(stream, bytes, test_random_below(random, 2));
    }
}

/* Leaves the stream inside a block, with keystream waiting. */
static struct test_stream open_running(const struct test_claes *claes, const char *cipher,
                                       struct test_random *random)
{
    struct test_stream stream = test_stream_open(claes, test_keying(cipher, random));
    trickle(&stream, THRESHOLD + WINDOW + test_random_below(random, 2 * WINDOW), random);
    if (stream.offset % 8 == 0)
        test_stream_feed(&stream, 3, false);
    return stream;
}

static void skip_to_next_block(struct test_stream *stream)
{
    size_t block = stream->keying.cipher->block_bytes;
    stream->offset = (stream->offset + block - 1) / block * block;
}

static void new_key_and_iv(struct test_stream *stream, struct test_random *random)
{
    stream->keying = test_keying(stream->keying.cipher->name, random);
    CHECK(
        EVP_CipherInit_ex2(stream->context, NULL, stream->keying.key, stream->keying.iv, 1, NULL));
    stream->offset = 0;
}

static void new_key(struct test_stream *stream, struct test_random *random)
{
    test_random_fill(random, stream->keying.key, sizeof stream->keying.key);
    CHECK(EVP_CipherInit_ex2(stream->context, NULL, stream->keying.key, NULL, 1, NULL));
    skip_to_next_block(stream);
}

static void new_iv(struct test_stream *stream, struct test_random *random)
{
    test_random_fill(random, stream->keying.iv, sizeof stream->keying.iv);
    CHECK(EVP_CipherInit_ex2(stream->context, NULL, NULL, stream->keying.iv, 1, NULL));
    stream->offset = 0;
}

static void bare_init(struct test_stream *stream, struct test_random *random)
{
    CHECK(EVP_CipherInit_ex2(stream->context, NULL, NULL, NULL, (int)test_random_below(random, 2),
                             NULL));
    skip_to_next_block(stream);
}

static void move_within_block(struct test_stream *stream, struct test_random *random)
{
    size_t block = stream->keying.cipher->block_bytes;
    unsigned num = 1 + (unsigned)test_random_below(random, block - 1);
    OSSL_PARAM params[] = {OSSL_PARAM_uint(OSSL_CIPHER_PARAM_NUM, &num), OSSL_PARAM_END};
    CHECK(EVP_CIPHER_CTX_set_params(stream->context, params));
    stream->offset = stream->offset / block * block + num;
}

static void large_update(struct test_stream *stream, struct test_random *random)
{
    test_stream_feed(stream, THRESHOLD + test_random_below(random, 8 * WINDOW), true);
}

static void outlive_copy(struct test_stream *stream, struct test_random *random)
{
    struct test_stream copy = test_stream_copy(stream);
    for (int turn = 0; turn < 4; turn++) {
        trickle(&copy, WINDOW, random);
        trickle(stream, WINDOW / 2, random);
    }
    test_stream_close(&copy);
}

static void become_copy(struct test_stream *stream, struct test_random *random)
{
    struct test_stream copy = test_stream_copy(stream);
    new_key_and_iv(stream, random);
    test_stream_close(stream);
    *stream = copy;
}

static const struct {
    const char *name;
    void (*apply)(struct test_stream *stream, struct test_random *random);
} events[] = {
    {"a new key and IV", new_key_and_iv},
    {"a new key", new_key},
    {"a new IV", new_iv},
    {"an init with neither", bare_init},
    {"a new num", move_within_block},
    {"a large update", large_update},
    {"a copy that ends first", outlive_copy},
    {"a copy that carries on alone", become_copy},
};

static void check_events(const struct test_claes *claes, const char *cipher,
                         struct test_random *random)
{
    for (size_t i = 0; i < COUNT(events); i++) {
        test_note("%s with %s", cipher, events[i].name);
        struct test_counters before = test_counters(claes);
        struct test_stream stream = open_running(claes, cipher, random);
        events[i].apply(&stream, random);
        trickle(&stream, THRESHOLD + 6 * WINDOW, random);
        test_stream_close(&stream);
        /* More than could have been served before the event: read-ahead has resumed. */
        CHECK(test_counters(claes).device_bytes - before.device_bytes > 5 * WINDOW);
    }
}

/* Keystream that was made but never served is not counted. */
static struct test_counters count_stream(const struct test_claes *claes, size_t total)
{
    struct test_random random = {total};
    struct test_counters before = test_counters(claes);
    struct test_stream stream = test_stream_open(claes, test_keying("AES-128-CTR", &random));
    test_note("counting a stream of %zu bytes", total);
    while (stream.offset < total)
        test_stream_feed(&stream, KIB, false);
    test_stream_close(&stream);

    struct test_counters counted = test_counters(claes);
    counted.device_bytes -= before.device_bytes;
    counted.host_bytes -= before.host_bytes;
    CHECK_EQUAL(counted.device_bytes + counted.host_bytes, total);
    CHECK_EQUAL(counted.device_errors, 0);
    return counted;
}

/* With the automatic chunk size, windows grow as the stream goes on. */
static void check_growing_windows(struct test_random *random)
{
    struct test_claes claes = test_load("device = %s\nroute = device", test_device());
    for (unsigned bits = 64; bits <= 128; bits += 64) {
        struct test_keying keying = test_keying("AES-128-CTR", random);
        counter_before_carry(keying.iv, bits, bits * 400 + 1);
        test_note("%u bits wrap in a growing window", bits);
        struct test_stream stream = test_stream_open(&claes, keying);
        while (stream.offset < 2 * MIB)
            test_stream_feed(&stream, test_random_below(random, 64 * KIB), true);
        test_stream_close(&stream);
    }
    CHECK(test_counters(&claes).device_bytes > 3 * MIB);
    test_unload(&claes);
}

/* The counter's low half wraps in keystream that is already on the host. */
static void check_tiny_updates(const struct test_claes *claes, struct test_random *random)
{
    static const size_t sizes[] = {5, 16, 17, 64, 100, 256};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct test_keying keying = test_keying("AES-128-CTR", random);
        counter_before_carry(keying.iv, 64, (THRESHOLD + WINDOW) / 16 + 100);
        test_note("updates of %zu bytes", sizes[i]);
        struct test_counters before = test_counters(claes);
        struct test_stream stream = test_stream_open(claes, keying);
        while (stream.offset < THRESHOLD + 2 * WINDOW)
            test_stream_feed(&stream, sizes[i], i % 2 == 0);
        uint64_t total = stream.offset;
        test_stream_close(&stream);

        struct test_counters after = test_counters(claes);
        uint64_t by_host = after.host_bytes - before.host_bytes;
        CHECK(by_host <= 2 * (THRESHOLD + sizes[i] + 16)); /* At the start and after the wrap. */
        CHECK_EQUAL(after.device_bytes - before.device_bytes, total - by_host);
    }
}

/* Keystream that is already on the host must not hide that a child has no device. */
static void check_child_is_refused(struct test_random *random)
{
    struct test_claes claes = test_load("device = %s\nroute = device\non_device_error = fail\n"
                                        "offload_threshold = %zu",
                                        test_device(), THRESHOLD);
    struct test_stream stream = test_stream_open(&claes, test_keying("AES-128-CTR", random));
    test_note("a fork between tiny updates");
    while (stream.offset < THRESHOLD + KIB)
        test_stream_feed(&stream, 16, false);

    int status;
    pid_t child = fork();
    if (child == 0) {
        uint8_t block[16] = {0};
        _exit(EVP_CipherUpdate(stream.context, block, &status, block, sizeof block));
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
    test_stream_feed(&stream, 16, false);
    test_stream_close(&stream);
    test_unload(&claes);
}

static const OSSL_DISPATCH *magma_function(const struct test_claes *claes, int id)
{
    int uncached;
    const OSSL_ALGORITHM *row =
        OSSL_PROVIDER_query_operation(claes->provider, OSSL_OP_CIPHER, &uncached);
    for (; strncasecmp(row->algorithm_names, "MAGMA-CTR", 9) != 0; row++)
        CHECK(row[1].algorithm_names != NULL);
    const OSSL_DISPATCH *function = row->implementation;
    for (; function->function_id != id; function++)
        CHECK(function->function_id != 0);
    return function;
}

/* The limit is 32 GiB away, so the context is told that its IV lies nearly that far back. */
static void check_magma_limit(const struct test_claes *claes)
{
    static const uint8_t key[32] = {1};
    const size_t left = THRESHOLD + 2 * KIB;
    uint8_t data[16] = {0};
    size_t length;
    test_note("tiny updates up to Magma's limit");
    struct claes_context *context = OSSL_FUNC_cipher_newctx(magma_function(
        claes, OSSL_FUNC_CIPHER_NEWCTX))(OSSL_PROVIDER_get0_provider_ctx(claes->provider));
    CHECK(context != NULL);
    CHECK(OSSL_FUNC_cipher_encrypt_init(magma_function(claes, OSSL_FUNC_CIPHER_ENCRYPT_INIT))(
        context, key, sizeof key, key, 4, NULL));
    context->stream.first_low -= context->stream.cipher->max_blocks - left / 8;

    for (size_t done = 0; done < left; done += sizeof data)
        CHECK(context->type->update(context, data, &length, sizeof data, data, sizeof data));
    CHECK(claes_stream_device_total(&context->stream) >= KIB);
    CHECK(!context->type->update(context, data, &length, sizeof data, data, sizeof data));
    CHECK(test_take_reason(CLAES_R_COUNTER_EXHAUSTED));
    OSSL_FUNC_cipher_freectx(magma_function(claes, OSSL_FUNC_CIPHER_FREECTX))(context);
}

static void check_never_reads_ahead(const char *route, const char *readahead)
{
    struct test_claes claes = load(route, readahead);
    CHECK_EQUAL(count_stream(&claes, 16 * WINDOW).device_bytes, 0);
    CHECK(test_device_name(&claes)[0] == '\0');
    test_unload(&claes);
}

int main(void)
{
    struct test_random random = {5};
    struct test_claes claes = load("device", "auto");
    CHECK_EQUAL(count_stream(&claes, THRESHOLD - KIB).device_bytes, 0);
    CHECK(test_device_name(&claes)[0] == '\0');
    CHECK(count_stream(&claes, 16 * WINDOW + KIB).host_bytes <= THRESHOLD + KIB);

    check_tiny_updates(&claes, &random);
    check_magma_limit(&claes);
    check_events(&claes, "AES-128-CTR", &random);
    check_events(&claes, "AES-256-CTR", &random);
    check_events(&claes, "MAGMA-CTR", &random);
    CHECK_EQUAL(test_counters(&claes).device_errors, 0);
    test_unload(&claes);

    check_growing_windows(&random);
    check_child_is_refused(&random);
    check_never_reads_ahead("device", "off");
    check_never_reads_ahead("host", "on");
    return 0;
}
