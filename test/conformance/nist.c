/* NIST's AESAVS response files (ECB*.rsp), from anywhere under the folder CLAES_TEST_VECTORS.
 * Usage: conformance_nist ARRANGEMENT [monte-carlo]
 *
 * Every known-answer and multi-block file must be there. The Monte Carlo files are a test of their
 * own, skipped where one is missing, as Debian's python3-cryptography-vectors has none. */
#include "test/conformance/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 16, MONTE_CARLO_STEPS = 1000, MOST_BYTES = 512 };

struct record {
    struct test_keying keying;
    uint8_t text[2][MOST_BYTES]; /* Plaintext, then ciphertext. */
    size_t bytes[2];
};

/* A Monte Carlo record chains 1,000 blocks, which would be 1,000 round trips to a device. So the
 * oracle lays out the chain, and one update shows that claes takes each link to the next. */
static void lay_out_chain(const struct test_keying *keying, uint8_t *chain)
{
    int length;
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(test_default_library(), keying->cipher->name, NULL);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    CHECK(EVP_CipherInit_ex2(context, cipher, keying->key, NULL, keying->encrypt, NULL));
    CHECK(EVP_CIPHER_CTX_set_padding(context, 0));
    for (size_t step = 1; step < MONTE_CARLO_STEPS; step++, chain += BLOCK)
        CHECK(EVP_CipherUpdate(context, chain + BLOCK, &length, chain, BLOCK));
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(cipher);
}

static void check_record(const struct rig *rig, const struct record *record, bool monte_carlo)
{
    uint8_t *in = rig->in[MEMORY_ORDINARY];
    uint8_t *out = rig->out[MEMORY_ORDINARY];
    size_t answer_bytes = record->bytes[0];
    size_t bytes = monte_carlo ? MONTE_CARLO_STEPS * BLOCK : answer_bytes;
    CHECK(answer_bytes == record->bytes[1] && bytes <= rig->capacity);
    memcpy(in, record->text[!record->keying.encrypt], answer_bytes);
    if (monte_carlo)
        lay_out_chain(&record->keying, in);

    struct test_counters before = test_counters(&rig->claes);
    struct test_stream stream = test_stream_open(&rig->claes, record->keying);
    test_stream_update(&stream, in, out, bytes);
    test_stream_close(&stream);
    CHECK_BYTES(out, in + BLOCK, bytes - answer_bytes);
    CHECK_BYTES(out + bytes - answer_bytes, record->text[record->keying.encrypt], answer_bytes);
    rig_check_counted(rig, before, bytes);
}

static void read_key(struct test_keying *keying, const char *hex)
{
    char name[32];
    snprintf(name, sizeof name, "AES-%zu-ECB", 8 * from_hex(keying->key, sizeof keying->key, hex));
    keying->cipher = test_cipher_named(name);
}

static size_t check_file(const struct rig *rig, const char *path, bool monte_carlo)
{
    struct record record = {0};
    char line[2 * MOST_BYTES + 32], field[32], value[2 * MOST_BYTES + 1];
    size_t announced = 0, checked = 0;
    FILE *file = fopen(path, "r");
    CHECK(file != NULL);
    for (unsigned number = 1; fgets(line, sizeof line, file) != NULL; number++) {
        test_note("%s:%u", path, number);
        if (line[0] == '[')
            record.keying.encrypt = strncmp(line, "[ENCRYPT]", 9) == 0;
        if (sscanf(line, "%31[A-Z] = %1024s", field, value) != 2)
            continue;

        if (strcmp(field, "COUNT") == 0) {
            announced++;
        } else if (strcmp(field, "KEY") == 0) {
            read_key(&record.keying, value);
        } else {
            bool encrypted = strcmp(field, "CIPHERTEXT") == 0;
            CHECK(encrypted || strcmp(field, "PLAINTEXT") == 0);
            record.bytes[encrypted] = from_hex(record.text[encrypted], MOST_BYTES, value);
        }
        if (record.bytes[0] != 0 && record.bytes[1] != 0) {
            CHECK(record.keying.cipher != NULL);
            check_record(rig, &record, monte_carlo);
            record = (struct record){.keying.encrypt = record.keying.encrypt};
            checked++;
        }
    }
    fclose(file);
    CHECK(checked > 0 && checked == announced);
    return checked;
}

/* Checks the files of one kind, one for each key size, and returns how many are missing. */
static unsigned check_kind(const struct rig *rig, const char *kind)
{
    unsigned missing = 0;
    bool monte_carlo = strcmp(kind, "MCT") == 0;
    for (unsigned bits = 128; bits <= 256; bits += 64) {
        char name[32];
        snprintf(name, sizeof name, "ECB%s%u.rsp", kind, bits);
        char *path = find_vectors(name);
        if (path != NULL)
            printf("%s: %zu records\n", name, check_file(rig, path, monte_carlo));
        missing += path == NULL;
        free(path);
    }
    return missing;
}

int main(int argc, char **argv)
{
    static const char *const kinds[] = {"GFSbox", "KeySbox", "VarKey", "VarTxt", "MMT"};
    bool monte_carlo = argc == 3 && strcmp(argv[2], "monte-carlo") == 0;
    struct rig rig = rig_open(monte_carlo ? 2 : argc, argv, 8);
    unsigned missing = 0;
    if (monte_carlo) {
        missing = check_kind(&rig, "MCT");
    } else {
        for (size_t i = 0; i < COUNT(kinds); i++)
            missing += check_kind(&rig, kinds[i]);
    }

    if (missing > 0 && monte_carlo)
        test_skip("CLAES_TEST_VECTORS lacks Monte Carlo files");
    if (missing > 0)
        FAIL("%u files are missing under CLAES_TEST_VECTORS", missing);
    rig_close(&rig);
    return 0;
}
