/* XTS contexts that lack something, change direction, or have a weak key or get too much. */
#include "provider/reasons.h"
#include "test/support/support.h"

#include <openssl/core_names.h>
#include <stdlib.h>
#include <string.h>

static struct test_random random_state = {17};

static void expect_refused_update(EVP_CIPHER_CTX *context)
{
    uint8_t text[32] = {0};
    int length;
    CHECK(!EVP_CipherUpdate(context, text, &length, text, sizeof text));
    CHECK(test_take_reason(CLAES_R_OPERATION_FAILED));
}

static void check_missing_parts(const struct test_claes *claes)
{
    struct test_keying keying = test_keying("AES-128-XTS", &random_state);
    EVP_CIPHER *cipher = test_fetch(claes, "AES-128-XTS");
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int length;
    CHECK(EVP_EncryptInit_ex2(context, cipher, NULL, keying.iv, NULL));
    expect_refused_update(context);
    CHECK(EVP_EncryptInit_ex2(context, cipher, keying.key, NULL, NULL));
    expect_refused_update(context);
    CHECK(EVP_EncryptInit_ex2(context, NULL, NULL, keying.iv, NULL));
    CHECK(!EVP_EncryptUpdate(context, NULL, &length, keying.key, 32));
    CHECK(test_take_reason(CLAES_R_OPERATION_FAILED));
    CHECK(!EVP_EncryptUpdate(context, keying.key, &length, NULL, 32));
    CHECK(test_take_reason(CLAES_R_OPERATION_FAILED));
    CHECK(EVP_CIPHER_CTX_set_key_length(context, 32) > 0);
    CHECK(EVP_CIPHER_CTX_set_key_length(context, 64) <= 0);
    CHECK(test_take_reason(CLAES_R_BAD_PARAMETER));
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(cipher);
}

/* The default provider gives garbage here. */
static void check_direction_without_key(const struct test_claes *claes)
{
    struct test_stream stream = test_stream_open(claes, test_keying("AES-256-XTS", &random_state));
    for (int turn = 0; turn < 2; turn++) {
        stream.keying.encrypt = !stream.keying.encrypt;
        test_stream_restart(&stream, false);
        test_stream_feed(&stream, 100, false);
    }
    test_stream_close(&stream);
}

static void check_equal_halves(const struct test_claes *claes)
{
    struct test_keying keying = test_keying("AES-256-XTS", &random_state);
    struct test_stream stream = test_stream_open(claes, keying);
    memcpy(keying.key + 32, keying.key, 32);
    CHECK(!EVP_EncryptInit_ex2(stream.context, NULL, keying.key, NULL, NULL));
    CHECK(test_take_reason(CLAES_R_EQUAL_KEY_HALVES));
    test_stream_feed(&stream, 64, false); /* The earlier key stays. */

    keying.encrypt = false;
    stream.keying = keying;
    test_stream_restart(&stream, true);
    test_stream_feed(&stream, 64, false);
    CHECK(!EVP_EncryptInit_ex2(stream.context, NULL, NULL, NULL, NULL));
    CHECK(test_take_reason(CLAES_R_EQUAL_KEY_HALVES));
    expect_refused_update(stream.context);
    test_stream_restart(&stream, false);
    test_stream_feed(&stream, 64, false);
    test_stream_close(&stream);
}

static void check_tweak_written_through_pointer(const struct test_claes *claes)
{
    struct test_stream stream = test_stream_open(claes, test_keying("AES-128-XTS", &random_state));
    void *iv = NULL;
    OSSL_PARAM query[] = {OSSL_PARAM_octet_ptr(OSSL_CIPHER_PARAM_UPDATED_IV, &iv, 16),
                          OSSL_PARAM_END};
    CHECK(EVP_CIPHER_CTX_get_params(stream.context, query) && iv != NULL);
    test_random_fill(&random_state, stream.keying.iv, 16);
    memcpy(iv, stream.keying.iv, 16);
    test_stream_feed(&stream, 512, true);
    test_stream_close(&stream);
}

/* An update below the threshold takes a short cut, which must keep the limit too. */
static void check_limit_below_threshold(const struct test_claes *claes)
{
    const size_t bytes = 16 * MIB + 16;
    struct test_stream stream = test_stream_open(claes, test_keying("AES-128-XTS", &random_state));
    uint8_t *data = test_alloc(bytes);
    int length;
    CHECK(!EVP_CipherUpdate(stream.context, data, &length, data, (int)bytes));
    CHECK(test_take_reason(CLAES_R_DATA_UNIT_TOO_LARGE));
    test_stream_feed(&stream, 512, false);
    free(data);
    test_stream_close(&stream);
}

int main(void)
{
    struct test_claes claes = test_load("route = host\noffload_threshold = 32M");
    check_missing_parts(&claes);
    check_direction_without_key(&claes);
    check_equal_halves(&claes);
    check_tweak_written_through_pointer(&claes);
    check_limit_below_threshold(&claes);
    test_unload(&claes);
    return 0;
}
