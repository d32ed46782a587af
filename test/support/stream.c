#include "test/support/support.h"

#include <stdlib.h>

struct test_stream test_stream_open(const struct test_claes *claes, struct test_keying keying)
{
    EVP_CIPHER *cipher = test_fetch(claes, keying.cipher->name);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    CHECK(context != NULL);
    CHECK(EVP_CipherInit_ex2(context, cipher, keying.key, keying.iv, keying.encrypt, NULL));
    CHECK(EVP_CIPHER_CTX_set_padding(context, 0));
    EVP_CIPHER_free(cipher);
    return (struct test_stream){.keying = keying, .context = context};
}

void test_stream_close(struct test_stream *stream)
{
    EVP_CIPHER_CTX_free(stream->context);
    stream->context = NULL;
}

void test_stream_update(struct test_stream *stream, const uint8_t *in, uint8_t *out, size_t bytes)
{
    int length;
    uint8_t *want = test_alloc(bytes);
    test_oracle(&stream->keying, stream->offset, in, want, bytes);
    CHECK(EVP_CipherUpdate(stream->context, out, &length, in, (int)bytes));
    CHECK_EQUAL(length, bytes);
    CHECK_BYTES(out, want, bytes);
    stream->offset += bytes;
    free(want);
}

void test_stream_feed(struct test_stream *stream, size_t bytes, bool in_place)
{
    struct test_random random = {stream->offset ^ bytes};
    uint8_t *in = test_alloc(bytes);
    uint8_t *out = in_place ? in : test_alloc(bytes);
    test_random_fill(&random, in, bytes);
    test_stream_update(stream, in, out, bytes);
    if (!in_place)
        free(out);
    free(in);
}
