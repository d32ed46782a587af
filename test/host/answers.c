/* The published answers. */
#include "test/host/host_test.h"

#include <stdlib.h>
#include <string.h>

static const char fips_plain[] = "00112233445566778899aabbccddeeff";
static const char nist_plain[] = "6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51"
                                 "30c81c46a35ce411e5fbc1191a0a52eff69f2445df4f9b17ad2b417be66c3710";
static const char nist_128[] = "2b7e151628aed2a6abf7158809cf4f3c";
static const char nist_192[] = "8e73b0f7da0e6452c810f32b809079e562f8ead2522c6b7b";
static const char nist_256[] = "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4";
static const struct claes_counter nist_counter = {0xf0f1f2f3f4f5f6f7, 0xf8f9fafbfcfdfeff};
static const char gost_plain[] = "92def06b3c130a59db54c704f8189d204a98fb2e67a8024c8912409b17b57e41";
static const char gost_key[] = "ffeeddccbbaa99887766554433221100f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff";
static const struct claes_counter gost_counter = {0, 0x1234567800000000};

static const struct answer {
    const char *source;
    size_t block_bytes;
    const struct claes_counter *counter; /* NULL for ECB. */
    const char *key;
    const char *plain;
    const char *cipher;
} answers[] = {
    {"FIPS-197 C.1", 16, NULL, "000102030405060708090a0b0c0d0e0f", fips_plain,
     "69c4e0d86a7b0430d8cdb78070b4c55a"},
    {"FIPS-197 C.2", 16, NULL, "000102030405060708090a0b0c0d0e0f1011121314151617", fips_plain,
     "dda97ca4864cdfe06eaf70a0ec0d7191"},
    {"FIPS-197 C.3", 16, NULL, "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f",
     fips_plain, "8ea2b7ca516745bfeafc49904b496089"},
    {"SP 800-38A F.1.1", 16, NULL, nist_128, nist_plain,
     "3ad77bb40d7a3660a89ecaf32466ef97f5d3d58503b9699de785895a96fdbaaf"
     "43b1cd7f598ece23881b00e3ed0306887b0c785e27e8ad3f8223207104725dd4"},
    {"SP 800-38A F.1.3", 16, NULL, nist_192, nist_plain,
     "bd334f1d6e45f25ff712a214571fa5cc974104846d0ad3ad7734ecb3ecee4eef"
     "ef7afd2270e2e60adce0ba2face6444e9a4b41ba738d6c72fb16691603c18e0e"},
    {"SP 800-38A F.1.5", 16, NULL, nist_256, nist_plain,
     "f3eed1bdb5d2a03c064b5a7e3db181f8591ccb10d410ed26dc5ba74a31362870"
     "b6ed21b99ca6f4f9f153e7b1beafed1d23304b7a39f9f3ff067d8d8f9e24ecc7"},
    {"SP 800-38A F.5.1", 16, &nist_counter, nist_128, nist_plain,
     "874d6191b620e3261bef6864990db6ce9806f66b7970fdff8617187bb9fffdff"
     "5ae4df3edbd5d35e5b4f09020db03eab1e031dda2fbe03d1792170a0f3009cee"},
    {"SP 800-38A F.5.3", 16, &nist_counter, nist_192, nist_plain,
     "1abc932417521ca24f2b0459fe7e6e0b090339ec0aa6faefd5ccc2c6f4ce8e94"
     "1e36b26bd1ebc670d1bd1d665620abf74f78a7f6d29809585a97daec58c6b050"},
    {"SP 800-38A F.5.5", 16, &nist_counter, nist_256, nist_plain,
     "601ec313775789a5b7a7f504bbf3d228f443e3ca4d62b59aca84e990cacaf5c5"
     "2b0930daa23de94ce87017ba2d84988ddfc9c58db67aada613c2dd08457941a6"},
    {"RFC 8891 A.4", 8, NULL, gost_key, "fedcba9876543210", "4ee901e5c2d8ca3d"},
    {"GOST R 34.13-2015 ECB", 8, NULL, gost_key, gost_plain,
     "2b073f0494f372a0de70e715d3556e4811d8d9e9eacfbc1e7c68260996c67efb"},
    {"GOST R 34.13-2015 CTR", 8, &gost_counter, gost_key, gost_plain,
     "4e98110c97b7b93c3e250d93d6e85d69136d868807b2dbef568eb680ab52a12d"},
};

size_t from_hex(uint8_t *bytes, const char *hex)
{
    size_t count = strlen(hex) / 2;
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return count;
}

static void check_answer(const struct claes_routine *routine, const struct answer *answer,
                         bool decrypt)
{
    uint8_t raw[32];
    uint8_t input[64];
    uint8_t expected[64];
    size_t raw_bytes = from_hex(raw, answer->key);
    size_t bytes = from_hex(input, decrypt ? answer->cipher : answer->plain);
    from_hex(expected, decrypt ? answer->plain : answer->cipher);

    enum claes_op op = decrypt ? CLAES_OP_DECRYPT : CLAES_OP_ENCRYPT;
    struct claes_counter counter = {0, 0};
    if (answer->counter != NULL) {
        op = CLAES_OP_CTR;
        counter = *answer->counter;
    }
    struct claes_key key;
    routine->expand(&key, raw, raw_bytes, op == CLAES_OP_DECRYPT);
    struct trial trial = begin_trial(usual_placements[0], input, bytes);
    routine->run[op](&key, trial.in, trial.out, bytes / answer->block_bytes, counter);
    end_trial(&trial, expected, answer->source);
}

void test_answers(const struct subject *subject)
{
    for (size_t i = 0; i < sizeof answers / sizeof answers[0]; i++) {
        if (answers[i].block_bytes == subject->block_bytes) {
            check_answer(subject->routine, &answers[i], false);
            check_answer(subject->routine, &answers[i], true);
        }
    }
}
