/* Seeded sequences of calls on an XTS context, and data units at the size limits, against the
 * default provider. */
#include "test/conformance/rig.h"
#include "test/conformance/twin.h"

#include <openssl/core_names.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 16, STEPS = 150, CHUNKS = 10 };
#define LIMIT (16 * MIB)

static const char *const names[] = {"AES-128-XTS", "AES-256-XTS"};

/* One data unit, by EVP_Cipher() if `one_shot`. `out` may overlap `in` in any way. */
static bool unit(struct twin *twin, bool one_shot, const uint8_t *in, uint8_t *out, size_t bytes)
{
    uint8_t *want = test_alloc(bytes + 1);
    struct outcome outcome[SIDES];
    for (int side = SIDE_DEFAULT; side >= SIDE_CLAES; side--) {
        EVP_CIPHER_CTX *context = twin->context[side];
        uint8_t *to = side == SIDE_CLAES ? out : want;
        int length = 0;
        int result = one_shot ? EVP_Cipher(context, to, in, (unsigned)bytes)
                              : EVP_CipherUpdate(context, to, &length, in, (int)bytes);
        outcome[side] = outcome_of(result, length);
    }
    if (one_shot && outcome[SIDE_DEFAULT].reason == 0) /* It fails without saying why. */
        CHECK_EQUAL(outcome[SIDE_CLAES].result, outcome[SIDE_DEFAULT].result);
    else
        check_same_outcome(outcome);
    if (outcome[SIDE_CLAES].result > 0)
        CHECK_BYTES(out, want, bytes);
    free(want);
    return outcome[SIDE_CLAES].result > 0;
}

static void random_unit(const struct rig *rig, struct twin *twin, struct test_random *random)
{
    const size_t near[] = {0, 512, 4 * KIB, rig->arrangement->threshold,
                           test_random_below(random, (CHUNKS - 1) * rig->arrangement->batch)};
    size_t bytes = near[test_random_below(random, COUNT(near))] + test_random_below(random, 50);
    if (test_random_below(random, 2) == 0)
        bytes -= bytes % BLOCK;
    size_t memory = test_random_below(random, MEMORY_KINDS);
    uint8_t *in = rig->in[memory] + 64;
    uint8_t *const places[] = {in, rig->out[memory], rig->out[memory] + 7,
                               in - 40 + test_random_below(random, 80)};
    uint8_t *out = places[test_random_below(random, COUNT(places))];
    test_random_fill(random, in, bytes);
    CHECK_EQUAL(unit(twin, test_random_below(random, 4) == 0, in, out, bytes), bytes >= BLOCK);
}

static void replace_by_copy(struct twin *twin)
{
    struct twin copy = twin_new();
    for (enum side side = 0; side < SIDES; side++)
        CHECK(EVP_CIPHER_CTX_copy(copy.context[side], twin->context[side]));
    twin_free(twin);
    *twin = copy;
}

static void finish(struct twin *twin)
{
    struct outcome outcome[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        uint8_t none[BLOCK];
        int length = -1, result = EVP_CipherFinal_ex(twin->context[side], none, &length);
        outcome[side] = outcome_of(result, length);
    }
    check_same_outcome(outcome);
}

static void run_sequence(const struct rig *rig, const char *name, uint64_t seed)
{
    struct test_random random = {seed};
    struct test_keying keying = test_keying(name, &random);
    struct twin twin = twin_new();
    bool key_first = seed % 2 == 0;
    twin_init(&twin, &rig->claes, name, key_first ? keying.key : NULL, key_first ? NULL : keying.iv,
              1, NULL);
    twin_init(&twin, &rig->claes, NULL, key_first ? NULL : keying.key, key_first ? keying.iv : NULL,
              -1, NULL);
    for (unsigned step = 0; step < STEPS; step++) {
        size_t choice = test_random_below(&random, 16);
        size_t key_bytes = 32 + 32 * test_random_below(&random, 2);
        const OSSL_PARAM params[] = {OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_KEYLEN, &key_bytes),
                                     OSSL_PARAM_END};
        test_note("%s, seed %u, step %u", name, (unsigned)seed, step);
        keying = test_keying(name, &random);
        if (choice < 4)
            twin_init(&twin, &rig->claes, NULL, NULL, keying.iv, -1, NULL);
        else if (choice < 8)
            twin_init(&twin, &rig->claes, NULL, keying.key, choice < 6 ? keying.iv : NULL,
                      choice % 2 == 0, NULL);
        else if (choice == 8)
            twin_init(&twin, &rig->claes, NULL, NULL, NULL, -1, NULL);
        else if (choice == 9)
            replace_by_copy(&twin);
        else if (choice == 10)
            finish(&twin);
        else if (choice == 11 && key_bytes == keying.cipher->key_bytes)
            CHECK(twin_set(&twin, params));
        random_unit(rig, &twin, &random);
        twin_check_state(&twin);
    }
    twin_free(&twin);
}

static void check_limits(const struct rig *rig)
{
    struct test_random random = {5};
    struct test_keying keying = test_keying(names[1], &random);
    uint8_t *data = test_alloc(LIMIT + BLOCK), *other = test_alloc(LIMIT + BLOCK);
    test_random_fill(&random, data, LIMIT + BLOCK);
    for (int encrypt = 0; encrypt <= 1; encrypt++) {
        struct twin twin = twin_new();
        struct test_counters before = test_counters(&rig->claes);
        test_note("the largest data unit, encrypt %d", encrypt);
        twin_init(&twin, &rig->claes, names[1], keying.key, keying.iv, encrypt, NULL);
        CHECK(!unit(&twin, false, data, other, LIMIT + 1));
        CHECK(!unit(&twin, true, data, other, LIMIT + BLOCK));
        CHECK(unit(&twin, false, data, other, LIMIT));
        rig_check_counted(rig, before, other, LIMIT);
        CHECK(unit(&twin, false, data, data, LIMIT - 1));
        twin_free(&twin);
    }
    free(data);
    free(other);
}

int main(int argc, char **argv)
{
    struct rig rig = rig_open(argc, argv, CHUNKS);
    for (size_t i = 0; i < COUNT(names); i++)
        run_sequence(&rig, names[i], i + 1);
    if (rig.arrangement->batch >= 64 * KIB) /* Small chunks would make this slow. */
        check_limits(&rig);
    rig_close(&rig);
    return 0;
}
