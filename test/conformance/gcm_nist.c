/* NIST's six GCMVS response files, from anywhere under the folder CLAES_TEST_VECTORS. */
#include "test/conformance/rig.h"

#include <openssl/err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 16, MOST_BYTES = 128, RECORDS_IN_FILE = 7875 };
enum field { KEY, IV, PLAIN, CIPHER, AAD, TAG, FIELDS };

static const char *const field_names[FIELDS] = {"Key", "IV", "PT", "CT", "AAD", "Tag"};

struct record {
    uint8_t value[FIELDS][MOST_BYTES];
    int bytes[FIELDS];
    unsigned fields;
    bool forged; /* FAIL stands in place of the plaintext. */
};

static void check_record(const struct rig *rig, const EVP_CIPHER *cipher, struct record *record,
                         bool encrypt)
{
    struct test_counters before = test_counters(&rig->claes);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    uint8_t out[MOST_BYTES], tag[BLOCK];
    int length, bytes = record->bytes[CIPHER], tag_bytes = record->bytes[TAG];
    CHECK(EVP_CipherInit_ex2(context, cipher, NULL, NULL, encrypt, NULL));
    CHECK(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_IVLEN, record->bytes[IV], NULL) > 0);
    CHECK(EVP_CipherInit_ex2(context, NULL, record->value[KEY], record->value[IV], -1, NULL));
    CHECK(EVP_CipherUpdate(context, NULL, &length, record->value[AAD], record->bytes[AAD]));
    CHECK(EVP_CipherUpdate(context, out, &length, record->value[encrypt ? PLAIN : CIPHER], bytes));
    CHECK_EQUAL(length, bytes);
    if (!encrypt)
        CHECK(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, tag_bytes, record->value[TAG]));
    CHECK_EQUAL(EVP_CipherFinal_ex(context, tag, &length), !record->forged);
    ERR_clear_error();
    if (!record->forged)
        CHECK_BYTES(out, record->value[encrypt ? CIPHER : PLAIN], (size_t)bytes);
    if (encrypt) {
        CHECK(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, tag_bytes, tag) > 0);
        CHECK_BYTES(tag, record->value[TAG], (size_t)tag_bytes);
    }
    EVP_CIPHER_CTX_free(context);

    bool on_device = rig->arrangement->worker == WORKER_DEVICE;
    CHECK_EQUAL(test_counters(&rig->claes).device_bytes - before.device_bytes,
                on_device ? bytes - bytes % BLOCK : 0);
}

static void read_line(struct record *record, const char *line)
{
    char name[8] = "", hex[2 * MOST_BYTES + 1] = "";
    if (sscanf(line, "%7s = %256s", name, hex) < 1)
        return;
    if (strcmp(name, "FAIL") == 0) {
        record->forged = true;
        record->fields++;
    }
    for (enum field field = 0; field < FIELDS; field++) {
        if (strcmp(name, field_names[field]) == 0) {
            record->bytes[field] = (int)from_hex(record->value[field], MOST_BYTES, hex);
            record->fields++;
        }
    }
}

static void check_file(const struct rig *rig, unsigned bits, bool encrypt)
{
    char name[32], line[2 * MOST_BYTES + 32];
    snprintf(name, sizeof name, "AES-%u-GCM", bits);
    EVP_CIPHER *cipher = test_fetch(&rig->claes, name);
    snprintf(name, sizeof name, "gcm%s%u.rsp", encrypt ? "EncryptExtIV" : "Decrypt", bits);
    char *path = find_vectors(name);
    CHECK(path != NULL);
    FILE *file = fopen(path, "r");
    CHECK(file != NULL);

    struct record record = {0};
    size_t records = 0;
    for (unsigned number = 1; fgets(line, sizeof line, file) != NULL; number++) {
        read_line(&record, line);
        if (record.fields < FIELDS)
            continue;
        test_note("%s:%u", path, number);
        check_record(rig, cipher, &record, encrypt);
        records++;
        record = (struct record){0};
    }
    CHECK_EQUAL(records, RECORDS_IN_FILE);
    printf("%s: %zu records\n", name, records);
    fclose(file);
    free(path);
    EVP_CIPHER_free(cipher);
}

int main(int argc, char **argv)
{
    struct rig rig = rig_open(argc, argv, 1);
    for (unsigned bits = 128; bits <= 256; bits += 64) {
        check_file(&rig, bits, true);
        check_file(&rig, bits, false);
    }
    rig_close(&rig);
    return 0;
}
