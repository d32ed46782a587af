/* MAGMA-CTR against gost-engine's provider, on seeded sizes and splits. */
#include "test/conformance/rig.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNKS = 4, MESSAGES = 40 };

/* gostprov does not restart a stream on re-init, so each message gets a new context. */
static void gost_encrypt(const EVP_CIPHER *gost, const struct test_keying *keying,
                         const uint8_t *in, uint8_t *out, size_t bytes)
{
    int length;
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    CHECK(EVP_EncryptInit_ex2(context, gost, keying->key, keying->iv, NULL));
    CHECK(EVP_EncryptUpdate(context, out, &length, in, (int)bytes));
    CHECK_EQUAL(length, bytes);
    EVP_CIPHER_CTX_free(context);
}

static void check_message(const struct rig *rig, const EVP_CIPHER *gost, struct test_random *random)
{
    size_t most = test_random_below(random, 4) == 0 ? 40 : CHUNKS * rig->arrangement->batch;
    size_t bytes = 1 + test_random_below(random, most);
    size_t longest = test_random_below(random, 2) == 0 ? bytes : bytes / 16 + 2;
    enum memory memory = (enum memory)test_random_below(random, MEMORY_KINDS);
    uint8_t *in = rig->in[memory], *out = rig->out[memory], *want = test_alloc(bytes);
    struct test_keying keying = test_keying("MAGMA-CTR", random);
    test_note("%zu bytes in pieces of up to %zu, memory %d", bytes, longest, memory);
    test_random_fill(random, in, bytes);
    gost_encrypt(gost, &keying, in, want, bytes);

    struct test_stream stream = test_stream_open(&rig->claes, keying);
    for (size_t at = 0; at < bytes; at = stream.offset) {
        size_t piece = test_random_below(random, longest + 1);
        test_stream_update(&stream, in + at, out + at, piece < bytes - at ? piece : bytes - at);
    }
    test_stream_close(&stream);
    CHECK_BYTES(out, want, bytes);
    free(want);
}

int main(int argc, char **argv)
{
    /* gostprov uses the default library context, whichever one loads it. */
    OSSL_PROVIDER *provider = OSSL_PROVIDER_try_load(NULL, "gostprov", 1);
    if (provider == NULL)
        test_skip("this OpenSSL has no gostprov (Debian: libengine-gost-openssl)");
    EVP_CIPHER *gost = EVP_CIPHER_fetch(NULL, "magma-ctr", NULL);
    CHECK(gost != NULL && EVP_CIPHER_get0_provider(gost) == provider);

    struct rig rig = rig_open(argc, argv, CHUNKS);
    EVP_CIPHER *ours = test_fetch(&rig.claes, EVP_CIPHER_get0_name(gost));
    CHECK_EQUAL(EVP_CIPHER_get_key_length(ours), EVP_CIPHER_get_key_length(gost));
    CHECK_EQUAL(EVP_CIPHER_get_iv_length(ours), EVP_CIPHER_get_iv_length(gost));
    CHECK_EQUAL(EVP_CIPHER_get_block_size(ours), EVP_CIPHER_get_block_size(gost));
    EVP_CIPHER_free(ours);

    struct test_random random = {8};
    for (int i = 0; i < MESSAGES; i++)
        check_message(&rig, gost, &random);
    rig_close(&rig);
    EVP_CIPHER_free(gost);
    OSSL_PROVIDER_unload(provider);
    return 0;
}
