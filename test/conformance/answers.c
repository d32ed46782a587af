/* The published answers of FIPS-197, SP 800-38A, RFC 8891 and GOST R 34.13-2015. */
#include "test/conformance/rig.h"

#include <string.h>

struct answer {
    const char *cipher, *key, *iv, *plain, *encrypted;
};

static const char fips_plain[] = "00112233445566778899aabbccddeeff";
static const char sp_key_128[] = "2b7e151628aed2a6abf7158809cf4f3c";
static const char sp_key_192[] = "8e73b0f7da0e6452c810f32b809079e562f8ead2522c6b7b";
static const char sp_key_256[] = "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4";
static const char sp_counter[] = "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff";
static const char sp_plain[] = "6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51"
                               "30c81c46a35ce411e5fbc1191a0a52eff69f2445df4f9b17ad2b417be66c3710";
static const char gost_key[] = "ffeeddccbbaa99887766554433221100f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff";
static const char gost_plain[] = "92def06b3c130a59db54c704f8189d204a98fb2e67a8024c8912409b17b57e41";

static const struct answer answers[] = {
    {"AES-128-ECB", sp_key_128, "", "3243f6a8885a308d313198a2e0370734",
     "3925841d02dc09fbdc118597196a0b32"},
    {"AES-128-ECB", "000102030405060708090a0b0c0d0e0f", "", fips_plain,
     "69c4e0d86a7b0430d8cdb78070b4c55a"},
    {"AES-192-ECB", "000102030405060708090a0b0c0d0e0f1011121314151617", "", fips_plain,
     "dda97ca4864cdfe06eaf70a0ec0d7191"},
    {"AES-256-ECB", "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f", "",
     fips_plain, "8ea2b7ca516745bfeafc49904b496089"},
    {"AES-128-ECB", sp_key_128, "", sp_plain,
     "3ad77bb40d7a3660a89ecaf32466ef97f5d3d58503b9699de785895a96fdbaaf"
     "43b1cd7f598ece23881b00e3ed0306887b0c785e27e8ad3f8223207104725dd4"},
    {"AES-192-ECB", sp_key_192, "", sp_plain,
     "bd334f1d6e45f25ff712a214571fa5cc974104846d0ad3ad7734ecb3ecee4eef"
     "ef7afd2270e2e60adce0ba2face6444e9a4b41ba738d6c72fb16691603c18e0e"},
    {"AES-256-ECB", sp_key_256, "", sp_plain,
     "f3eed1bdb5d2a03c064b5a7e3db181f8591ccb10d410ed26dc5ba74a31362870"
     "b6ed21b99ca6f4f9f153e7b1beafed1d23304b7a39f9f3ff067d8d8f9e24ecc7"},
    {"AES-128-CTR", sp_key_128, sp_counter, sp_plain,
     "874d6191b620e3261bef6864990db6ce9806f66b7970fdff8617187bb9fffdff"
     "5ae4df3edbd5d35e5b4f09020db03eab1e031dda2fbe03d1792170a0f3009cee"},
    {"AES-192-CTR", sp_key_192, sp_counter, sp_plain,
     "1abc932417521ca24f2b0459fe7e6e0b090339ec0aa6faefd5ccc2c6f4ce8e94"
     "1e36b26bd1ebc670d1bd1d665620abf74f78a7f6d29809585a97daec58c6b050"},
    {"AES-256-CTR", sp_key_256, sp_counter, sp_plain,
     "601ec313775789a5b7a7f504bbf3d228f443e3ca4d62b59aca84e990cacaf5c5"
     "2b0930daa23de94ce87017ba2d84988ddfc9c58db67aada613c2dd08457941a6"},
    {"MAGMA-ECB", gost_key, "", "fedcba9876543210", "4ee901e5c2d8ca3d"},
    {"MAGMA-ECB", gost_key, "", gost_plain,
     "2b073f0494f372a0de70e715d3556e4811d8d9e9eacfbc1e7c68260996c67efb"},
    {"MAGMA-CTR", gost_key, "12345678", gost_plain,
     "4e98110c97b7b93c3e250d93d6e85d69136d868807b2dbef568eb680ab52a12d"},
};

/* The stream checks claes against the oracle, so the answer vouches for the oracle as well. */
static void check_answer(const struct rig *rig, const struct answer *answer, bool encrypt,
                         enum memory memory)
{
    struct test_keying keying = {.cipher = test_cipher_named(answer->cipher), .encrypt = encrypt};
    uint8_t want[64];
    from_hex(keying.key, sizeof keying.key, answer->key);
    from_hex(keying.iv, sizeof keying.iv, answer->iv);
    from_hex(rig->in[memory], rig->capacity, encrypt ? answer->plain : answer->encrypted);
    size_t bytes = from_hex(want, sizeof want, encrypt ? answer->encrypted : answer->plain);
    memset(rig->out[memory], 0, bytes);

    test_note("%s %s, encrypt %d, memory %d", answer->cipher, answer->encrypted, encrypt, memory);
    struct test_counters before = test_counters(&rig->claes);
    struct test_stream stream = test_stream_open(&rig->claes, keying);
    test_stream_update(&stream, rig->in[memory], rig->out[memory], bytes);
    test_stream_close(&stream);
    CHECK_BYTES(rig->out[memory], want, bytes);
    rig_check_counted(rig, before, rig->out[memory], bytes);
}

int main(int argc, char **argv)
{
    struct rig rig = rig_open(argc, argv, 0);
    for (size_t i = 0; i < COUNT(answers); i++) {
        for (enum memory memory = 0; memory < MEMORY_KINDS; memory++) {
            check_answer(&rig, &answers[i], true, memory);
            check_answer(&rig, &answers[i], false, memory);
        }
    }
    rig_close(&rig);
    return 0;
}
