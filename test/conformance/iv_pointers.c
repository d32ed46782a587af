/* The pointers behind EVP_CIPHER_CTX_iv_noconst() and EVP_CIPHER_CTX_original_iv(), which a program
 * may keep, read and write between calls. */
#include "test/conformance/rig.h"
#include "test/conformance/twin.h"

#include <openssl/core_names.h>
#include <openssl/params.h>
#include <string.h>

enum { BLOCK = 16 };

static uint8_t *pointer_to(EVP_CIPHER_CTX *context, const char *key)
{
    void *pointer = NULL;
    OSSL_PARAM query[] = {OSSL_PARAM_octet_ptr(key, &pointer, 0), OSSL_PARAM_END};
    CHECK(EVP_CIPHER_CTX_get_params(context, query) && pointer != NULL);
    return pointer;
}

struct held {
    struct twin twin;
    uint8_t *iv[SIDES];
    uint8_t *updated[SIDES];
};

static void take_pointers(struct held *held)
{
    for (enum side side = 0; side < SIDES; side++) {
        held->iv[side] = pointer_to(held->twin.context[side], OSSL_CIPHER_PARAM_IV);
        held->updated[side] = pointer_to(held->twin.context[side], OSSL_CIPHER_PARAM_UPDATED_IV);
    }
}

static void update(struct rig *rig, struct held *held, size_t bytes, bool one_shot)
{
    /* A buffer of each kind of memory serves as each side's output. */
    const uint8_t *in = rig->in[MEMORY_ORDINARY];
    for (enum side side = 0; side < SIDES; side++) {
        EVP_CIPHER_CTX *context = held->twin.context[side];
        int length;
        CHECK((one_shot ? EVP_Cipher(context, rig->out[side], in, (unsigned)bytes)
                        : EVP_CipherUpdate(context, rig->out[side], &length, in, (int)bytes)) > 0);
    }
    CHECK_BYTES(rig->out[SIDE_CLAES], rig->out[SIDE_DEFAULT], bytes);
}

static void write_both(uint8_t *const pointers[SIDES], size_t offset, const uint8_t *bytes)
{
    for (enum side side = 0; side < SIDES; side++)
        memcpy(pointers[side] + offset, bytes + offset, BLOCK - offset);
}

static void copy_twin(struct held *held)
{
    struct twin copy = twin_new();
    for (enum side side = 0; side < SIDES; side++)
        CHECK(EVP_CIPHER_CTX_copy(copy.context[side], held->twin.context[side]));
    twin_free(&held->twin);
    held->twin = copy;
    take_pointers(held);
}

static void take_step(struct rig *rig, struct held *held, struct test_random *random)
{
    uint8_t fresh[32];
    test_random_fill(random, fresh, sizeof fresh);
    if (test_random_below(random, 4) == 0)
        counter_before_carry(fresh, 64, 3);
    switch (test_random_below(random, 12)) {
    case 0:
    case 1:
        write_both(held->updated, test_random_below(random, BLOCK), fresh);
        break;
    case 2:
        write_both(held->iv, 0, fresh);
        break;
    case 3:
        twin_init(&held->twin, &rig->claes, NULL, fresh[0] & 1 ? fresh : NULL,
                  fresh[0] & 2 ? fresh : NULL, 1, NULL);
        break;
    case 4:
        copy_twin(held);
        break;
    case 5:
        take_pointers(held);
        twin_check_state(&held->twin);
        break;
    case 6:
        update(rig, held, rig->arrangement->threshold + test_random_below(random, 4096), false);
        break;
    default:
        update(rig, held, (1 + test_random_below(random, 40)) * (fresh[0] & 1 ? BLOCK : 1),
               fresh[0] & 2);
    }
}

static void check_beside_default(struct rig *rig, const char *name, struct test_random *random)
{
    struct test_keying keying = test_keying(name, random);
    struct held held = {.twin = twin_new()};
    twin_init(&held.twin, &rig->claes, name, keying.key, keying.iv, 1, NULL);
    take_pointers(&held);
    for (int step = 0; step < 600; step++) {
        test_note("%s, step %d", name, step);
        take_step(rig, &held, random);
        CHECK_BYTES(held.iv[SIDE_CLAES], held.iv[SIDE_DEFAULT], BLOCK);
        CHECK_BYTES(held.updated[SIDE_CLAES], held.updated[SIDE_DEFAULT], BLOCK);
    }
    twin_free(&held.twin);
}

/* Each message is long enough for a device to read ahead, and leaves keystream waiting. */
static void check_messages(struct rig *rig, const char *name, struct test_random *random)
{
    struct test_stream stream = test_stream_open(&rig->claes, test_keying(name, random));
    size_t iv_bytes = stream.keying.cipher->iv_bytes;
    uint64_t before = test_counters(&rig->claes).device_bytes;
    uint8_t *updated = NULL;
    for (int message = 0; message < 4; message++) {
        test_note("%s, message %d", name, message);
        while (stream.offset < 3 * rig->arrangement->threshold)
            test_stream_feed(&stream, 256, false);
        if (updated == NULL)
            updated = pointer_to(stream.context, OSSL_CIPHER_PARAM_UPDATED_IV);
        test_random_fill(random, stream.keying.iv, iv_bytes);
        memcpy(updated, stream.keying.iv, iv_bytes);
        stream.offset = 0;
        if (message == 2)
            CHECK(EVP_CipherInit_ex2(stream.context, NULL, NULL, updated, 1, NULL));
    }
    test_stream_close(&stream);
    if (rig->arrangement->worker == WORKER_DEVICE)
        CHECK(test_counters(&rig->claes).device_bytes - before >= 4 * rig->arrangement->threshold);
}

/* Code that serves any mode writes a block there, although ECB's IV is empty. */
static void check_ecb(struct rig *rig, const char *name, struct test_random *random)
{
    struct test_stream stream = test_stream_open(&rig->claes, test_keying(name, random));
    test_note("%s", name);
    test_random_fill(random, pointer_to(stream.context, OSSL_CIPHER_PARAM_UPDATED_IV), BLOCK);
    test_stream_feed(&stream, 4 * BLOCK, false);
    test_stream_close(&stream);
}

int main(int argc, char **argv)
{
    struct rig rig = rig_open(argc, argv, 2);
    struct test_random random = {21};
    test_random_fill(&random, rig.in[MEMORY_ORDINARY], rig.capacity);
    check_beside_default(&rig, "AES-128-CTR", &random);
    check_messages(&rig, "AES-128-CTR", &random);
    check_messages(&rig, "MAGMA-CTR", &random);
    check_ecb(&rig, "AES-128-ECB", &random);
    rig_close(&rig);
    return 0;
}
