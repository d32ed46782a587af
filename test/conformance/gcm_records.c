/* GCM as TLS 1.2, OpenSSH and GMAC use it. A fault in an IV generator would cancel out against
 * itself, so everything is compared with the default provider, or opened by it. */
#include "test/conformance/gcm_twin.h"

#include <openssl/err.h>
#include <openssl/params.h>
#include <string.h>

enum { FIXED = 4, EXPLICIT = 8, OVERHEAD = EXPLICIT + GCM_BLOCK, HEADER = 13, ROOM = 17000 };

static const uint8_t key[32] = {1, 2, 3, [31] = 4};

/* The generator soon carries through its 64 bits, and must stop there. */
static const uint8_t iv[GCM_USUAL_IV] = {5, 6, 7, 8, 255, 255, 255, 255, 255, 255, 255, 253};

static struct twin open_with_generator(const struct test_claes *claes, const char *name,
                                       bool encrypt)
{
    struct twin twin = twin_new();
    twin_init(&twin, claes, name, NULL, iv, encrypt, NULL);
    CHECK(gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, iv, SIZE_MAX));
    twin_init(&twin, claes, NULL, key, NULL, -1, NULL);
    return twin;
}

static bool set_header(struct twin *twin, size_t length)
{
    uint8_t header[HEADER] = {[7] = 9, 23, 3, 3, (uint8_t)(length >> 8), (uint8_t)length};
    size_t pad = 0;
    if (!gcm_set(twin, OSSL_CIPHER_PARAM_AEAD_TLS1_AAD, header, HEADER))
        return false;
    CHECK(gcm_get_number(twin, OSSL_CIPHER_PARAM_AEAD_TLS1_AAD_PAD, &pad) && pad == GCM_BLOCK);
    return true;
}

static void check_records(const struct test_claes *claes, const char *name, enum call call)
{
    static const size_t payloads[] = {0, 1, 15, 16, 17, 255, 256, 1400, 16384};
    static uint8_t plain[ROOM], record[ROOM], forged[ROOM], zeros[ROOM];
    struct test_random random = {52};
    struct twin sealer = open_with_generator(claes, name, true), opener = twin_new();
    twin_init(&opener, claes, name, key, NULL, false, NULL);
    CHECK(gcm_set(&opener, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, iv, FIXED));

    for (size_t i = 0; i < COUNT(payloads); i++) {
        size_t payload = payloads[i], bytes = payload + OVERHEAD;
        test_note("%s, call %d, a record of %zu bytes", name, call, payload);
        test_random_fill(&random, plain, payload);
        memcpy(record + EXPLICIT, plain, payload);
        CHECK(set_header(&sealer, payload + EXPLICIT));
        if (i % 2 == 0)
            gcm_copy(&sealer);
        CHECK(gcm_update(&sealer, call, record, record, bytes));

        memcpy(forged, record, bytes);
        forged[test_random_below(&random, bytes)] ^= 0x10;
        CHECK(set_header(&opener, bytes) && !gcm_update(&opener, call, forged, forged, bytes));
        CHECK_BYTES(forged + EXPLICIT, zeros, payload);

        CHECK(set_header(&opener, bytes) && gcm_update(&opener, call, record, record, bytes));
        CHECK_BYTES(record + EXPLICIT, plain, payload);
    }

    test_note("%s, call %d, records that are refused", name, call);
    CHECK(!gcm_set(&sealer, OSSL_CIPHER_PARAM_AEAD_TLS1_AAD, plain, HEADER - 1));
    CHECK(!gcm_set(&sealer, OSSL_CIPHER_PARAM_AEAD_TLS1_AAD, plain, HEADER + 1));
    CHECK(!set_header(&sealer, EXPLICIT - 1) && !set_header(&opener, OVERHEAD - 1));
    CHECK(set_header(&sealer, EXPLICIT) && !gcm_update(&sealer, call, plain, record, OVERHEAD));
    CHECK(set_header(&sealer, EXPLICIT) && !gcm_update(&sealer, call, plain, plain, OVERHEAD - 1));
    CHECK(!gcm_update(&sealer, call, plain, plain, OVERHEAD));
    CHECK(set_header(&sealer, EXPLICIT));
    CHECK(EVP_Cipher(sealer.context[SIDE_CLAES], NULL, NULL, OVERHEAD) < 0);
    twin_free(&sealer);
    twin_free(&opener);
}

/* Each side draws its own explicit IV, so the twin opens the records of both. */
static void check_drawn_iv(const struct test_claes *claes)
{
    uint8_t records[2 * SIDES][OVERHEAD + 3] = {{0}};
    struct twin twin = twin_new();
    test_note("an explicit IV that is drawn");
    for (size_t i = 0; i < COUNT(records); i++) {
        twin_init(&twin, claes, gcm_names[0], key, NULL, true, NULL);
        CHECK(gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, iv, FIXED));
        CHECK(set_header(&twin, sizeof records[i] - GCM_BLOCK));
        CHECK_EQUAL(EVP_Cipher(twin.context[i % SIDES], records[i], records[i], sizeof records[i]),
                    sizeof records[i]);
    }
    CHECK(memcmp(records[SIDE_CLAES], records[SIDES + SIDE_CLAES], EXPLICIT) != 0);

    twin_init(&twin, claes, gcm_names[0], key, NULL, false, NULL);
    CHECK(gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, iv, FIXED));
    for (size_t i = 0; i < COUNT(records); i++) {
        CHECK(set_header(&twin, sizeof records[i]));
        CHECK(gcm_update(&twin, CALL_UPDATE, records[i], records[i], sizeof records[i]));
    }
    twin_free(&twin);
}

/* OpenSSH's three calls, for a packet with four bytes of AAD. */
static bool run_packet(struct twin *twin, bool encrypt, uint8_t *packet, size_t bytes)
{
    uint8_t *tag = packet + 4 + bytes;
    CHECK(encrypt || gcm_set(twin, OSSL_CIPHER_PARAM_AEAD_TAG, tag, GCM_BLOCK));
    CHECK(gcm_update(twin, CALL_CIPHER, packet, NULL, 4));
    CHECK(gcm_update(twin, CALL_CIPHER, packet + 4, packet + 4, bytes));
    return gcm_final(twin, CALL_CIPHER) &&
           (!encrypt || gcm_get(twin, OSSL_CIPHER_PARAM_AEAD_TAG, tag, GCM_BLOCK));
}

static void check_generator(const struct test_claes *claes, const char *name)
{
    struct twin sealer = open_with_generator(claes, name, true);
    struct twin follower = open_with_generator(claes, name, false);
    struct twin listener = open_with_generator(claes, name, false);
    for (size_t i = 0; i < 6; i++) {
        uint8_t packet[2][256] = {{0}}, tail[GCM_USUAL_IV], last;
        size_t tail_bytes = i % 2 == 0 ? EXPLICIT : GCM_USUAL_IV, bytes = 32 * i;
        test_note("%s, packet %zu", name, i);
        CHECK(gcm_get(&sealer, OSSL_CIPHER_PARAM_AEAD_TLS1_GET_IV_GEN, tail, tail_bytes));
        CHECK(run_packet(&sealer, true, packet[0], bytes));
        memcpy(packet[1], packet[0], sizeof packet[0]);

        CHECK(gcm_get(&follower, OSSL_CIPHER_PARAM_AEAD_TLS1_GET_IV_GEN, &last, 1));
        CHECK(last == tail[tail_bytes - 1] && run_packet(&follower, false, packet[0], bytes));
        CHECK(gcm_set(&listener, OSSL_CIPHER_PARAM_AEAD_TLS1_SET_IV_INV, tail, tail_bytes));
        CHECK(run_packet(&listener, false, packet[1], bytes));
        CHECK(gcm_get(&sealer, OSSL_CIPHER_PARAM_UPDATED_IV, tail, sizeof tail));
    }

    /* A size of 0 asks for the whole IV. */
    uint8_t whole[GCM_USUAL_IV];
    CHECK(gcm_get(&sealer, OSSL_CIPHER_PARAM_AEAD_TLS1_GET_IV_GEN, whole, 0));
    CHECK(!gcm_set(&sealer, OSSL_CIPHER_PARAM_AEAD_TLS1_SET_IV_INV, iv, EXPLICIT));
    twin_free(&sealer);
    twin_free(&follower);
    twin_free(&listener);
}

static void check_generator_refusals(const struct test_claes *claes)
{
    uint8_t tail[EXPLICIT] = {0};
    struct twin twin = twin_new();
    for (int keyed = 0; keyed <= 1; keyed++) {
        test_note("a generator with %s alone", keyed ? "a key" : "a fixed part");
        twin_init(&twin, claes, gcm_names[0], keyed ? key : NULL, NULL, false, NULL);
        CHECK(!gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, iv, FIXED - 1));
        CHECK(!gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, iv, FIXED + 1));
        CHECK(keyed || gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, iv, FIXED));
        CHECK(!gcm_get(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_GET_IV_GEN, tail, EXPLICIT));
        CHECK(!gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_SET_IV_INV, tail, EXPLICIT));
    }

    /* These would reach outside the IV, as they do in some releases of the default provider. */
    static uint8_t overlong[2 * GCM_LONGEST_IV];
    EVP_CIPHER_CTX *ours = twin.context[SIDE_CLAES];
    CHECK(gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, iv, FIXED));
    CHECK(EVP_CIPHER_CTX_ctrl(ours, EVP_CTRL_GCM_SET_IV_INV, GCM_USUAL_IV + 1, overlong) <= 0);
    CHECK(EVP_CIPHER_CTX_ctrl(ours, EVP_CTRL_GCM_SET_IV_FIXED, sizeof overlong, overlong) <= 0);
    ERR_clear_error();
    CHECK(gcm_set_iv_length(&twin, EXPLICIT - 1));
    CHECK(EVP_CIPHER_CTX_ctrl(ours, EVP_CTRL_GCM_IV_GEN, 1, tail) <= 0);
    ERR_clear_error();
    twin_free(&twin);
}

static void check_gmac(const struct test_claes *claes, const char *name, size_t key_bytes)
{
    uint8_t data[300] = {1, [299] = 2}, mac[SIDES][GCM_BLOCK];
    test_note("GMAC with %s", name);
    for (enum side side = 0; side < SIDES; side++) {
        char *properties = side == SIDE_CLAES ? "provider=claes" : "provider=default";
        OSSL_PARAM params[] = {
            OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_PROPERTIES, properties, 0),
            OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_IV, data, 21), OSSL_PARAM_END,
            OSSL_PARAM_END};
        params[2] = OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_CIPHER, (char *)name, 0);
        CHECK(EVP_Q_mac(claes->library, "GMAC", NULL, NULL, params, key, key_bytes, data,
                        sizeof data, mac[side], GCM_BLOCK, NULL) != NULL);
    }
    CHECK_BYTES(mac[SIDE_CLAES], mac[SIDE_DEFAULT], GCM_BLOCK);
}

int main(void)
{
    struct test_claes claes = test_load("route = host");
    OSSL_PROVIDER *other = OSSL_PROVIDER_load(claes.library, "default");
    for (size_t i = 0; i < GCM_CIPHERS; i++) {
        check_records(&claes, gcm_names[i], CALL_UPDATE);
        check_records(&claes, gcm_names[i], CALL_CIPHER);
        check_generator(&claes, gcm_names[i]);
        check_gmac(&claes, gcm_names[i], 16 + 8 * i);
    }
    check_drawn_iv(&claes);
    check_generator_refusals(&claes);
    OSSL_PROVIDER_unload(other);
    test_unload(&claes);
    return 0;
}
