/* With `tls-version` set, each update is a TLS record: the default provider pads ECB records, and
 * takes padding and MAC off on decryption. */
#include "test/conformance/twin.h"

#include <openssl/core_names.h>
#include <openssl/params.h>
#include <openssl/prov_ssl.h>
#include <string.h>

enum { BLOCK = 16, ROOM = 512 };

struct records {
    struct twin twin;
    size_t mac_bytes;
    uint8_t data[SIDES][ROOM];
};

static void begin(struct records *records, const struct test_claes *claes,
                  const struct test_keying *keying, unsigned version)
{
    OSSL_PARAM params[] = {OSSL_PARAM_uint(OSSL_CIPHER_PARAM_TLS_VERSION, &version),
                           OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_TLS_MAC_SIZE, &records->mac_bytes),
                           OSSL_PARAM_END};
    twin_init(&records->twin, claes, keying->cipher->name, keying->key, keying->iv, keying->encrypt,
              NULL);
    CHECK(twin_set(&records->twin, params));
}

static struct outcome update(struct records *records, size_t bytes, size_t shift)
{
    struct outcome outcome[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        int length = 0;
        uint8_t *data = records->data[side];
        int result =
            EVP_CipherUpdate(records->twin.context[side], data + shift, &length, data, (int)bytes);
        outcome[side] = outcome_of(result, length);
    }
    CHECK_EQUAL(outcome[SIDE_CLAES].result, outcome[SIDE_DEFAULT].result);
    if (outcome[SIDE_DEFAULT].result) {
        check_same_outcome(outcome);
        CHECK_BYTES(records->data[SIDE_CLAES], records->data[SIDE_DEFAULT], ROOM);
    }
    return outcome[SIDE_CLAES];
}

static const void *mac_of(const struct records *records, enum side side)
{
    void *mac = NULL;
    OSSL_PARAM query[] = {OSSL_PARAM_octet_ptr(OSSL_CIPHER_PARAM_TLS_MAC, &mac, 0), OSSL_PARAM_END};
    CHECK(EVP_CIPHER_CTX_get_params(records->twin.context[side], query) && mac != NULL);
    CHECK_EQUAL(query[0].return_size, records->mac_bytes);
    return mac;
}

static void check_record(const struct test_claes *claes, struct test_keying keying,
                         unsigned version, size_t mac_bytes, size_t bytes)
{
    struct records records = {twin_new(), mac_bytes, {{0}}};
    struct test_random random = {bytes};
    test_note("%s, version %#x, %zu bytes with a MAC of %zu", keying.cipher->name, version, bytes,
              mac_bytes);
    test_random_fill(&random, records.data[SIDE_CLAES], bytes);
    memcpy(records.data[SIDE_DEFAULT], records.data[SIDE_CLAES], bytes);

    begin(&records, claes, &keying, version);
    struct outcome sealed = update(&records, bytes, 0);
    CHECK(sealed.result);

    keying.encrypt = false;
    begin(&records, claes, &keying, version);
    if (update(&records, (size_t)sealed.length, 0).result && mac_bytes != 0)
        CHECK_BYTES(mac_of(&records, SIDE_CLAES), mac_of(&records, SIDE_DEFAULT), mac_bytes);

    /* ECB refuses a broken block, a record that is not in place, and a final call. */
    update(&records, 3 * BLOCK + 1, 0);
    update(&records, 3 * BLOCK, ROOM / 2);
    int length;
    int finished = EVP_CipherFinal_ex(records.twin.context[SIDE_CLAES], records.data[0], &length);
    CHECK_EQUAL(outcome_of(finished, 0).result, keying.cipher->iv_bytes != 0);
    twin_free(&records.twin);
}

int main(void)
{
    static const unsigned versions[] = {TLS1_VERSION, TLS1_2_VERSION, DTLS1_2_VERSION};
    struct test_claes claes = test_load("route = host");
    OSSL_PROVIDER *generator = OSSL_PROVIDER_load(claes.library, "default");
    struct test_random random = {12};
    for (size_t i = 0; i < COUNT(versions); i++) {
        for (size_t bytes = BLOCK; bytes <= 5 * BLOCK; bytes += 1 + test_random_below(&random, 3)) {
            size_t mac_bytes = bytes > 3 * BLOCK && bytes % 2 == 0 ? 20 : 0;
            check_record(&claes, test_keying("AES-128-ECB", &random), versions[i], mac_bytes,
                         bytes);
            check_record(&claes, test_keying("AES-256-CTR", &random), versions[i], mac_bytes,
                         bytes);
        }
    }
    OSSL_PROVIDER_unload(generator);
    test_unload(&claes);
    return 0;
}
