/* What the provider and its ciphers say of themselves. */
#include "test/conformance/gcm_twin.h"

#include <openssl/core_names.h>
#include <openssl/objects.h>
#include <openssl/params.h>
#include <string.h>

static void check_provider_parameters(const struct test_claes *claes)
{
    static const char *const others[] = {"device-name", "device-bytes", "host-bytes",
                                         "device-errors"};
    char *name = NULL, *version = NULL, *build = NULL;
    int status = 0;
    OSSL_PARAM query[] = {OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_NAME, &name, 0),
                          OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_VERSION, &version, 0),
                          OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_BUILDINFO, &build, 0),
                          OSSL_PARAM_int(OSSL_PROV_PARAM_STATUS, &status), OSSL_PARAM_END};
    CHECK(OSSL_PROVIDER_get_params(claes->provider, query));
    CHECK(name != NULL && strstr(name, "claes") != NULL);
    CHECK(version != NULL && strcmp(version, CLAES_VERSION) == 0);
    CHECK(build != NULL && build[0] != '\0');
    CHECK_EQUAL(status, 1);

    const OSSL_PARAM *gettable = OSSL_PROVIDER_gettable_params(claes->provider);
    for (size_t i = 0; i < COUNT(others); i++) {
        CHECK(OSSL_PARAM_locate_const(gettable, query[i].key) != NULL);
        CHECK(OSSL_PARAM_locate_const(gettable, others[i]) != NULL);
    }

    /* Loading, with its self-tests, counts as no work. */
    struct test_counters counters = test_counters(claes);
    CHECK(counters.device_bytes == 0 && counters.host_bytes == 0 && counters.device_errors == 0);
    CHECK(test_device_name(claes)[0] == '\0');
}

/* Libcrypto adds legacy aliases to what EVP reports, so this reads the provider's own table. */
static const char *names_of(const EVP_CIPHER *cipher, const char *first)
{
    int uncached;
    size_t length = strlen(first);
    const OSSL_ALGORITHM *row =
        OSSL_PROVIDER_query_operation(EVP_CIPHER_get0_provider(cipher), OSSL_OP_CIPHER, &uncached);
    for (; row->algorithm_names != NULL; row++)
        if (strcspn(row->algorithm_names, ":") == length &&
            strncmp(row->algorithm_names, first, length) == 0)
            return row->algorithm_names;
    FAIL("the table has no row that starts with %s", first);
}

static void check_lists_all(const OSSL_PARAM *got, const OSSL_PARAM *want)
{
    for (; want->key != NULL; want++) {
        const OSSL_PARAM *found = OSSL_PARAM_locate_const(got, want->key);
        /* It is a pointer, though OpenSSL 4.0 lists it as a string. */
        unsigned type = strcmp(want->key, OSSL_CIPHER_PARAM_TLS_MAC) == 0 ? OSSL_PARAM_OCTET_PTR
                                                                          : want->data_type;
        if (found == NULL || found->data_type != type)
            FAIL("the parameter %s is missing from a list, or has another type", want->key);
    }
}

static void check_same_constants(EVP_CIPHER *const cipher[SIDES])
{
    for (const OSSL_PARAM *listed = EVP_CIPHER_gettable_params(cipher[SIDE_DEFAULT]);
         listed->key != NULL; listed++) {
        int64_t value[SIDES] = {-1, -1};
        for (enum side side = 0; side < SIDES; side++) {
            OSSL_PARAM query[] = {OSSL_PARAM_int64(listed->key, &value[side]), OSSL_PARAM_END};
            CHECK(EVP_CIPHER_get_params(cipher[side], query));
        }
        test_check_equal(__FILE__, __LINE__, listed->key, value[SIDE_CLAES], value[SIDE_DEFAULT]);
    }
}

static void check_like_default(const struct test_claes *claes, const char *name)
{
    EVP_CIPHER *ours = side_fetch(claes, SIDE_CLAES, name);
    EVP_CIPHER *theirs = side_fetch(claes, SIDE_DEFAULT, name);
    test_note("%s", name);
    CHECK(strcmp(names_of(ours, name), names_of(theirs, name)) == 0);
    CHECK_EQUAL(EVP_CIPHER_get_nid(ours), EVP_CIPHER_get_nid(theirs));
    CHECK_EQUAL(EVP_CIPHER_get_type(ours), EVP_CIPHER_get_type(theirs));
    CHECK_EQUAL(EVP_CIPHER_get_flags(ours), EVP_CIPHER_get_flags(theirs));
    check_same_constants((EVP_CIPHER *[]){ours, theirs});
    check_lists_all(EVP_CIPHER_gettable_params(ours), EVP_CIPHER_gettable_params(theirs));
    check_lists_all(EVP_CIPHER_gettable_ctx_params(ours), EVP_CIPHER_gettable_ctx_params(theirs));
    check_lists_all(EVP_CIPHER_settable_ctx_params(ours), EVP_CIPHER_settable_ctx_params(theirs));
    EVP_CIPHER_free(ours);
    EVP_CIPHER_free(theirs);
}

static void check_shape(const struct test_claes *claes, const char *name,
                        const struct test_cipher *want)
{
    EVP_CIPHER *cipher = test_fetch(claes, name);
    bool ecb = want->iv_bytes == 0;
    int other_mode = test_is_gcm(want) ? EVP_CIPH_GCM_MODE : EVP_CIPH_CTR_MODE;
    if (test_is_xts(want))
        other_mode = EVP_CIPH_XTS_MODE;
    test_note("%s", name);
    CHECK(EVP_CIPHER_is_a(cipher, want->name));
    CHECK_EQUAL(EVP_CIPHER_get_key_length(cipher), want->key_bytes);
    CHECK_EQUAL(EVP_CIPHER_get_iv_length(cipher), want->iv_bytes);
    CHECK_EQUAL(EVP_CIPHER_get_block_size(cipher), ecb ? want->block_bytes : 1);
    CHECK_EQUAL(EVP_CIPHER_get_mode(cipher), ecb ? EVP_CIPH_ECB_MODE : other_mode);
    EVP_CIPHER_free(cipher);
}

static void count_cipher(EVP_CIPHER *cipher, void *count)
{
    CHECK(strcmp(OSSL_PROVIDER_get0_name(EVP_CIPHER_get0_provider(cipher)), "claes") == 0);
    ++*(size_t *)count;
}

int main(void)
{
    struct test_claes claes = test_load("route = host");
    check_provider_parameters(&claes);
    for (size_t i = 0; i < TEST_ALL_CIPHERS; i++)
        check_shape(&claes, test_ciphers[i].name, &test_ciphers[i]);
    for (size_t i = 0; i < TEST_AES_CIPHERS; i++)
        check_like_default(&claes, test_ciphers[i].name);
    for (size_t i = 0; i < GCM_CIPHERS; i++)
        check_like_default(&claes, gcm_names[i]);
    check_like_default(&claes, "AES-128-XTS");
    check_like_default(&claes, "AES-256-XTS");

    check_shape(&claes, "2.16.840.1.101.3.4.1.1", test_cipher_named("AES-128-ECB"));
    check_shape(&claes, "2.16.840.1.101.3.4.1.21", test_cipher_named("AES-192-ECB"));
    check_shape(&claes, "2.16.840.1.101.3.4.1.41", test_cipher_named("AES-256-ECB"));
    check_shape(&claes, "2.16.840.1.101.3.4.1.6", test_cipher_named("AES-128-GCM"));
    check_shape(&claes, "id-aes192-GCM", test_cipher_named("AES-192-GCM"));
    check_shape(&claes, "2.16.840.1.101.3.4.1.46", test_cipher_named("AES-256-GCM"));
    check_shape(&claes, SN_magma_ecb, test_cipher_named("MAGMA-ECB"));
    check_shape(&claes, SN_magma_ctr, test_cipher_named("MAGMA-CTR"));

    /* A config file named claes alone, so there is nothing else to be had. */
    size_t count = 0;
    test_note("what the library context holds");
    EVP_CIPHER_do_all_provided(claes.library, count_cipher, &count);
    CHECK_EQUAL(count, TEST_ALL_CIPHERS);
    CHECK(EVP_MD_fetch(claes.library, "SHA256", NULL) == NULL);
    CHECK(!OSSL_PROVIDER_available(claes.library, "default"));
    test_unload(&claes);
    return 0;
}
