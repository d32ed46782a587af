#include "test/conformance/twin.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/params.h>
#include <string.h>

struct outcome outcome_of(int result, int length)
{
    unsigned long error = ERR_peek_error();
    struct outcome outcome = {result, length, ERR_GET_REASON(error), ERR_GET_LIB(error)};
    ERR_clear_error();
    return outcome;
}

void check_same_outcome(const struct outcome outcome[SIDES])
{
    CHECK_EQUAL(outcome[SIDE_CLAES].reason, outcome[SIDE_DEFAULT].reason);
    CHECK_EQUAL(outcome[SIDE_CLAES].library, outcome[SIDE_DEFAULT].library);
    CHECK_EQUAL(outcome[SIDE_CLAES].result, outcome[SIDE_DEFAULT].result);
    if (outcome[SIDE_DEFAULT].result > 0)
        CHECK_EQUAL(outcome[SIDE_CLAES].length, outcome[SIDE_DEFAULT].length);
}

EVP_CIPHER *side_fetch(const struct test_claes *claes, enum side side, const char *name)
{
    if (side == SIDE_CLAES)
        return test_fetch(claes, name);
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(test_default_library(), name, NULL);
    CHECK(cipher != NULL);
    return cipher;
}

struct twin twin_new(void)
{
    struct twin twin = {{EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_new()}};
    CHECK(twin.context[SIDE_CLAES] != NULL && twin.context[SIDE_DEFAULT] != NULL);
    return twin;
}

void twin_free(struct twin *twin)
{
    for (enum side side = 0; side < SIDES; side++)
        EVP_CIPHER_CTX_free(twin->context[side]);
}

void twin_init(struct twin *twin, const struct test_claes *claes, const char *name,
               const uint8_t *key, const uint8_t *iv, int encrypt, const OSSL_PARAM params[])
{
    for (enum side side = 0; side < SIDES; side++) {
        EVP_CIPHER *cipher = name == NULL ? NULL : side_fetch(claes, side, name);
        CHECK(EVP_CipherInit_ex2(twin->context[side], cipher, key, iv, encrypt, params));
        EVP_CIPHER_free(cipher);
    }
}

bool twin_set(struct twin *twin, const OSSL_PARAM params[])
{
    struct outcome outcome[SIDES];
    for (enum side side = 0; side < SIDES; side++)
        outcome[side] = outcome_of(EVP_CIPHER_CTX_set_params(twin->context[side], params), 0);
    check_same_outcome(outcome);
    return outcome[SIDE_CLAES].result > 0;
}

struct state {
    size_t key_bytes, iv_bytes;
    unsigned padding, num;
    uint8_t iv[32], updated_iv[32];
    size_t returned[6];
};

static struct state state_of(EVP_CIPHER_CTX *context)
{
    struct state state = {0};
    OSSL_PARAM query[] = {OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_KEYLEN, &state.key_bytes),
                          OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_IVLEN, &state.iv_bytes),
                          OSSL_PARAM_uint(OSSL_CIPHER_PARAM_PADDING, &state.padding),
                          OSSL_PARAM_uint(OSSL_CIPHER_PARAM_NUM, &state.num),
                          OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_IV, state.iv, sizeof state.iv),
                          OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_UPDATED_IV, state.updated_iv,
                                                  sizeof state.updated_iv),
                          OSSL_PARAM_END};
    CHECK(EVP_CIPHER_CTX_get_params(context, query));
    for (size_t i = 0; i < COUNT(state.returned); i++)
        state.returned[i] = query[i].return_size;
    return state;
}

void twin_check_state(const struct twin *twin)
{
    struct state got = state_of(twin->context[SIDE_CLAES]);
    struct state want = state_of(twin->context[SIDE_DEFAULT]);
    CHECK_EQUAL(got.key_bytes, want.key_bytes);
    CHECK_EQUAL(got.iv_bytes, want.iv_bytes);
    CHECK_EQUAL(got.padding, want.padding);
    CHECK_EQUAL(got.num, want.num);
    CHECK_BYTES(got.iv, want.iv, sizeof got.iv);
    CHECK_BYTES(got.updated_iv, want.updated_iv, sizeof got.updated_iv);
    CHECK_BYTES(got.returned, want.returned, sizeof got.returned);
}
