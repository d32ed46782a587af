/* PKCS#7 padding for both block sizes, against the oracle and the rule in RFC 5652. */
#include "test/conformance/rig.h"

#include "provider/reasons.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNKS = 3 };

/* Sends `bytes` in random pieces, then finishes. Returns the output's length, or -1 where the final
 * call failed. */
static int run_padded(const struct rig *rig, struct test_keying keying, const uint8_t *in,
                      uint8_t *out, size_t bytes, struct test_random *random)
{
    struct test_stream stream = test_stream_open(&rig->claes, keying);
    int total = 0, length;
    CHECK(EVP_CIPHER_CTX_set_padding(stream.context, 1));
    for (size_t at = 0, piece; at < bytes; at += piece, total += length) {
        piece = 1 + test_random_below(random, bytes - at);
        CHECK(EVP_CipherUpdate(stream.context, out + total, &length, in + at, (int)piece));
    }
    total = EVP_CipherFinal_ex(stream.context, out + total, &length) ? total + length : -1;
    test_stream_close(&stream);
    return total;
}

static void check_message(const struct rig *rig, struct test_keying keying, size_t bytes,
                          struct test_random *random)
{
    size_t pad = keying.cipher->block_bytes - bytes % keying.cipher->block_bytes;
    enum memory memory = (enum memory)test_random_below(random, MEMORY_KINDS);
    uint8_t *in = rig->in[memory], *out = rig->out[memory];
    uint8_t *plain = test_alloc(bytes + pad), *want = test_alloc(bytes + pad);
    test_note("%s, a padded message of %zu bytes", keying.cipher->name, bytes);
    test_random_fill(random, plain, bytes);
    memset(plain + bytes, (int)pad, pad);
    test_oracle(&keying, 0, plain, want, bytes + pad);

    memcpy(in, plain, bytes);
    CHECK_EQUAL(run_padded(rig, keying, in, out, bytes, random), bytes + pad);
    CHECK_BYTES(out, want, bytes + pad);
    keying.encrypt = false;
    memset(in, 0, bytes + pad);
    CHECK_EQUAL(run_padded(rig, keying, out, in, bytes + pad, random), bytes);
    CHECK_BYTES(in, plain, bytes);
    CHECK_EQUAL(in[bytes], 0);
    free(plain);
    free(want);
}

/* A last block that is filled with `fill`, but for the byte at `spoilt` if that is in the block. */
static void check_last_block(const struct rig *rig, struct test_keying keying, size_t fill,
                             size_t spoilt, struct test_random *random)
{
    size_t block = keying.cipher->block_bytes;
    uint8_t last[32], out[32];
    test_note("%s, padding %zu spoilt at %zu", keying.cipher->name, fill, spoilt);
    memset(last, (int)fill, block);
    last[spoilt] ^= 0x40;
    test_oracle(&keying, 0, last, last, block);

    keying.encrypt = false;
    bool valid = fill >= 1 && fill <= block && (spoilt == block || spoilt < block - fill);
    CHECK_EQUAL(run_padded(rig, keying, last, out, block, random),
                valid ? (int)(block - fill) : -1);
    CHECK_EQUAL(test_take_reason(CLAES_R_BAD_DECRYPT), !valid);
}

static void check_cipher(const struct rig *rig, struct test_keying keying,
                         struct test_random *random)
{
    size_t block = keying.cipher->block_bytes;
    for (size_t bytes = 0; bytes <= 2 * block + 1; bytes++)
        check_message(rig, keying, bytes, random);
    for (size_t bytes = 0; bytes < 3; bytes++)
        check_message(rig, keying, CHUNKS * rig->arrangement->batch - 1 + bytes, random);
    for (size_t fill = 0; fill <= block + 1; fill++)
        for (size_t spoilt = 0; spoilt <= block; spoilt++)
            check_last_block(rig, keying, fill, spoilt, random);

    keying.encrypt = false;
    const size_t cut_short[] = {0, 1, block - 1, block + 1};
    for (size_t i = 0; i < COUNT(cut_short); i++) {
        test_note("%s, a ciphertext of %zu bytes", keying.cipher->name, cut_short[i]);
        CHECK_EQUAL(run_padded(rig, keying, rig->in[0], rig->out[0], cut_short[i], random), -1);
        CHECK(test_take_reason(CLAES_R_FINAL_BLOCK));
    }
}

int main(int argc, char **argv)
{
    struct rig rig = rig_open(argc, argv, CHUNKS);
    struct test_random random = {7};
    check_cipher(&rig, test_keying("AES-192-ECB", &random), &random);
    check_cipher(&rig, test_keying("MAGMA-ECB", &random), &random);
    rig_close(&rig);
    return 0;
}
