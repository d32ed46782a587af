/* EVP_SKEY. OpenSSL wants a key object and its cipher to come from the same provider. */
#include "test/support/support.h"

#include "provider/reasons.h"

#include <openssl/core_names.h>
#include <string.h>

#ifdef OSSL_OP_SKEYMGMT

static EVP_SKEY *import(const struct test_claes *claes, const char *type, struct test_keying keying,
                        const char *properties)
{
    EVP_SKEY *key = EVP_SKEY_import_raw_key(claes->library, type, keying.key,
                                            keying.cipher->key_bytes, properties);
    CHECK(key != NULL);
    return key;
}

static bool start(struct test_stream *stream, const EVP_CIPHER *cipher, EVP_SKEY *key)
{
    const struct test_keying *keying = &stream->keying;
    stream->offset = 0;
    return EVP_CipherInit_SKEY(stream->context, cipher, key, keying->iv, keying->cipher->iv_bytes,
                               keying->encrypt, NULL) &&
           EVP_CIPHER_CTX_set_padding(stream->context, 0);
}

static void check_cipher(const struct test_claes *claes, struct test_keying keying)
{
    const char *type = keying.cipher->block_bytes == 16 ? OSSL_SKEY_TYPE_AES : "MAGMA";
    struct test_stream stream = {.keying = keying, .context = EVP_CIPHER_CTX_new()};
    EVP_CIPHER *cipher = test_fetch(claes, keying.cipher->name);
    EVP_SKEY *key = import(claes, type, keying, NULL);
    const uint8_t *raw;
    size_t raw_bytes;
    test_note("%s, encrypt %d", keying.cipher->name, keying.encrypt);
    CHECK(EVP_SKEY_get0_raw_key(key, &raw, &raw_bytes));
    CHECK_EQUAL(raw_bytes, keying.cipher->key_bytes);
    CHECK_BYTES(raw, keying.key, raw_bytes);

    /* The context needs the object no longer, and a later init may leave it out. */
    CHECK(start(&stream, cipher, key));
    EVP_SKEY_free(key);
    test_stream_feed(&stream, 80, false);
    CHECK(start(&stream, NULL, NULL));
    test_stream_feed(&stream, 80, true);

    keying.cipher = test_cipher_named(raw_bytes == 16 ? "AES-256-ECB" : "AES-128-ECB");
    key = import(claes, OSSL_SKEY_TYPE_AES, keying, NULL);
    CHECK(!start(&stream, cipher, key) && test_take_reason(CLAES_R_KEY_LENGTH));
    EVP_SKEY_free(key);
    EVP_CIPHER_free(cipher);
    test_stream_close(&stream);
}

static bool starts(const struct test_claes *claes, const char *name, EVP_SKEY *key)
{
    static const uint8_t iv[16];
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(claes->library, name, NULL);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    CHECK(cipher != NULL && key != NULL);
    bool started = EVP_CipherInit_SKEY(context, cipher, key, iv, sizeof iv, 1, NULL);
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(cipher);
    return started;
}

/* What the manual says of keys for the modes that claes lacks, and of generic keys. */
static void check_crossing(const struct test_claes *claes, OSSL_PROVIDER *other,
                           struct test_keying keying)
{
    EVP_SKEY *keys[5] = {import(claes, OSSL_SKEY_TYPE_AES, keying, NULL),
                         import(claes, OSSL_SKEY_TYPE_AES, keying, "provider=default"),
                         import(claes, OSSL_SKEY_TYPE_GENERIC, keying, NULL)};
    test_note("key objects that cross providers");
    CHECK(starts(claes, "AES-128-CTR", keys[0]) && !starts(claes, "AES-128-CBC", keys[0]));
    CHECK(starts(claes, "AES-128-CBC", keys[1]) && !starts(claes, "AES-128-CTR", keys[1]));
    CHECK(starts(claes, "AES-128-CBC", keys[2]) && !starts(claes, "AES-128-CTR", keys[2]));

    keys[3] = EVP_SKEY_to_provider(keys[0], claes->library, other, NULL);
    CHECK(starts(claes, "AES-128-CBC", keys[3]));
    keys[4] = EVP_SKEY_to_provider(keys[1], claes->library, claes->provider, NULL);
    CHECK(starts(claes, "AES-128-CTR", keys[4]));
    for (size_t i = 0; i < COUNT(keys); i++)
        EVP_SKEY_free(keys[i]);
}

int main(void)
{
    struct test_claes claes = test_load("route = host");
    struct test_random random = {14};
    OSSL_PROVIDER *other = OSSL_PROVIDER_load(claes.library, "default");
    CHECK(other != NULL && EVP_set_default_properties(claes.library, "?provider=claes"));
    for (size_t i = 0; i < 2 * TEST_ALL_CIPHERS; i++) {
        struct test_keying keying = test_keying(test_ciphers[i / 2].name, &random);
        keying.encrypt = i % 2 == 0;
        check_cipher(&claes, keying);
    }
    check_crossing(&claes, other, test_keying("AES-128-CTR", &random));
    OSSL_PROVIDER_unload(other);
    test_unload(&claes);
    return 0;
}

#else

/* These headers have no EVP_SKEY, but the module may be loaded by a library that has. This makes
 * that library's calls, by the numbers of OpenSSL 3.5's core_dispatch.h. */
enum { OP_SKEYMGMT = 15, KEY_FREE = 1, KEY_IMPORT = 2, SECRET_KEY = 2, SKEY_INIT = 19 };

typedef void *import_fn(void *provctx, int selection, const OSSL_PARAM params[]);
typedef int skey_init_fn(void *cctx, void *key, const uint8_t *iv, size_t iv_bytes,
                         const OSSL_PARAM params[]);

static const OSSL_DISPATCH *find(const struct test_claes *claes, int operation, const char *name,
                                 int function_id)
{
    int no_store;
    const OSSL_ALGORITHM *row =
        OSSL_PROVIDER_query_operation(claes->provider, operation, &no_store);
    for (; row != NULL && row->algorithm_names != NULL; row++) {
        for (const OSSL_DISPATCH *entry = row->implementation; entry->function_id != 0; entry++) {
            if (entry->function_id == function_id &&
                strncmp(row->algorithm_names, name, strlen(name)) == 0)
                return entry;
        }
    }
    FAIL("%s has no function %d in operation %d", name, function_id, operation);
}

static void check_cipher(const struct test_claes *claes, struct test_keying keying)
{
    const char *name = keying.cipher->name;
    const char *type = keying.cipher->block_bytes == 16 ? "AES" : "MAGMA";
    void *provctx = OSSL_PROVIDER_get0_provider_ctx(claes->provider);
    OSSL_PARAM raw[] = {OSSL_PARAM_octet_string("raw-bytes", keying.key, keying.cipher->key_bytes),
                        OSSL_PARAM_END};
    import_fn *import = (import_fn *)find(claes, OP_SKEYMGMT, type, KEY_IMPORT)->function;
    skey_init_fn *init =
        (skey_init_fn *)find(claes, OSSL_OP_CIPHER, name, SKEY_INIT + !keying.encrypt)->function;
    uint8_t in[48] = {1}, got[sizeof in], want[sizeof in];
    size_t length;
    test_note("%s, encrypt %d", name, keying.encrypt);

    void *key = import(provctx, SECRET_KEY, raw);
    void *context = OSSL_FUNC_cipher_newctx(
        find(claes, OSSL_OP_CIPHER, name, OSSL_FUNC_CIPHER_NEWCTX))(provctx);
    CHECK(key != NULL && context != NULL);
    CHECK(init(context, key, keying.iv, keying.cipher->iv_bytes, NULL));
    ((void (*)(void *))find(claes, OP_SKEYMGMT, type, KEY_FREE)->function)(key);
    CHECK(OSSL_FUNC_cipher_cipher(find(claes, OSSL_OP_CIPHER, name, OSSL_FUNC_CIPHER_CIPHER))(
        context, got, &length, sizeof got, in, sizeof in));
    OSSL_FUNC_cipher_freectx(find(claes, OSSL_OP_CIPHER, name, OSSL_FUNC_CIPHER_FREECTX))(context);
    test_oracle(&keying, 0, in, want, sizeof in);
    CHECK_BYTES(got, want, sizeof want);
}

int main(void)
{
    struct test_claes claes = test_load("route = host");
    struct test_random random = {14};
    for (size_t i = 0; i < 2 * TEST_ALL_CIPHERS; i++) {
        struct test_keying keying = test_keying(test_ciphers[i / 2].name, &random);
        keying.encrypt = i % 2 == 0;
        check_cipher(&claes, keying);
    }
    test_unload(&claes);
    return 0;
}

#endif
