/* To be run under valgrind, as test/host/secrets.c is: whole GCM messages through EVP. For an IV
 * that is not 12 bytes, the counter is made with the key. */
#include "test/support/support.h"

#include <valgrind/memcheck.h>

static void seal(EVP_CIPHER_CTX *context, int iv_bytes)
{
    static const int updates[] = {5, 3, 700, 20000};
    static uint8_t iv[60], text[20000];
    uint8_t tag[16];
    int written;
    CHECK(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_IVLEN, iv_bytes, NULL) > 0);
    CHECK(EVP_EncryptInit_ex2(context, NULL, NULL, iv, NULL));
    CHECK(EVP_EncryptUpdate(context, NULL, &written, iv, 13));
    for (size_t i = 0; i < COUNT(updates); i++)
        CHECK(EVP_EncryptUpdate(context, text, &written, text, updates[i]));
    CHECK(EVP_EncryptFinal_ex(context, text, &written));
    CHECK(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, sizeof tag, tag) > 0);

    uint8_t unknown[sizeof tag] = {0};
    CHECK(VALGRIND_GET_VBITS(tag, unknown, sizeof tag) == 1 && unknown[0] != 0);
}

int main(void)
{
    static const int iv_lengths[] = {12, 16, 1, 12, 60};
    struct test_claes claes = test_load("device = none");
    EVP_CIPHER *cipher = test_fetch(&claes, "AES-128-GCM");
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    uint8_t key[16] = {0};
    (void)VALGRIND_MAKE_MEM_UNDEFINED(key, sizeof key);
    unsigned before = VALGRIND_COUNT_ERRORS;
    CHECK(context != NULL && EVP_EncryptInit_ex2(context, cipher, key, NULL, NULL));
    for (size_t i = 0; i < COUNT(iv_lengths); i++) {
        test_note("an IV of %d bytes", iv_lengths[i]);
        seal(context, iv_lengths[i]);
        CHECK_EQUAL(VALGRIND_COUNT_ERRORS, before);
    }
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(cipher);
    test_unload(&claes);
    return 0;
}
