/* Refusals that EVP cannot provoke, as it works out the lengths itself. These go straight to the
 * functions in the provider's table. */
#include "test/support/support.h"

#include "provider/reasons.h"

#include <openssl/err.h>
#include <string.h>
#include <sys/mman.h>

struct direct {
    void *context;
    OSSL_FUNC_cipher_freectx_fn *free;
    OSSL_FUNC_cipher_encrypt_init_fn *init[2]; /* To decrypt, and to encrypt. */
    OSSL_FUNC_cipher_update_fn *update;
    OSSL_FUNC_cipher_final_fn *final;
    OSSL_FUNC_cipher_cipher_fn *cipher;
};

static const uint8_t key[72] = {1};
static const uint8_t iv[129] = {2};

static const OSSL_DISPATCH *find(const OSSL_DISPATCH *functions, int id)
{
    while (functions->function_id != id)
        CHECK(functions++->function_id != 0);
    return functions;
}

static struct direct direct_open(const struct test_claes *claes, const char *name)
{
    int uncached;
    const OSSL_ALGORITHM *row =
        OSSL_PROVIDER_query_operation(claes->provider, OSSL_OP_CIPHER, &uncached);
    for (; strncasecmp(row->algorithm_names, name, strlen(name)) != 0; row++)
        CHECK(row[1].algorithm_names != NULL);

    const OSSL_DISPATCH *table = row->implementation;
    void *provider = OSSL_PROVIDER_get0_provider_ctx(claes->provider);
    struct direct direct = {
        OSSL_FUNC_cipher_newctx(find(table, OSSL_FUNC_CIPHER_NEWCTX))(provider),
        OSSL_FUNC_cipher_freectx(find(table, OSSL_FUNC_CIPHER_FREECTX)),
        {OSSL_FUNC_cipher_decrypt_init(find(table, OSSL_FUNC_CIPHER_DECRYPT_INIT)),
         OSSL_FUNC_cipher_encrypt_init(find(table, OSSL_FUNC_CIPHER_ENCRYPT_INIT))},
        OSSL_FUNC_cipher_update(find(table, OSSL_FUNC_CIPHER_UPDATE)),
        OSSL_FUNC_cipher_final(find(table, OSSL_FUNC_CIPHER_FINAL)),
        OSSL_FUNC_cipher_cipher(find(table, OSSL_FUNC_CIPHER_CIPHER))};
    CHECK(direct.context != NULL);
    return direct;
}

static void start(const struct direct *direct, const struct test_cipher *cipher, bool encrypt)
{
    CHECK(
        direct->init[encrypt](direct->context, key, cipher->key_bytes, iv, cipher->iv_bytes, NULL));
}

static void check_lengths(const struct direct *direct, const struct test_cipher *cipher)
{
    for (int encrypt = 0; encrypt <= 1; encrypt++) {
        OSSL_FUNC_cipher_encrypt_init_fn *init = direct->init[encrypt];
        CHECK(!init(direct->context, key, cipher->key_bytes + 8, NULL, 0, NULL));
        CHECK(test_take_reason(CLAES_R_KEY_LENGTH));
        CHECK(!init(direct->context, key, cipher->key_bytes - 8, NULL, 0, NULL));
        CHECK(test_take_reason(CLAES_R_KEY_LENGTH));

        /* ECB ignores an IV of any length, and GCM takes 1 to 128 bytes. */
        bool ecb = cipher->iv_bytes == 0;
        CHECK_EQUAL(init(direct->context, key, cipher->key_bytes, iv, sizeof iv, NULL), ecb);
        CHECK_EQUAL(test_take_reason(CLAES_R_IV_LENGTH), !ecb);
        CHECK_EQUAL(init(direct->context, key, cipher->key_bytes, iv, 0, NULL), ecb);
        CHECK_EQUAL(test_take_reason(CLAES_R_IV_LENGTH), !ecb);
    }
}

static void check_short_output(const struct direct *direct, const struct test_cipher *cipher)
{
    const uint8_t zeros[64] = {0};
    uint8_t out[64] = {0}, padded[16];
    size_t block = cipher->block_bytes;
    size_t length;

    start(direct, cipher, true);
    CHECK(!direct->update(direct->context, out, &length, 31, zeros, 32));
    CHECK(test_take_reason(CLAES_R_OUTPUT_TOO_SMALL));
    CHECK(!direct->cipher(direct->context, out, &length, 31, zeros, 32));
    CHECK(test_take_reason(CLAES_R_OUTPUT_TOO_SMALL));
    CHECK_BYTES(out, zeros, sizeof out);
    if (cipher->iv_bytes != 0)
        return;

    start(direct, cipher, true);
    CHECK(direct->update(direct->context, out, &length, 0, zeros, 5) && length == 0);
    CHECK(direct->final(direct->context, padded, &length, block) && length == block);
    CHECK(!direct->final(direct->context, out, &length, block - 1));
    CHECK(test_take_reason(CLAES_R_OUTPUT_TOO_SMALL));

    for (size_t room = 4; room <= 5; room++) {
        start(direct, cipher, false);
        CHECK(direct->update(direct->context, out, &length, 0, padded, block) && length == 0);
        CHECK_EQUAL(direct->final(direct->context, out, &length, room), room == 5);
        CHECK_EQUAL(test_take_reason(CLAES_R_OUTPUT_TOO_SMALL), room != 5);
    }
}

/* The refusal has to come before any work: the buffer faults at the first touch. */
static void check_limit(const struct test_claes *claes, const char *name, size_t limit, int reason)
{
    struct direct direct = direct_open(claes, name);
    uint8_t first[24] = {0};
    size_t length;
    uint8_t *data = mmap(NULL, limit + 8, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(data != MAP_FAILED);

    for (size_t used = 0; used <= sizeof first; used += 12) {
        size_t bytes = limit - used + 1;
        test_note("%s one byte past its limit, after %zu bytes", name, used);
        start(&direct, test_cipher_named(name), true);
        CHECK(direct.update(direct.context, first, &length, used, first, used));
        CHECK(!direct.update(direct.context, data, &length, bytes, data, bytes));
        CHECK(test_take_reason(reason));
        CHECK(!direct.cipher(direct.context, data, &length, bytes, data, bytes));
        if (reason == CLAES_R_COUNTER_EXHAUSTED)
            CHECK(strstr(ERR_reason_error_string(ERR_get_error()), "counter") != NULL);
        ERR_clear_error();
    }
    munmap(data, limit + 8);
    direct.free(direct.context);
}

/* Its length in bits must fit in 64. */
static void check_aad_limit(const struct test_claes *claes)
{
    struct direct direct = direct_open(claes, "AES-128-GCM");
    size_t length, bytes = ((size_t)1 << 61) - 5;
    test_note("AAD one byte past its limit");
    start(&direct, test_cipher_named("AES-128-GCM"), true);
    CHECK(direct.update(direct.context, NULL, &length, 5, iv, 5));
    CHECK(!direct.update(direct.context, NULL, &length, bytes, iv, bytes));
    CHECK(test_take_reason(CLAES_R_OPERATION_FAILED));
    direct.free(direct.context);
}

int main(void)
{
    struct test_claes claes = test_load("route = host");
    for (size_t i = 0; i < TEST_ALL_CIPHERS; i++) {
        struct direct direct = direct_open(&claes, test_ciphers[i].name);
        test_note("%s", test_ciphers[i].name);
        check_lengths(&direct, &test_ciphers[i]);
        check_short_output(&direct, &test_ciphers[i]);
        direct.free(direct.context);
    }
    check_limit(&claes, "MAGMA-CTR", (size_t)8 << 32, CLAES_R_COUNTER_EXHAUSTED);
    check_limit(&claes, "AES-128-GCM", ((size_t)16 << 32) - 32, CLAES_R_OPERATION_FAILED);
    check_aad_limit(&claes);
    test_unload(&claes);
    return 0;
}
