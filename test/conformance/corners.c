/* Calls through EVP that random sequences do not make, beside the default provider. */
#include "test/conformance/twin.h"

#include "provider/reasons.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/params.h>
#include <string.h>

enum { BLOCK = 16 };

static const uint8_t key[32] = {1, 2, 3, 4, 5, 6, 7, 8, 9, [31] = 10};
static const uint8_t iv[BLOCK] = {11, 12, 13, [15] = 14};

static void check_same_update(struct twin *twin, size_t bytes)
{
    struct outcome outcome[SIDES];
    uint8_t in[64] = {15}, out[SIDES][64 + BLOCK] = {{0}};
    for (enum side side = 0; side < SIDES; side++) {
        int length = 0;
        int result = EVP_CipherUpdate(twin->context[side], out[side], &length,
                                      bytes == 0 ? NULL : in, (int)bytes);
        outcome[side] = outcome_of(result, length);
    }
    check_same_outcome(outcome);
    CHECK_BYTES(out[SIDE_CLAES], out[SIDE_DEFAULT], sizeof out[0]);
    twin_check_state(twin);
}

/* Early 3.0 releases of the default provider crash here, so the reason is spelt out. */
static void check_without_key(const struct test_claes *claes, const char *name)
{
    EVP_CIPHER *cipher = test_fetch(claes, name);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    EVP_CIPHER_CTX *copy = EVP_CIPHER_CTX_new();
    uint8_t data[2 * BLOCK] = {0};
    int length;
    CHECK(EVP_EncryptInit_ex2(context, cipher, NULL, iv, NULL));
    CHECK(EVP_CIPHER_CTX_copy(copy, context));
    CHECK(!EVP_EncryptUpdate(context, data, &length, data, BLOCK));
    CHECK(test_take_reason(CLAES_R_NO_KEY));
    CHECK(EVP_Cipher(copy, data, data, BLOCK) <= 0 && test_take_reason(CLAES_R_NO_KEY));
    CHECK(!EVP_EncryptFinal_ex(context, data, &length) && test_take_reason(CLAES_R_NO_KEY));
    EVP_CIPHER_CTX_free(copy);
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(cipher);
}

static void check_same_get(struct twin *twin, OSSL_PARAM wanted)
{
    struct outcome outcome[SIDES];
    uint8_t bytes[SIDES][BLOCK] = {{0}};
    for (enum side side = 0; side < SIDES; side++) {
        void *pointer = NULL;
        OSSL_PARAM query[] = {wanted, OSSL_PARAM_END};
        if (wanted.data_size != 0)
            query[0].data = bytes[side];
        if (wanted.data_type == OSSL_PARAM_OCTET_PTR)
            query[0].data = &pointer;
        int result = EVP_CIPHER_CTX_get_params(twin->context[side], query);
        outcome[side] =
            outcome_of(result, OSSL_PARAM_modified(query) ? (int)query->return_size : -1);
        if (result > 0 && pointer != NULL)
            memcpy(bytes[side], pointer, query->return_size);
    }
    if (outcome[SIDE_CLAES].result != outcome[SIDE_DEFAULT].result)
        FAIL("getting %s as type %u in %zu bytes", wanted.key, wanted.data_type, wanted.data_size);
    if (outcome[SIDE_DEFAULT].result > 0)
        check_same_outcome(outcome);
    CHECK_BYTES(bytes[SIDE_CLAES], bytes[SIDE_DEFAULT], BLOCK);
}

static void check_getting(struct twin *twin)
{
    static const char *const keys[] = {OSSL_CIPHER_PARAM_IV, OSSL_CIPHER_PARAM_UPDATED_IV,
                                       OSSL_CIPHER_PARAM_NUM, "no-such-parameter"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        check_same_get(twin, OSSL_PARAM_construct_octet_ptr(keys[i], NULL, 0));
        check_same_get(twin, OSSL_PARAM_construct_octet_string(keys[i], NULL, 0));
        check_same_get(twin, OSSL_PARAM_construct_octet_string(keys[i], NULL, BLOCK - 1));
        check_same_get(twin, OSSL_PARAM_construct_octet_string(keys[i], NULL, BLOCK));
        check_same_get(twin, OSSL_PARAM_construct_int64(keys[i], NULL));
    }
}

static void check_setting(struct twin *twin, const struct test_cipher *cipher)
{
    char text[] = "1";
    unsigned two = 2;
    size_t other_length = 20;
    struct outcome outcome[SIDES];

    CHECK(twin_set(twin, (OSSL_PARAM[]){OSSL_PARAM_END}));
    CHECK(twin_set(twin, (OSSL_PARAM[]){OSSL_PARAM_uint("no-such", &two), OSSL_PARAM_END}));
    CHECK(twin_set(
        twin, (OSSL_PARAM[]){OSSL_PARAM_uint(OSSL_CIPHER_PARAM_PADDING, &two), OSSL_PARAM_END}));
    twin_set(twin, (OSSL_PARAM[]){OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_IVLEN, &other_length),
                                  OSSL_PARAM_END});
    CHECK(!twin_set(twin, (OSSL_PARAM[]){OSSL_PARAM_utf8_string(OSSL_CIPHER_PARAM_PADDING, text, 1),
                                         OSSL_PARAM_END}));
    CHECK(!twin_set(twin, (OSSL_PARAM[]){OSSL_PARAM_utf8_string(OSSL_CIPHER_PARAM_NUM, text, 1),
                                         OSSL_PARAM_END}));
    for (int extra = 0; extra <= 8; extra += 8) {
        for (enum side side = 0; side < SIDES; side++)
            outcome[side] = outcome_of(
                EVP_CIPHER_CTX_set_key_length(twin->context[side], (int)cipher->key_bytes + extra),
                0);
        check_same_outcome(outcome);
    }
    twin_check_state(twin);
}

/* Older releases of the default provider take both: they read out of bounds for a `num` past the
 * block, and pass plaintext through for one that points into keystream which was never made. */
static void check_bad_num(const struct test_claes *claes, const struct test_cipher *cipher)
{
    struct test_random random = {9};
    struct test_stream stream = test_stream_open(claes, test_keying(cipher->name, &random));
    unsigned num = 4;
    OSSL_PARAM params[] = {OSSL_PARAM_uint(OSSL_CIPHER_PARAM_NUM, &num), OSSL_PARAM_END};
    for (int turn = 0; turn < 2; turn++, num = (unsigned)cipher->block_bytes) {
        CHECK(!EVP_CIPHER_CTX_set_params(stream.context, params));
        CHECK(test_take_reason(CLAES_R_BAD_PARAMETER));
        test_stream_feed(&stream, BLOCK + 3, false);
    }
    test_stream_close(&stream);
}

/* The default provider would use the other direction's key schedule. */
static void check_turn_without_key(const struct test_claes *claes, const char *name)
{
    struct test_random random = {11};
    struct test_stream stream = test_stream_open(claes, test_keying(name, &random));
    for (int turn = 0; turn < 3; turn++) {
        stream.keying.encrypt = !stream.keying.encrypt;
        CHECK(EVP_CipherInit_ex2(stream.context, NULL, NULL, NULL, stream.keying.encrypt, NULL));
        test_stream_feed(&stream, 5 * BLOCK, false);
    }
    test_stream_close(&stream);
}

static void check_aes(const struct test_claes *claes, const struct test_cipher *cipher)
{
    struct twin twin = twin_new();
    twin_init(&twin, claes, cipher->name, NULL, NULL, 1, NULL);
    twin_check_state(&twin);
    twin_init(&twin, claes, NULL, key, iv, 1, NULL);
    check_same_update(&twin, 0);
    check_same_update(&twin, 20);
    check_same_update(&twin, 0);
    check_getting(&twin);
    check_setting(&twin, cipher);
    check_same_update(&twin, 50);

    for (enum side side = 0; side < SIDES; side++)
        CHECK(EVP_CIPHER_CTX_reset(twin.context[side]));
    twin_init(&twin, claes, cipher->name, key, NULL, 0, NULL);
    check_same_update(&twin, 48);
    twin_free(&twin);
}

/* The default provider's reasons have its library code and its text. */
static void check_shared_reason(const struct test_claes *claes)
{
    struct twin twin = twin_new();
    unsigned long errors[SIDES];
    uint8_t out[BLOCK];
    int length;
    twin_init(&twin, claes, "AES-256-ECB", key, NULL, 0, NULL);
    check_same_update(&twin, 20);
    for (enum side side = 0; side < SIDES; side++) {
        CHECK(!EVP_DecryptFinal_ex(twin.context[side], out, &length));
        errors[side] = ERR_get_error();
        ERR_clear_error();
    }
    CHECK_EQUAL(errors[SIDE_CLAES], errors[SIDE_DEFAULT]);
    CHECK(strcmp(ERR_reason_error_string(errors[SIDE_CLAES]), "wrong final block length") == 0);
    twin_free(&twin);
}

int main(void)
{
    struct test_claes claes = test_load("route = host");
    for (size_t i = 0; i < TEST_CIPHERS; i++) {
        const struct test_cipher *cipher = &test_ciphers[i];
        test_note("%s", cipher->name);
        check_without_key(&claes, cipher->name);
        if (i < TEST_AES_CIPHERS)
            check_aes(&claes, cipher);
        if (cipher->iv_bytes == 0)
            check_turn_without_key(&claes, cipher->name);
        else
            check_bad_num(&claes, cipher);
    }
    check_shared_reason(&claes);
    test_unload(&claes);
    return 0;
}
