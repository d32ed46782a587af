/* Seeded random GCM messages beside the default provider. One context lives through many, with
 * their keys, IV lengths and directions. Each is sealed, opened, and refused with a bit flipped. */
#include "test/conformance/gcm_twin.h"
#include "test/conformance/rig.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNKS = 5, SLACK = 64, MOST_AAD = 700 };
enum part { IV, AAD, TEXT, TAG, PARTS };

struct run {
    struct rig rig;
    struct test_random random;
    struct twin twin;
    uint8_t key[32];
    size_t key_bytes;
    bool keyed; /* Whether the twin has `key` yet. */
    uint8_t *part[PARTS];
    size_t bytes[PARTS];
};

static size_t below(struct run *run, size_t bound)
{
    return test_random_below(&run->random, bound);
}

/* Up to `most`: short, near a multiple of the batch, whole blocks, or anything. */
static size_t some_length(struct run *run, size_t most)
{
    size_t lengths[] = {0, 0, 0, most};
    lengths[0] = below(run, 3 * GCM_BLOCK);
    lengths[1] = (1 + below(run, CHUNKS)) * run->rig.arrangement->batch - GCM_BLOCK - 1;
    lengths[1] += below(run, 2 * GCM_BLOCK + 3);
    lengths[2] = below(run, most + 1) / GCM_BLOCK * GCM_BLOCK;
    size_t length = lengths[below(run, COUNT(lengths))];
    return length <= most ? length : below(run, most + 1);
}

static void init(struct run *run, const uint8_t *key, const uint8_t *iv, int encrypt)
{
    twin_init(&run->twin, &run->rig.claes, NULL, key, iv, encrypt, NULL);
}

/* The key comes before, with or after the IV, or stays. */
static void start(struct run *run, bool encrypt)
{
    size_t order = below(run, run->keyed ? 6 : 3);
    init(run, order == 0 ? run->key : NULL, NULL, encrypt);
    CHECK(gcm_set_iv_length(&run->twin, run->bytes[IV]));
    init(run, order == 1 ? run->key : NULL, run->part[IV], -1);
    if (order == 2)
        init(run, run->key, NULL, -1);
    run->keyed = true;
}

/* Replaces the text by its output. That lies apart from the input, on it, or a little below. */
static void feed_text(struct run *run, uint8_t *text, size_t bytes)
{
    const struct arrangement *arrangement = run->rig.arrangement;
    size_t memory = below(run, MEMORY_KINDS), shift = below(run, 2) * below(run, SLACK);
    uint8_t *in = memcpy(run->rig.in[memory] + SLACK + shift, text, bytes);
    uint8_t *places[] = {run->rig.out[memory] + below(run, SLACK), run->rig.out[!memory], in,
                         in - GCM_BLOCK * (1 + shift % 4)};
    size_t place = below(run, COUNT(places));
    uint64_t before = test_counters(&run->rig.claes).device_bytes;
    CHECK(gcm_update(&run->twin, (enum call)below(run, 2), in, places[place], bytes));
    memcpy(text, places[place], bytes);

    /* The host finishes the open block and begins the last. */
    size_t ends = 2 * (GCM_BLOCK - 1);
    /* Those blocks may have taken either end of the rest into another page. */
    size_t ragged = 0;
    for (size_t lead = 0; lead < GCM_BLOCK && lead < bytes; lead++) {
        size_t rest = (bytes - lead) / GCM_BLOCK * GCM_BLOCK;
        size_t most = rig_ragged_bytes(&run->rig, places[place] + lead, rest);
        ragged = most > ragged ? most : ragged;
    }
    if (arrangement->worker == WORKER_DEVICE && place < 3 && bytes >= arrangement->threshold + ends)
        CHECK(test_counters(&run->rig.claes).device_bytes - before + ragged >= bytes - ends);
}

static void feed(struct run *run, enum part part)
{
    for (size_t at = 0, bytes; at < run->bytes[part]; at += bytes) {
        bytes = some_length(run, run->bytes[part] - at);
        if (part == AAD)
            CHECK(
                gcm_update(&run->twin, (enum call)below(run, 2), run->part[AAD] + at, NULL, bytes));
        else
            feed_text(run, run->part[TEXT] + at, bytes);
        if (below(run, 8) == 0)
            gcm_copy(&run->twin);
    }
}

static bool pass(struct run *run, bool encrypt)
{
    enum part tag_before = encrypt ? PARTS : (enum part)(AAD + below(run, 3));
    uint8_t iv[GCM_LONGEST_IV];
    start(run, encrypt);
    for (enum part part = AAD; part <= TAG; part++) {
        if (part == tag_before)
            CHECK(gcm_set(&run->twin, OSSL_CIPHER_PARAM_AEAD_TAG, run->part[TAG], run->bytes[TAG]));
        if (part != TAG)
            feed(run, part);
    }
    CHECK(gcm_get(&run->twin, OSSL_CIPHER_PARAM_UPDATED_IV, iv, sizeof iv));
    bool accepted = gcm_final(&run->twin, (enum call)below(run, 2));
    if (encrypt)
        CHECK(gcm_get(&run->twin, OSSL_CIPHER_PARAM_AEAD_TAG, run->part[TAG], run->bytes[TAG]));
    return accepted;
}

/* The wrap falls anywhere in the text, or within a block of a batch's edge. */
static void aim_at_wrap(struct run *run)
{
    size_t blocks = some_length(run, run->bytes[TEXT]) / GCM_BLOCK;
    run->bytes[IV] = GCM_BLOCK;
    gcm_iv_before_wrap(run->part[IV], run->key, run->key_bytes, (uint32_t)blocks);
}

static void make_message(struct run *run, size_t number)
{
    run->bytes[IV] = number % 3 == 0 ? GCM_USUAL_IV : 1 + number / 3 % GCM_LONGEST_IV;
    run->bytes[AAD] = some_length(run, MOST_AAD);
    run->bytes[TEXT] = some_length(run, CHUNKS * run->rig.arrangement->batch);
    run->bytes[TAG] = 1 + number % GCM_BLOCK;
    for (enum part part = 0; part < PARTS; part++)
        test_random_fill(&run->random, run->part[part], run->bytes[part]);
    if (number % 3 == 2)
        aim_at_wrap(run);
}

static void check_message(struct run *run)
{
    size_t bytes = run->bytes[TEXT];
    uint8_t *plain = memcpy(test_alloc(bytes + 1), run->part[TEXT], bytes);
    CHECK(pass(run, true));
    uint8_t *sealed = memcpy(test_alloc(bytes + 1), run->part[TEXT], bytes);
    CHECK(pass(run, false));
    CHECK_BYTES(run->part[TEXT], plain, bytes);

    /* A very short tag may fit by chance, on both sides alike. */
    enum part part = (enum part)below(run, PARTS);
    part = run->bytes[part] == 0 ? TAG : part;
    size_t bit = below(run, 8 * run->bytes[part]);
    memcpy(run->part[TEXT], sealed, bytes);
    run->part[part][bit / 8] ^= (uint8_t)(1 << bit % 8);
    CHECK(!pass(run, false) || (part != TAG && run->bytes[TAG] < 4));
    free(sealed);
    free(plain);
}

int main(int argc, char **argv)
{
    struct run run = {.rig = rig_open(argc, argv, CHUNKS), .random = {38}};
    const struct arrangement *arrangement = run.rig.arrangement;
    bool cheap = arrangement->worker == WORKER_HOST && arrangement->batch <= 4 * KIB;
    size_t messages = cheap ? GCM_LONGEST_IV : 192 * KIB / arrangement->batch + 3;
    /* Each key size has kernels to compile, and the pool adds nothing that depends on it. */
    size_t ciphers = strcmp(arrangement->name, "device-pool") == 0 ? 1 : GCM_CIPHERS;
    for (enum part part = 0; part < PARTS; part++)
        run.part[part] = test_alloc(run.rig.capacity);

    for (size_t cipher = 0; cipher < ciphers; cipher++) {
        run.twin = twin_new();
        run.key_bytes = 16 + 8 * cipher;
        twin_init(&run.twin, &run.rig.claes, gcm_names[cipher], NULL, NULL, 1, NULL);
        for (size_t i = 0; i < messages; i++) {
            if (i == 0 || below(&run, 3) == 0) {
                test_random_fill(&run.random, run.key, run.key_bytes);
                run.keyed = false;
            }
            make_message(&run, cipher * messages + i);
            test_note("%s, message %zu: IV %zu, AAD %zu, text %zu, tag %zu", gcm_names[cipher], i,
                      run.bytes[IV], run.bytes[AAD], run.bytes[TEXT], run.bytes[TAG]);
            check_message(&run);
        }
        twin_free(&run.twin);
    }
    for (enum part part = 0; part < PARTS; part++)
        free(run.part[part]);
    rig_close(&run.rig);
    return 0;
}
