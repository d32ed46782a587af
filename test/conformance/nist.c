/* NIST's AESAVS response files (ECB*.rsp), from anywhere under the folder CLAES_TEST_VECTORS.
 * Usage: conformance_nist ARRANGEMENT [monte-carlo]
 *
 * Every known-answer and multi-block file must be there. The Monte Carlo files are a test of their
 * own. Debian's python3-cryptography-vectors has none, so for a missing one the test says so, and
 * makes a few records with seeded keys and the default provider's answers. */
#include "test/conformance/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 16, MONTE_CARLO_STEPS = 1000, MADE_UP_RECORDS = 6, MOST_BYTES = 512 };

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
    rig_check_counted(rig, before, out, bytes);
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

static void check_made_up_chains(const struct rig *rig, unsigned bits)
{
    static uint8_t chain[MONTE_CARLO_STEPS][BLOCK];
    struct test_random random = {bits};
    char name[32];
    snprintf(name, sizeof name, "AES-%u-ECB", bits);
    for (unsigned i = 0; i < MADE_UP_RECORDS; i++) {
        struct record record = {test_keying(name, &random), .bytes = {BLOCK, BLOCK}};
        bool encrypt = record.keying.encrypt = i % 2 == 0;
        test_note("%s, made-up record %u", name, i);
        test_random_fill(&random, chain[0], BLOCK);
        memcpy(record.text[!encrypt], chain[0], BLOCK);
        lay_out_chain(&record.keying, (uint8_t *)chain);
        test_oracle(&record.keying, 0, chain[MONTE_CARLO_STEPS - 1], record.text[encrypt], BLOCK);
        check_record(rig, &record, true);
    }
    printf("%s: %d chains against the default provider instead\n", name, MADE_UP_RECORDS);
}

/* Checks the files of one kind, one for each key size. */
static void check_kind(const struct rig *rig, const char *kind)
{
    bool monte_carlo = strcmp(kind, "MCT") == 0;
    for (unsigned bits = 128; bits <= 256; bits += 64) {
        char name[32];
        snprintf(name, sizeof name, "ECB%s%u.rsp", kind, bits);
        char *path = find_vectors(name);
        if (path != NULL)
            printf("%s: %zu records\n", name, check_file(rig, path, monte_carlo));
        else if (monte_carlo)
            check_made_up_chains(rig, bits);
        else
            FAIL("%s is missing under CLAES_TEST_VECTORS", name);
        free(path);
    }
}

int main(int argc, char **argv)
{
    static const char *const kinds[] = {"GFSbox", "KeySbox", "VarKey", "VarTxt", "MMT"};
    bool monte_carlo = argc == 3 && strcmp(argv[2], "monte-carlo") == 0;
    struct rig rig = rig_open(monte_carlo ? 2 : argc, argv, 8);
    if (monte_carlo) {
        check_kind(&rig, "MCT");
    } else {
        for (size_t i = 0; i < COUNT(kinds); i++)
            check_kind(&rig, kinds[i]);
    }
    rig_close(&rig);
    return 0;
}
