/* The largest update that EVP allows, and a stream past 4 GiB, within the memory bound. */
#include "provider/claes.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define GIB ((uint64_t)1 << 30)
#define PIECE (4 * MIB)

/* No two pieces are alike, so a batch that lands in the wrong place is seen. */
static void make_piece(uint8_t *piece, size_t at, size_t bytes)
{
    struct test_random random = {at};
    test_random_fill(&random, piece, bytes);
}

/* In place, and checked piece by piece, so that the test itself needs no second copy. */
static void huge_update(struct test_stream *stream, const OSSL_PROVIDER *pinning, size_t bytes)
{
    uint8_t *data = claes_alloc(pinning, bytes);
    uint8_t *want = test_alloc(PIECE);
    int length;

    CHECK(data != NULL);
    for (size_t at = 0; at < bytes; at += PIECE)
        make_piece(data + at, at, bytes - at < PIECE ? bytes - at : PIECE);
    uint64_t resident = peak_resident_bytes();
    CHECK(EVP_CipherUpdate(stream->context, data, &length, data, (int)bytes));
    CHECK_EQUAL(length, bytes);
    /* A CPU device's buffers are in this figure too, and so is a sanitizer's shadow memory. */
    CHECK(CLAES_SANITIZED || peak_resident_bytes() - resident <= 512 * MIB);

    for (size_t at = 0; at < bytes; at += PIECE) {
        size_t size = bytes - at < PIECE ? bytes - at : PIECE;
        make_piece(want, at, size);
        test_oracle(&stream->keying, stream->offset + at, want, want, size);
        CHECK_BYTES(data + at, want, size);
    }
    stream->offset += bytes;
    free(want);
    claes_free(data);
}

static void on_the_host(void)
{
    struct test_claes claes = test_load("route = host\nthreads = 3");
    struct test_stream stream = open_stream(&claes, "AES-128-ECB");

    huge_update(&stream, NULL, INT_MAX - 31);
    test_stream_close(&stream);
    CHECK_EQUAL(test_counters(&claes).host_bytes, INT_MAX - 31);
    test_unload(&claes);
}

/* Updates under the threshold take the stream along on the host. At each GiB the device does one
 * that straddles the mark. */
static void stream_past_4_gib(void)
{
    struct test_claes claes =
        load_on_device("chunk_size = auto\noffload_threshold = 2M\nreadahead = off");
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");
    uint8_t *data = memset(test_alloc(MIB), 0, MIB);

    for (uint64_t mark = GIB; mark <= 4 * GIB; mark += GIB) {
        while (stream.offset + 2 * MIB <= mark)
            test_stream_update(&stream, data, data, 64 * KIB + 1);
        test_stream_feed(&stream, 4 * MIB, true);
    }
    test_stream_feed(&stream, 100, true);
    test_stream_close(&stream);
    struct test_counters counters = test_counters(&claes);
    CHECK(counters.device_bytes > 15 * MIB && counters.device_errors == 0);
    CHECK_EQUAL(counters.device_bytes + counters.host_bytes, stream.offset);
    test_unload(&claes);
    free(data);
}

static void need_fast_device(void)
{
    if (strcmp(test_device(), "cpu") == 0 && getenv("CLAES_TEST_PATIENT") == NULL)
        test_skip("this takes minutes on a CPU device; set CLAES_TEST_PATIENT=1 to run it");
}

/* Ordinary memory takes the stream to 2 GiB, claes.h memory nearly to 4, and read-ahead past it. */
static void on_the_device(void)
{
    need_fast_device();
    struct test_claes claes = test_load("device = %s\nroute = device", test_device());
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");

    test_stream_feed(&stream, MIB, true);
    huge_update(&stream, NULL, INT_MAX);
    expect_layer();
    CHECK(layer_census().peak_pinned_bytes <= 256 * MIB);

    huge_update(&stream, claes.provider, INT_MAX - 8 * MIB);
    while (stream.offset < 4 * GIB + 8 * MIB)
        test_stream_feed(&stream, 60001, true);
    test_stream_feed(&stream, 8 * MIB, false);
    CHECK(layer_census().peak_device_bytes <= 256 * MIB);

    test_stream_close(&stream);
    CHECK(test_counters(&claes).device_bytes > 4 * GIB);
    CHECK_EQUAL(test_counters(&claes).device_errors, 0);
    test_unload(&claes);
}

/* The settings that would take most memory. */
static void largest_chunks_on_most_threads(void)
{
    need_fast_device();
    struct test_claes claes = load_on_device("chunk_size = 64M\nthreads = 256");
    struct test_stream stream = open_stream(&claes, "AES-128-CTR");

    huge_update(&stream, NULL, 400 * MIB);
    expect_layer();
    CHECK(layer_census().peak_pinned_bytes <= 256 * MIB);
    CHECK(layer_census().peak_device_bytes <= 256 * MIB);
    test_stream_close(&stream);
    CHECK_EQUAL(test_counters(&claes).device_bytes, 400 * MIB);
    test_unload(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"on-the-host", on_the_host},
        {"stream-past-4-gib", stream_past_4_gib},
        {"on-the-device", on_the_device},
        {"largest-chunks-on-most-threads", largest_chunks_on_most_threads},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
