#include "test/conformance/gcm_twin.h"

#include <openssl/err.h>
#include <openssl/params.h>
#include <stdlib.h>
#include <string.h>

const char *const gcm_names[GCM_CIPHERS] = {"AES-128-GCM", "AES-192-GCM", "AES-256-GCM"};

static bool agree(struct outcome outcome[SIDES], int least_success)
{
    bool succeeded = outcome[SIDE_DEFAULT].result >= least_success;
    if (!succeeded && outcome[SIDE_DEFAULT].reason == 0)
        outcome[SIDE_CLAES].reason = outcome[SIDE_CLAES].library = 0;
    check_same_outcome(outcome);
    return succeeded;
}

bool gcm_update(struct twin *twin, enum call call, const uint8_t *in, uint8_t *out, size_t bytes)
{
    struct outcome outcome[SIDES];
    uint8_t *copy = memcpy(test_alloc(2 * bytes + 1), in, bytes);
    uint8_t *theirs = out == in ? copy : copy + bytes;
    for (enum side side = 0; side < SIDES; side++) {
        const uint8_t *from = side == SIDE_CLAES ? in : copy;
        uint8_t *to = side == SIDE_CLAES || out == NULL ? out : theirs;
        int length = 0;
        int result = call == CALL_CIPHER
                         ? EVP_Cipher(twin->context[side], to, from, (unsigned)bytes)
                         : EVP_CipherUpdate(twin->context[side], to, &length, from, (int)bytes);
        outcome[side] = outcome_of(result, length);
    }
    bool succeeded = agree(outcome, call == CALL_UPDATE);
    if (out == in || (succeeded && out != NULL))
        CHECK_BYTES(out, theirs, bytes);
    free(copy);
    return succeeded;
}

bool gcm_final(struct twin *twin, enum call call)
{
    struct outcome outcome[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        uint8_t unused[1];
        int length = 0;
        int result = call == CALL_CIPHER ? EVP_Cipher(twin->context[side], NULL, NULL, 0)
                                         : EVP_CipherFinal_ex(twin->context[side], unused, &length);
        outcome[side] = outcome_of(result, length);
    }
    return agree(outcome, call == CALL_UPDATE);
}

static bool set(struct twin *twin, OSSL_PARAM param)
{
    struct outcome outcome[SIDES];
    const OSSL_PARAM params[] = {param, OSSL_PARAM_END};
    for (enum side side = 0; side < SIDES; side++) {
        int result = EVP_CIPHER_CTX_set_params(twin->context[side], params);
        /* In later releases, libcrypto's helpers put a reason before the provider's. */
        while (ERR_GET_LIB(ERR_peek_error()) == ERR_LIB_CRYPTO)
            ERR_get_error();
        outcome[side] = outcome_of(result, 0);
    }
    return agree(outcome, 1);
}

bool gcm_set(struct twin *twin, const char *key, const void *value, size_t bytes)
{
    return set(twin, OSSL_PARAM_construct_octet_string(key, (void *)value, bytes));
}

bool gcm_set_iv_length(struct twin *twin, size_t bytes)
{
    return set(twin, OSSL_PARAM_construct_size_t(OSSL_CIPHER_PARAM_AEAD_IVLEN, &bytes));
}

static bool get(struct twin *twin, OSSL_PARAM param)
{
    struct outcome outcome[SIDES];
    _Alignas(size_t) uint8_t value[SIDES][GCM_LONGEST_IV] = {{0}};
    for (enum side side = 0; side < SIDES; side++) {
        OSSL_PARAM query[] = {param, OSSL_PARAM_END};
        query->data = value[side];
        int result = EVP_CIPHER_CTX_get_params(twin->context[side], query);
        outcome[side] =
            outcome_of(result, OSSL_PARAM_modified(query) ? (int)query->return_size : -1);
    }
    bool succeeded = agree(outcome, 1);
    CHECK_BYTES(value[SIDE_CLAES], value[SIDE_DEFAULT], sizeof value[0]);
    memcpy(param.data, value[SIDE_CLAES], param.data_size);
    return succeeded;
}

bool gcm_get(struct twin *twin, const char *key, uint8_t *value, size_t bytes)
{
    return get(twin, OSSL_PARAM_construct_octet_string(key, value, bytes));
}

bool gcm_get_number(struct twin *twin, const char *key, size_t *value)
{
    return get(twin, OSSL_PARAM_construct_size_t(key, value));
}

void gcm_copy(struct twin *twin)
{
    struct twin copy = twin_new();
    for (enum side side = 0; side < SIDES; side++)
        CHECK(EVP_CIPHER_CTX_copy(copy.context[side], twin->context[side]));
    twin_free(twin);
    *twin = copy;
}

/* A block as a big-endian number, in GCM's field. */
struct element {
    uint64_t high, low;
};

static struct element product(struct element a, struct element b)
{
    struct element sum = {0, 0};
    for (unsigned bit = 0; bit < 128; bit++) {
        if ((bit < 64 ? a.high : a.low) >> (63 - bit % 64) & 1)
            sum = (struct element){sum.high ^ b.high, sum.low ^ b.low};
        b = (struct element){b.high >> 1 ^ (b.low & 1) * (UINT64_C(0xe1) << 56),
                             b.low >> 1 | b.high << 63};
    }
    return sum;
}

/* The first counter is J = (IV * H + 128) * H, and the data begin at the next. The inverse of H is
 * its power 2^128 - 2. */
void gcm_iv_before_wrap(uint8_t iv[GCM_BLOCK], const uint8_t *key, size_t key_bytes,
                        uint32_t blocks)
{
    static const char *const names[] = {"AES-128-ECB", "AES-192-ECB", "AES-256-ECB"};
    struct test_keying ecb = {.cipher = test_cipher_named(names[key_bytes / 8 - 2]),
                              .encrypt = true};
    uint8_t h[GCM_BLOCK] = {0};
    memcpy(ecb.key, key, key_bytes);
    test_oracle(&ecb, 0, h, h, GCM_BLOCK);

    struct element square = {0, 0}, inverse = {UINT64_C(1) << 63, 0};
    for (size_t i = 0; i < 8; i++)
        square = (struct element){square.high << 8 | h[i], square.low << 8 | h[8 + i]};
    for (unsigned bit = 1; bit < 128; bit++) {
        square = product(square, square);
        inverse = product(inverse, square);
    }
    struct element value = product((struct element){1, UINT64_MAX - blocks}, inverse);
    value.low ^= 128;
    value = product(value, inverse);
    for (size_t i = 0; i < GCM_BLOCK; i++)
        iv[i] = (uint8_t)((i < 8 ? value.high : value.low) >> (56 - 8 * (i % 8)));
}
