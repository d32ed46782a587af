/* GCM's parameters and refusals, beside the default provider, and where claes is stricter. */
#include "test/conformance/gcm_twin.h"

#include <openssl/err.h>
#include <openssl/params.h>
#include <openssl/proverr.h>
#include <string.h>

static const uint8_t key[32] = {1, 2, 3, [31] = 4};
static const uint8_t iv[GCM_LONGEST_IV] = {5, 6, 7, [11] = 8, [127] = 9};

static struct test_claes claes;
static struct twin twin;
static uint8_t data[40], tag[GCM_BLOCK + 1];

static void begin(const char *what, const uint8_t *new_key, const uint8_t *new_iv, bool encrypt)
{
    test_note("%s", what);
    twin_init(&twin, &claes, gcm_names[2], new_key, new_iv, encrypt, NULL);
    memset(data, 0, sizeof data);
}

static void restart(const uint8_t *new_key, const uint8_t *new_iv, bool encrypt)
{
    twin_init(&twin, &claes, NULL, new_key, new_iv, encrypt, NULL);
}

static bool text(size_t bytes)
{
    return gcm_update(&twin, CALL_UPDATE, data, data, bytes);
}

static bool aad(size_t bytes)
{
    return gcm_update(&twin, CALL_UPDATE, iv, NULL, bytes);
}

static bool final(void)
{
    return gcm_final(&twin, CALL_UPDATE);
}

static bool get_tag(size_t bytes)
{
    return gcm_get(&twin, OSSL_CIPHER_PARAM_AEAD_TAG, tag, bytes);
}

static bool set_tag(size_t bytes)
{
    return gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TAG, tag, bytes);
}

static size_t number(const char *name)
{
    size_t value = SIZE_MAX;
    CHECK(gcm_get_number(&twin, name, &value));
    return value;
}

static void seal(const char *what)
{
    begin(what, key, iv, true);
    CHECK(text(sizeof data) && final() && get_tag(GCM_BLOCK));
}

static void check_iv_lengths(void)
{
    uint8_t got[GCM_LONGEST_IV];
    begin("lengths", key, iv, true);
    CHECK_EQUAL(number(OSSL_CIPHER_PARAM_KEYLEN), 32);
    CHECK_EQUAL(number(OSSL_CIPHER_PARAM_IVLEN), GCM_USUAL_IV);
    CHECK_EQUAL(number(OSSL_CIPHER_PARAM_AEAD_TAGLEN), GCM_BLOCK);
    CHECK_EQUAL(number("no-such-parameter"), 0);
    CHECK(gcm_set(&twin, "no-such-parameter", iv, 1));
    CHECK(!gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_IVLEN, iv, 1));
    CHECK(!gcm_set_iv_length(&twin, 0) && !gcm_set_iv_length(&twin, GCM_LONGEST_IV + 1));
    CHECK(gcm_set_iv_length(&twin, GCM_USUAL_IV) && text(20));
    CHECK(gcm_get(&twin, OSSL_CIPHER_PARAM_IV, got, sizeof got));
    CHECK(gcm_get(&twin, OSSL_CIPHER_PARAM_UPDATED_IV, got, GCM_USUAL_IV));
    CHECK_BYTES(got, iv, GCM_USUAL_IV);
    CHECK(!EVP_CIPHER_CTX_get_updated_iv(twin.context[SIDE_CLAES], got, GCM_USUAL_IV - 1));
    CHECK(test_take_reason(PROV_R_INVALID_IV_LENGTH));

    begin("a new length voids the IV", key, iv, true);
    CHECK(gcm_set_iv_length(&twin, GCM_LONGEST_IV) && !text(1) && !final());
    CHECK_EQUAL(number(OSSL_CIPHER_PARAM_IVLEN), GCM_LONGEST_IV);
    restart(NULL, iv, true);
    CHECK(text(1) && final() && get_tag(GCM_BLOCK));
}

static void check_missing(void)
{
    uint8_t got[GCM_USUAL_IV];
    begin("no key", NULL, iv, true);
    CHECK(text(0) && !text(1) && !aad(1) && !final());
    begin("no IV to decrypt with", key, NULL, false);
    CHECK(!gcm_get(&twin, OSSL_CIPHER_PARAM_IV, got, sizeof got));
    CHECK(text(0) && !text(1) && !aad(1) && set_tag(GCM_BLOCK) && !final());
}

/* Both sides open what claes sealed under an IV of its own choice. */
static void check_drawn_iv(void)
{
    uint8_t drawn[2][GCM_USUAL_IV];
    for (size_t i = 0; i < COUNT(drawn); i++) {
        int length;
        unsigned generated = 0;
        OSSL_PARAM query[] = {OSSL_PARAM_uint("iv-generated", &generated), OSSL_PARAM_END};
        begin("an IV that is drawn", key, NULL, true);
        EVP_CIPHER_CTX *ours = twin.context[SIDE_CLAES];
        CHECK(EVP_EncryptUpdate(ours, data, &length, data, sizeof data));
        CHECK(EVP_EncryptFinal_ex(ours, tag, &length));
        CHECK(EVP_CIPHER_CTX_ctrl(ours, EVP_CTRL_AEAD_GET_TAG, GCM_BLOCK, tag) > 0);
        CHECK(EVP_CIPHER_CTX_get_original_iv(ours, drawn[i], GCM_USUAL_IV));
        CHECK(EVP_CIPHER_CTX_get_params(ours, query) && generated == 1);
        restart(NULL, drawn[i], false);
        CHECK(set_tag(GCM_BLOCK) && text(sizeof data) && final());
    }
    CHECK(memcmp(drawn[0], drawn[1], GCM_USUAL_IV) != 0);

    /* Whether asking for it draws it depends on the release. */
    begin("an IV that is asked for first", key, NULL, true);
    CHECK_EQUAL(EVP_CIPHER_CTX_get_original_iv(twin.context[SIDE_CLAES], drawn[0], GCM_USUAL_IV),
                EVP_CIPHER_CTX_get_original_iv(twin.context[SIDE_DEFAULT], drawn[1], GCM_USUAL_IV));
    ERR_clear_error();

    begin("an IV too short to be drawn", key, NULL, true);
    CHECK(gcm_set_iv_length(&twin, GCM_USUAL_IV - 1) && !text(1));
}

static void check_order(void)
{
    begin("an empty message", key, iv, true);
    CHECK(final() && get_tag(GCM_BLOCK));
    begin("AAD alone", key, iv, true);
    CHECK(aad(5) && text(0) && aad(30) && final() && get_tag(GCM_BLOCK));
    begin("AAD after data", key, iv, true);
    CHECK(aad(5) && text(3) && aad(0) && !aad(1) && text(20) && final() && get_tag(GCM_BLOCK));

    begin("a new IV in mid-message", key, iv, true);
    CHECK(aad(5) && text(21));
    restart(NULL, iv + 1, true);
    CHECK(aad(7) && text(19) && final() && get_tag(GCM_BLOCK));

    seal("a spent IV");
    CHECK(text(0) && aad(0) && !text(1) && !aad(1) && !final());
    CHECK(!gcm_update(&twin, CALL_CIPHER, data, data, 1) && !gcm_final(&twin, CALL_CIPHER));
    gcm_copy(&twin);
    CHECK(get_tag(GCM_BLOCK) && !text(1));
    restart(key, NULL, true);
    CHECK(!text(1) && !final());
    restart(NULL, NULL, false);
    CHECK(!text(1));
}

static void check_tags(void)
{
    begin("tags when encrypting", key, iv, true);
    CHECK(!get_tag(GCM_BLOCK) && !set_tag(GCM_BLOCK) && text(sizeof data) && !get_tag(GCM_BLOCK));
    CHECK(final() && !get_tag(0) && !get_tag(GCM_BLOCK + 1) && get_tag(1) && get_tag(GCM_BLOCK));

    test_note("a tag before the key and IV");
    twin_init(&twin, &claes, gcm_names[2], NULL, NULL, false, NULL);
    CHECK(!set_tag(0) && !set_tag(GCM_BLOCK + 1) && set_tag(13));
    CHECK_EQUAL(number(OSSL_CIPHER_PARAM_AEAD_TAGLEN), 13);
    restart(key, iv, false);
    CHECK(text(sizeof data) && final() && !get_tag(13));

    begin("no tag", key, iv, false);
    CHECK(text(sizeof data) && !final());

    seal("a tag among the parameters of an init");
    OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, GCM_BLOCK),
                           OSSL_PARAM_END};
    twin_init(&twin, &claes, NULL, NULL, iv, false, params);
    CHECK(text(sizeof data) && final());

    for (size_t bit = 0; bit < 8 * GCM_BLOCK; bit++) {
        seal("each bit of the tag");
        tag[bit / 8] ^= (uint8_t)(1 << bit % 8);
        restart(NULL, iv, false);
        CHECK(set_tag(GCM_BLOCK) && text(sizeof data) && !final());
    }
}

/* The default provider goes on in each of these. */
static void check_stricter(void)
{
    uint8_t out[sizeof data];
    int length;
    seal("the last message's tag");
    EVP_CIPHER_CTX *ours = twin.context[SIDE_CLAES];
    for (int turn = 0; turn < 2; turn++) {
        restart(NULL, iv, false);
        CHECK(turn > 0 || set_tag(GCM_BLOCK));
        CHECK(EVP_DecryptUpdate(ours, out, &length, data, sizeof data));
        CHECK_EQUAL(EVP_DecryptFinal_ex(ours, out, &length), turn == 0);
    }
    CHECK(test_take_reason(PROV_R_TAG_NOT_SET));

    seal("the last message's tag, asked for once the next has an IV");
    restart(NULL, iv + 1, true);
    CHECK(EVP_CIPHER_CTX_ctrl(ours, EVP_CTRL_AEAD_GET_TAG, GCM_BLOCK, tag) <= 0);
    CHECK(test_take_reason(PROV_R_INVALID_TAG));
    CHECK(text(1) && gcm_set_iv_length(&twin, GCM_BLOCK)); /* That message ends with no tag. */
    CHECK(EVP_CIPHER_CTX_ctrl(ours, EVP_CTRL_AEAD_GET_TAG, GCM_BLOCK, tag) <= 0);
    CHECK(test_take_reason(PROV_R_INVALID_TAG));

    begin("data after a rejected tag", key, iv, false);
    CHECK(set_tag(GCM_BLOCK) && text(1) && !final());
    CHECK(!EVP_DecryptUpdate(ours, out, &length, data, 1));
    CHECK(test_take_reason(PROV_R_CIPHER_OPERATION_FAILED));

    begin("a new key in mid-message", key, iv, true);
    CHECK(text(20));
    restart(iv, NULL, true);
    CHECK(!EVP_EncryptUpdate(ours, out, &length, data, 1));
    CHECK(test_take_reason(PROV_R_CIPHER_OPERATION_FAILED));
}

/* None of these may be read through, or taken for octets. */
static void check_malformed(void)
{
    static const char *const names[] = {OSSL_CIPHER_PARAM_AEAD_TAG, OSSL_CIPHER_PARAM_AEAD_TLS1_AAD,
                                        OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED,
                                        OSSL_CIPHER_PARAM_AEAD_TLS1_SET_IV_INV,
                                        OSSL_CIPHER_PARAM_AEAD_TLS1_GET_IV_GEN};
    static const size_t sizes[COUNT(names)] = {GCM_BLOCK, EVP_AEAD_TLS1_AAD_LEN, 4, 8, 8};
    for (size_t i = 0; i < COUNT(names); i++) {
        begin(names[i], key, iv, false);
        CHECK(gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, iv, SIZE_MAX));
        memset(data, 1, sizeof data);
        OSSL_PARAM params[][2] = {{OSSL_PARAM_octet_string(names[i], NULL, sizes[i])},
                                  {OSSL_PARAM_utf8_string(names[i], data, sizes[i])},
                                  {OSSL_PARAM_octet_string(names[i], data, sizes[i])}};
        for (size_t form = 0; form < COUNT(params); form++) {
            EVP_CIPHER_CTX *ours = twin.context[SIDE_CLAES];
            CHECK_EQUAL(i + 1 < COUNT(names) ? EVP_CIPHER_CTX_set_params(ours, params[form])
                                             : EVP_CIPHER_CTX_get_params(ours, params[form]),
                        form + 1 == COUNT(params));
            ERR_clear_error();
        }
    }
}

static void check_no_parameters(void)
{
    OSSL_PARAM empty[] = {OSSL_PARAM_END};
    begin("no parameters", key, iv, false);
    EVP_CIPHER_CTX *ours = twin.context[SIDE_CLAES];
    CHECK(EVP_CIPHER_CTX_get_params(ours, NULL) && EVP_CIPHER_CTX_set_params(ours, NULL));
    CHECK(EVP_CIPHER_CTX_get_params(ours, empty) && EVP_CIPHER_CTX_set_params(ours, empty));
    CHECK_EQUAL(ERR_peek_error(), 0);
}

/* The tests of the wrap rest on this: its keystream is the block that ends in 32 zero bits. */
static void check_wrap(void)
{
    uint8_t aimed[GCM_BLOCK], counter[GCM_BLOCK] = {[7] = 1, 255, 255, 255, 255};
    struct test_keying ecb = {.cipher = test_cipher_named("AES-256-ECB"), .encrypt = true};
    memcpy(ecb.key, key, sizeof key);
    test_oracle(&ecb, 0, counter, counter, GCM_BLOCK);
    gcm_iv_before_wrap(aimed, key, sizeof key, 1);
    begin("the counter's wrap", key, NULL, true);
    CHECK(gcm_set_iv_length(&twin, sizeof aimed));
    restart(NULL, aimed, true);
    CHECK(text(sizeof data));
    CHECK_BYTES(data + GCM_BLOCK, counter, GCM_BLOCK);
}

/* Nothing of a block that two calls have begun reaches the next message, however that starts. */
static void check_abandoned(void)
{
    for (unsigned way = 0; way < 6; way++) {
        bool (*add)(size_t bytes) = way % 2 == 0 ? aad : text;
        begin("a message left within a block", key, iv, true);
        CHECK(gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, iv, SIZE_MAX));
        CHECK(add(1) && add(2));
        if (way < 4)
            restart(way < 2 ? NULL : key, iv + 1, true);
        else
            CHECK(gcm_get(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_GET_IV_GEN, tag, 8));
        CHECK(text(1) && text(2) && final() && get_tag(GCM_BLOCK));
    }
}

int main(void)
{
    claes = test_load("route = host");
    twin = twin_new();
    OSSL_PROVIDER *generator = OSSL_PROVIDER_load(claes.library, "default");
    check_iv_lengths();
    check_missing();
    check_drawn_iv();
    check_order();
    check_tags();
    check_stricter();
    check_malformed();
    check_no_parameters();
    check_wrap();
    check_abandoned();
    twin_free(&twin);
    OSSL_PROVIDER_unload(generator);
    test_unload(&claes);
    return 0;
}
