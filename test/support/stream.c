#include "test/support/support.h"

#include <stdlib.h>
#include <string.h>

static void start_tagger(struct test_stream *stream)
{
    const struct test_keying *keying = &stream->keying;
    if (!test_is_gcm(keying->cipher))
        return;
    if (stream->tagger == NULL)
        stream->tagger = EVP_CIPHER_CTX_new();
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(test_default_library(), keying->cipher->name, NULL);
    CHECK(cipher != NULL && stream->tagger != NULL);
    CHECK(EVP_EncryptInit_ex2(stream->tagger, cipher, keying->key, keying->iv, NULL));
    EVP_CIPHER_free(cipher);
}

static EVP_CIPHER_CTX *copy_of(const EVP_CIPHER_CTX *context)
{
    EVP_CIPHER_CTX *copy = EVP_CIPHER_CTX_new();
    CHECK(copy != NULL && EVP_CIPHER_CTX_copy(copy, context));
    return copy;
}

struct test_stream test_stream_open(const struct test_claes *claes, struct test_keying keying)
{
    EVP_CIPHER *cipher = test_fetch(claes, keying.cipher->name);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    CHECK(context != NULL);
    CHECK(EVP_CipherInit_ex2(context, cipher, keying.key, keying.iv, keying.encrypt, NULL));
    CHECK(EVP_CIPHER_CTX_set_padding(context, 0));
    EVP_CIPHER_free(cipher);
    struct test_stream stream = {.keying = keying, .context = context};
    start_tagger(&stream);
    return stream;
}

struct test_stream test_stream_copy(const struct test_stream *stream)
{
    struct test_stream copy = *stream;
    copy.context = copy_of(stream->context);
    copy.tagger = stream->tagger != NULL ? copy_of(stream->tagger) : NULL;
    return copy;
}

void test_stream_restart(struct test_stream *stream, bool rekey)
{
    const struct test_keying *keying = &stream->keying;
    CHECK(EVP_CipherInit_ex2(stream->context, NULL, rekey ? keying->key : NULL, keying->iv,
                             keying->encrypt, NULL));
    stream->offset = 0;
    start_tagger(stream);
}

static bool get_tag(EVP_CIPHER_CTX *context, uint8_t tag[16])
{
    int length;
    return EVP_EncryptFinal_ex(context, tag, &length) &&
           EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, 16, tag) > 0;
}

bool test_stream_tag_is_right(const struct test_stream *stream)
{
    uint8_t want[16], got[16];
    int length;
    if (stream->tagger == NULL)
        return true;
    struct test_stream copy = test_stream_copy(stream);
    CHECK(get_tag(copy.tagger, want));
    bool right = stream->keying.encrypt
                     ? get_tag(copy.context, got) && memcmp(got, want, sizeof want) == 0
                     : EVP_CIPHER_CTX_ctrl(copy.context, EVP_CTRL_AEAD_SET_TAG, 16, want) > 0 &&
                           EVP_DecryptFinal_ex(copy.context, got, &length);
    EVP_CIPHER_CTX_free(copy.tagger);
    EVP_CIPHER_CTX_free(copy.context);
    return right;
}

void test_stream_expect_no_tag(struct test_stream *stream)
{
    EVP_CIPHER_CTX_free(stream->tagger);
    stream->tagger = NULL;
}

void test_stream_close(struct test_stream *stream)
{
    CHECK(test_stream_tag_is_right(stream));
    test_stream_expect_no_tag(stream);
    EVP_CIPHER_CTX_free(stream->context);
    stream->context = NULL;
}

void test_stream_expect(struct test_stream *stream, const uint8_t *in, uint8_t *want, size_t bytes)
{
    int length;
    test_oracle(&stream->keying, stream->offset, in, want, bytes);
    if (stream->tagger == NULL)
        return;
    uint8_t *sealed = test_alloc(bytes);
    CHECK(EVP_EncryptUpdate(stream->tagger, sealed, &length, stream->keying.encrypt ? in : want,
                            (int)bytes));
    free(sealed);
}

void test_stream_update(struct test_stream *stream, const uint8_t *in, uint8_t *out, size_t bytes)
{
    int length;
    uint8_t *want = test_alloc(bytes);
    test_stream_expect(stream, in, want, bytes);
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
