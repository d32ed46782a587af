/* NIST's two XTSVS response files, in either form, from anywhere under CLAES_TEST_VECTORS. EVP
 * takes bytes, so the records whose length in bits is no multiple of 8 cannot be put to it. No
 * record has over three blocks, which the VAES routines hand to AES-NI: their own loops are left to
 * xts_sequences.c and test/host/xts.c. */
#include "test/conformance/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 16, MOST_BYTES = 64 };

struct record {
    uint8_t key[MOST_BYTES], tweak[BLOCK], plain[MOST_BYTES], cipher[MOST_BYTES];
    unsigned long bits;
    unsigned texts;
};

static void check_record(const struct rig *rig, const EVP_CIPHER *cipher,
                         const struct record *record, bool encrypt)
{
    struct test_counters before = test_counters(&rig->claes);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    uint8_t out[MOST_BYTES];
    size_t bytes = record->bits / 8;
    int length;
    CHECK(EVP_CipherInit_ex2(context, cipher, record->key, record->tweak, encrypt, NULL));
    CHECK(EVP_CipherUpdate(context, out, &length, encrypt ? record->plain : record->cipher,
                           (int)bytes));
    CHECK_EQUAL(length, bytes);
    CHECK_BYTES(out, encrypt ? record->cipher : record->plain, bytes);
    EVP_CIPHER_CTX_free(context);

    size_t stolen = bytes % BLOCK == 0 ? 0 : BLOCK + bytes % BLOCK;
    CHECK_EQUAL(test_counters(&rig->claes).device_bytes - before.device_bytes,
                rig->arrangement->worker == WORKER_DEVICE ? bytes - stolen : 0);
}

static void read_line(struct record *record, const char *line)
{
    char name[24], value[2 * MOST_BYTES + 1];
    if (sscanf(line, "%23s = %128s", name, value) != 2)
        return;
    if (strcmp(name, "DataUnitLen") == 0)
        record->bits = strtoul(value, NULL, 10);
    else if (strcmp(name, "DataUnitSeqNumber") == 0) /* These are below 256. */
        record->tweak[0] = (uint8_t)strtoul(value, NULL, 10);
    else if (strcmp(name, "i") == 0)
        from_hex(record->tweak, BLOCK, value);
    else if (strcmp(name, "Key") == 0)
        from_hex(record->key, MOST_BYTES, value);
    else if (strcmp(name, "PT") == 0)
        record->texts += from_hex(record->plain, MOST_BYTES, value) > 0;
    else if (strcmp(name, "CT") == 0)
        record->texts += from_hex(record->cipher, MOST_BYTES, value) > 0;
}

static void check_file(const struct rig *rig, unsigned bits, size_t whole_byte_records)
{
    char name[32], line[2 * MOST_BYTES + 32];
    snprintf(name, sizeof name, "AES-%u-XTS", bits);
    EVP_CIPHER *cipher = test_fetch(&rig->claes, name);
    snprintf(name, sizeof name, "XTSGenAES%u.rsp", bits);
    char *path = find_vectors(name);
    CHECK(path != NULL);
    FILE *file = fopen(path, "r");
    CHECK(file != NULL);

    struct record record = {0};
    size_t records = 0;
    bool encrypt = true;
    for (unsigned number = 1; fgets(line, sizeof line, file) != NULL; number++) {
        encrypt &= strstr(line, "[DECRYPT]") == NULL;
        read_line(&record, line);
        if (record.texts < 2)
            continue;
        test_note("%s:%u", path, number);
        if (record.bits % 8 == 0) {
            check_record(rig, cipher, &record, encrypt);
            records++;
        }
        record = (struct record){0};
    }
    CHECK(!encrypt);
    CHECK_EQUAL(records, whole_byte_records);
    printf("%s: %zu records\n", name, records);
    fclose(file);
    free(path);
    EVP_CIPHER_free(cipher);
}

int main(int argc, char **argv)
{
    struct rig rig = rig_open(argc, argv, 1);
    check_file(&rig, 128, 800);
    check_file(&rig, 256, 600);
    rig_close(&rig);
    return 0;
}
