/* Seeded random call sequences, with the default provider as the oracle.
 *
 * It is no oracle, and so the sequences stay away, where it returns garbage: ECB after a change of
 * direction without a key, anything but a new start after bad padding, and a `num` that points into
 * a keystream block which was never made. CLAES_TEST_SEED picks other sequences. */
#include "test/conformance/rig.h"
#include "test/conformance/twin.h"

#include "provider/reasons.h"

#include <openssl/core_names.h>
#include <openssl/params.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 16, CHUNKS = 4, MARGIN = 64, SEQUENCES = 60, STEPS = 40 };

struct party {
    struct twin twin;
    const struct test_cipher *cipher;
    bool encrypt;
    size_t held; /* ECB bytes that went in and have not come out. */
};

struct run {
    const struct rig *rig;
    uint64_t seed;
    struct test_random random;
    struct party parties[2]; /* Copies go from one to the other, and both carry on. */
    uint8_t *plain;
    uint8_t *want;
    char history[900];
};

static size_t below(struct run *run, size_t bound)
{
    return test_random_below(&run->random, bound);
}

/* Keeps the latest calls for the message of a failure. */
static void record(struct run *run, const struct party *party, const char *call, size_t detail)
{
    size_t used = strlen(run->history);
    if (used > sizeof run->history - 64) {
        memmove(run->history, run->history + used / 2, used - used / 2);
        used -= used / 2;
    }
    snprintf(run->history + used, sizeof run->history - used, " %c.%s(%zu)",
             party == run->parties ? 'a' : 'b', call, detail);
    test_note("seed %llu:%s", (unsigned long long)run->seed, run->history);
}

static bool is_ecb(const struct party *party)
{
    return party->cipher->iv_bytes == 0;
}

static size_t pick_size(struct run *run)
{
    const struct arrangement *arrangement = run->rig->arrangement;
    size_t edge = arrangement->threshold;
    switch (below(run, 8)) {
    case 0:
        return below(run, CHUNKS * arrangement->batch);
    case 1:
        edge = (1 + below(run, CHUNKS)) * arrangement->batch;
        break;
    case 2:
        break;
    case 3:
        return BLOCK * below(run, 70);
    case 4:
        return below(run, 1100);
    default:
        return below(run, 3 * BLOCK + 2);
    }
    edge += below(run, 2) == 0 ? below(run, 2 * BLOCK + 1) : BLOCK * below(run, 3);
    return edge < BLOCK ? edge : edge - BLOCK;
}

static void start(struct run *run, struct party *party, bool new_cipher)
{
    const struct test_cipher *cipher =
        new_cipher ? &test_ciphers[below(run, TEST_AES_CIPHERS)] : party->cipher;
    struct test_keying keying = test_keying(cipher->name, &run->random);
    int direction = new_cipher ? (int)below(run, 2) : (int)below(run, 3) - 1;
    bool encrypt = direction < 0 ? party->encrypt : direction == 1;
    bool needs_key = new_cipher || (cipher->iv_bytes == 0 && encrypt != party->encrypt);
    const uint8_t *key = needs_key || below(run, 2) == 0 ? keying.key : NULL;
    const uint8_t *iv = below(run, 3) != 0 ? keying.iv : NULL;
    unsigned padding = (unsigned)below(run, 2);
    OSSL_PARAM params[] = {OSSL_PARAM_uint(OSSL_CIPHER_PARAM_PADDING, &padding), OSSL_PARAM_END};
    if (below(run, 2) == 0)
        counter_before_carry(keying.iv, 32U << below(run, 3), 1 + pick_size(run) / BLOCK);

    record(run, party, new_cipher ? cipher->name : "init", encrypt);
    record(run, party, "key+iv", 10 * (size_t)(key != NULL) + (iv != NULL));
    const char *name = new_cipher ? cipher->name : NULL;
    if (below(run, 4) == 0) {
        twin_init(&party->twin, &run->rig->claes, name, NULL, iv, direction, NULL);
        twin_init(&party->twin, &run->rig->claes, NULL, key, NULL, -1, params);
    } else {
        twin_init(&party->twin, &run->rig->claes, name, key, iv, direction, NULL);
    }
    *party = (struct party){.twin = party->twin, .cipher = cipher, .encrypt = encrypt};
}

static struct outcome transform(EVP_CIPHER_CTX *context, bool raw, uint8_t *out, const uint8_t *in,
                                size_t bytes)
{
    int length = 0;
    if (raw)
        return outcome_of(EVP_Cipher(context, out, in, (unsigned)bytes), (int)bytes);
    int result = EVP_CipherUpdate(context, out, &length, in, (int)bytes);
    return outcome_of(result, length);
}

/* The default provider always works out of place, so that it stays an oracle for claes in place. */
static void update(struct run *run, struct party *party, bool raw, size_t bytes)
{
    enum memory memory = (enum memory)below(run, MEMORY_KINDS);
    bool in_place = below(run, 3) == 0;
    uint8_t *out = run->rig->out[memory] + below(run, 2) * below(run, 64);
    uint8_t *in = in_place ? out : run->rig->in[memory] + below(run, 2) * below(run, 64);
    struct outcome outcome[SIDES];
    uint8_t above[MARGIN];

    record(run, party, raw ? "cipher" : in_place ? "in-place" : "update", bytes);
    test_random_fill(&run->random, run->plain, bytes);
    memcpy(in, run->plain, bytes);
    outcome[SIDE_DEFAULT] =
        transform(party->twin.context[SIDE_DEFAULT], raw, run->want, run->plain, bytes);
    size_t length = (size_t)outcome[SIDE_DEFAULT].length;
    memcpy(above, out + length, MARGIN);
    outcome[SIDE_CLAES] = transform(party->twin.context[SIDE_CLAES], raw, out, in, bytes);

    check_same_outcome(outcome);
    CHECK_BYTES(out, run->want, length);
    CHECK_BYTES(out + length, above, MARGIN);
    party->held += bytes - length;
}

/* Enough small updates to pass the threshold, after which CTR reads ahead. */
static void trickle(struct run *run, struct party *party)
{
    const struct arrangement *arrangement = run->rig->arrangement;
    size_t most = arrangement->threshold == 0 ? KIB : arrangement->threshold;
    size_t total = most + below(run, 2 * arrangement->batch);
    for (size_t sent = 0, bytes; sent < total; sent += bytes) {
        bytes = below(run, most);
        update(run, party, false, bytes);
    }
}

static void finish(struct run *run, struct party *party)
{
    struct outcome outcome[SIDES];
    uint8_t out[SIDES][2 * BLOCK] = {{0}};
    record(run, party, "final", party->held);
    for (enum side side = 0; side < SIDES; side++) {
        int length = 0;
        int result = EVP_CipherFinal_ex(party->twin.context[side], out[side], &length);
        outcome[side] = outcome_of(result, length);
    }
    check_same_outcome(outcome);
    CHECK_BYTES(out[SIDE_CLAES], out[SIDE_DEFAULT], sizeof out[0]);
    if (outcome[SIDE_DEFAULT].result)
        party->held = 0;
    else if (outcome[SIDE_DEFAULT].reason == PROV_R_BAD_DECRYPT)
        start(run, party, false);
}

static void set_padding(struct run *run, struct party *party)
{
    size_t padding = below(run, 2);
    record(run, party, "padding", padding);
    for (enum side side = 0; side < SIDES; side++)
        CHECK(EVP_CIPHER_CTX_set_padding(party->twin.context[side], (int)padding));
}

static void set_num(struct run *run, struct party *party)
{
    unsigned num = 0;
    uint8_t ignored[BLOCK] = {1};
    OSSL_PARAM params[] = {
        OSSL_PARAM_uint(OSSL_CIPHER_PARAM_NUM, &num),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_UPDATED_IV, ignored, sizeof ignored),
        OSSL_PARAM_END};
    CHECK(EVP_CIPHER_CTX_get_params(party->twin.context[SIDE_DEFAULT],
                                    (OSSL_PARAM[]){params[0], OSSL_PARAM_END}));
    if (num != 0)
        num = (unsigned)below(run, BLOCK);
    record(run, party, "num", num);
    /* Recent releases of the default provider refuse any other `num` than 0 in CTR. */
    if (outcome_of(EVP_CIPHER_CTX_set_params(party->twin.context[SIDE_DEFAULT], params), 0).result)
        CHECK(EVP_CIPHER_CTX_set_params(party->twin.context[SIDE_CLAES], params));
    else
        CHECK(num != 0);
}

static void copy(struct run *run, const struct party *from)
{
    struct party *to = &run->parties[from == run->parties];
    struct twin twin = to->twin;
    record(run, from, "copy", 0);
    for (enum side side = 0; side < SIDES; side++)
        CHECK(EVP_CIPHER_CTX_copy(twin.context[side], from->twin.context[side]));
    *to = *from;
    to->twin = twin;
    twin_check_state(&twin);
}

static void step(struct run *run, struct party *party)
{
    size_t choice = below(run, 40);
    if (choice < 1)
        start(run, party, true);
    else if (choice < 5)
        start(run, party, false);
    else if (choice < 9)
        finish(run, party);
    else if (choice < 12)
        copy(run, party);
    else if (choice < 15)
        set_padding(run, party);
    else if (choice < 17)
        set_num(run, party);
    else if (choice < 20 && !is_ecb(party))
        trickle(run, party);
    else if (choice < 23)
        update(run, party, true, pick_size(run) & (is_ecb(party) ? ~(size_t)15 : SIZE_MAX));
    else if (choice < 26)
        update(run, party, false, (BLOCK - party->held % BLOCK) + BLOCK * below(run, 3));
    else
        update(run, party, false, pick_size(run));
    twin_check_state(&party->twin);
}

static void run_sequence(struct run *run, uint64_t seed)
{
    run->seed = run->random.state = seed;
    run->history[0] = '\0';
    run->parties[0].twin = twin_new();
    run->parties[1].twin = twin_new();
    start(run, &run->parties[0], true);
    copy(run, &run->parties[0]);
    for (int i = 0; i < STEPS; i++)
        step(run, &run->parties[below(run, 4) == 0]);
    twin_free(&run->parties[0].twin);
    twin_free(&run->parties[1].twin);
}

int main(int argc, char **argv)
{
    const char *chosen = getenv("CLAES_TEST_SEED");
    uint64_t first = chosen == NULL ? 0 : strtoull(chosen, NULL, 10);
    struct rig rig = rig_open(argc, argv, CHUNKS);
    struct run run = {&rig, .plain = test_alloc(rig.capacity), .want = test_alloc(rig.capacity)};
    for (uint64_t seed = first; seed < first + SEQUENCES; seed++)
        run_sequence(&run, seed);
    free(run.plain);
    free(run.want);
    rig_close(&rig);
    return 0;
}
