/* Random arrays of parameters, in any order, with repeats and with bad values, given to claes and
 * to the default provider: in an init, to set, and to get. A message then shows the state. */
#include "test/conformance/gcm_twin.h"

#include <openssl/err.h>
#include <openssl/params.h>
#include <openssl/prov_ssl.h>
#include <stdio.h>

enum { ROUNDS = 20000, MOST_PARAMS = 5, ROOM = 160, MESSAGE = 48 };

enum kind { NUMBER, OCTETS, POINTER };

/* `values` are those of a number to set, or else sizes. */
struct choice {
    const char *key;
    enum kind kind;
    size_t values[4];
};

struct choices {
    const struct choice *rows;
    size_t count;
};

#define WHOLE_IV SIZE_MAX

static const struct choice gcm_settable[] = {
    {"ivlen", NUMBER, {12, 16, 8, 129}},  {"tag", OCTETS, {16, 12, 4, 17}},
    {"tlsaad", OCTETS, {13, 13, 13, 12}}, {"tlsivfixed", OCTETS, {WHOLE_IV, WHOLE_IV, 4, 3}},
    {"tlsivinv", OCTETS, {8, 8, 4, 1}},   {"unknown", NUMBER, {0}},
};
static const struct choice gcm_gettable[] = {
    {"ivlen", NUMBER, {0}},           {"keylen", NUMBER, {0}},
    {"taglen", NUMBER, {0}},          {"tlsaadpad", NUMBER, {0}},
    {"iv", OCTETS, {16, 16, 12, 4}},  {"updated-iv", OCTETS, {16, 16, 12, 4}},
    {"tag", OCTETS, {16, 16, 8, 17}}, {"tlsivgen", OCTETS, {8, 8, 1, 16}},
    {"unknown", NUMBER, {0}},
};
static const struct choice basic_settable[] = {
    {"padding", NUMBER, {0, 0, 1, 2}},
    {"num", NUMBER, {0, 0, 3, 15}},
    {"use-bits", NUMBER, {0, 1}},
    {"tls-version", NUMBER, {0, 0, 0, TLS1_2_VERSION}},
    {"tls-mac-size", NUMBER, {0, 0, 16, 20}},
    {"keylen", NUMBER, {16, 32, 32, 64}},
    {"unknown", NUMBER, {0}},
};
static const struct choice basic_gettable[] = {
    {"ivlen", NUMBER, {0}},          {"keylen", NUMBER, {0}},
    {"padding", NUMBER, {0}},        {"num", NUMBER, {0}},
    {"iv", OCTETS, {16, 16, 32, 4}}, {"updated-iv", OCTETS, {16, 16, 32, 4}},
    {"tls-mac", POINTER, {0}},       {"unknown", NUMBER, {0}},
};

struct array {
    OSSL_PARAM params[MOST_PARAMS + 1];
    union {
        size_t number;
        uint8_t octets[ROOM];
    } data[MOST_PARAMS];
};

struct round {
    struct test_random *random;
    struct twin twin;
    const struct test_cipher *cipher;
    struct test_keying keying;
    char story[512]; /* What has been passed, for the message of a failure. */
};

static bool one_in(const struct round *round, size_t count)
{
    return test_random_below(round->random, count) == 0;
}

static void tell(struct round *round, const char *word, size_t value)
{
    size_t used = strlen(round->story);
    snprintf(round->story + used, sizeof round->story - used, " %s:%zd", word, (ssize_t)value);
    test_note("%s", round->story);
}

static void draw_array(struct round *round, struct array *array, struct choices choices)
{
    size_t count = test_random_below(round->random, MOST_PARAMS + 1);
    memset(array, 0, sizeof *array);
    for (size_t i = 0; i < count; i++) {
        const struct choice *choice =
            &choices.rows[test_random_below(round->random, choices.count)];
        /* Most arrays have no repeats, which later releases refuse outright. */
        if (OSSL_PARAM_locate(array->params, choice->key) != NULL && !one_in(round, 4))
            choice = &choices.rows[choices.count - 1];
        size_t value = choice->values[test_random_below(round->random, COUNT(choice->values))];
        OSSL_PARAM *param = &array->params[i];
        uint8_t *octets = array->data[i].octets;
        /* Encryption would draw the rest of the IV at random. */
        if (strcmp(choice->key, "tlsivfixed") == 0 && value == 4 && round->keying.encrypt)
            value = WHOLE_IV;
        test_random_fill(round->random, octets, ROOM);
        if (strcmp(choice->key, "tlsaad") == 0)
            octets[11] = 0, octets[12] = MESSAGE;

        if (choice->kind == NUMBER) {
            array->data[i].number = value;
            *param = OSSL_PARAM_construct_size_t(choice->key, &array->data[i].number);
        } else if (choice->kind == OCTETS) {
            *param = OSSL_PARAM_construct_octet_string(choice->key, octets, value);
        } else {
            *param = OSSL_PARAM_construct_octet_ptr(choice->key, (void **)octets, 0);
        }
        tell(round, choice->key, value);
        if (one_in(round, 16)) {
            param->data_type = OSSL_PARAM_UTF8_STRING;
            tell(round, "as text", 1);
        }
    }
}

static bool has(const struct array *array, const char *key)
{
    return OSSL_PARAM_locate_const(array->params, key) != NULL;
}

/* The provider's reason: in later releases, libcrypto's helpers put one of theirs first. */
static struct outcome provider_outcome(int result)
{
    while (ERR_GET_LIB(ERR_peek_error()) == ERR_LIB_CRYPTO)
        ERR_get_error();
    return outcome_of(result, 0);
}

/* claes may give a reason where the default provider gives none. */
static bool check_agreement(struct outcome outcome[SIDES])
{
    if (outcome[SIDE_DEFAULT].library != ERR_LIB_PROV) {
        for (enum side side = 0; side < SIDES; side++)
            outcome[side].reason = outcome[side].library = 0;
    }
    check_same_outcome(outcome);
    return outcome[SIDE_DEFAULT].result > 0;
}

static bool set_array(struct round *round, struct array *array, struct choices choices)
{
    struct outcome outcome[SIDES];
    bool in_init = one_in(round, 3);
    tell(round, "| set, in an init", in_init);
    draw_array(round, array, choices);
    /* Releases differ in which other offsets CTR takes. */
    for (size_t i = 0; round->cipher->iv_bytes != 0 && array->params[i].key != NULL; i++) {
        if (strcmp(array->params[i].key, "num") == 0)
            array->data[i].number = 0;
    }
    for (enum side side = 0; side < SIDES; side++) {
        EVP_CIPHER_CTX *context = round->twin.context[side];
        outcome[side] =
            provider_outcome(in_init ? EVP_CipherInit_ex2(context, NULL, round->keying.key,
                                                          round->keying.iv, -1, array->params)
                                     : EVP_CIPHER_CTX_set_params(context, array->params));
    }
    return check_agreement(outcome);
}

static bool get_array(struct round *round, const struct array *array)
{
    struct outcome outcome[SIDES];
    struct array answer[SIDES] = {*array, *array};
    for (enum side side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < MOST_PARAMS; i++)
            answer[side].params[i].data = &answer[side].data[i];
        outcome[side] = provider_outcome(
            EVP_CIPHER_CTX_get_params(round->twin.context[side], answer[side].params));
    }
    bool succeeded = check_agreement(outcome);
    for (size_t i = 0; array->params[i].key != NULL; i++) {
        /* One of the wrong type has no answer, and releases differ in what they leave here. */
        if (array->params[i].data_type != OSSL_PARAM_UTF8_STRING)
            CHECK_EQUAL(answer[SIDE_CLAES].params[i].return_size,
                        answer[SIDE_DEFAULT].params[i].return_size);
    }
    CHECK_BYTES(answer[SIDE_CLAES].data, answer[SIDE_DEFAULT].data, sizeof array->data);
    return succeeded;
}

/* Returns whether the update and the final call both succeeded. */
static bool run_message(struct round *round, size_t bytes, bool finish)
{
    struct outcome outcome[SIDES];
    uint8_t text[SIDES][ROOM] = {{0}};
    tell(round, "| message", bytes);
    for (enum side side = 0; side < SIDES; side++) {
        int length = 0;
        int result = EVP_CipherUpdate(round->twin.context[side], text[side], &length, text[side],
                                      (int)bytes);
        outcome[side] = outcome_of(result, length);
    }
    if (!check_agreement(outcome))
        return false;
    CHECK_BYTES(text[SIDE_CLAES], text[SIDE_DEFAULT], ROOM);
    if (!finish)
        return true;
    for (enum side side = 0; side < SIDES; side++) {
        int length = 0;
        int result = EVP_CipherFinal_ex(round->twin.context[side], text[side], &length);
        outcome[side] = outcome_of(result, length);
    }
    return check_agreement(outcome);
}

struct tally {
    unsigned set, got, messages;
};

static void play_gcm(struct round *round, struct tally *tally)
{
    struct array given = {0}, asked;
    uint8_t tag[GCM_BLOCK];
    if (one_in(round, 2)) {
        tell(round, "| generator", 1);
        CHECK(gcm_set(&round->twin, "tlsivfixed", round->keying.iv, WHOLE_IV));
    }
    bool has_tag = round->keying.encrypt && one_in(round, 3);
    if (has_tag)
        CHECK(run_message(round, MESSAGE, true));
    else
        tally->set += set_array(round, &given, (struct choices){gcm_settable, COUNT(gcm_settable)});

    tell(round, "| get", 1);
    draw_array(round, &asked, (struct choices){gcm_gettable, COUNT(gcm_gettable)});
    /* In the array's order the next IV may come first, and claes then withholds the tag. */
    bool as_given =
        OPENSSL_version_major() == 3 && OPENSSL_version_minor() >= 2 && OPENSSL_version_minor() < 6;
    if (as_given && has_tag && has(&asked, "tag") && has(&asked, "tlsivgen"))
        return;
    tally->got += get_array(round, &asked);

    /* The default provider keeps these two in one buffer. */
    if (has(&given, "tag") && has(&given, "tlsaad"))
        return;
    if (run_message(round, MESSAGE, true) && round->keying.encrypt)
        tally->messages += gcm_get(&round->twin, "tag", tag, sizeof tag);
}

static void play_basic(struct round *round, struct tally *tally)
{
    struct array given, asked;
    if (!test_is_xts(round->cipher))
        CHECK(run_message(round, round->cipher->iv_bytes != 0 ? 5 : 0, false));
    tally->set += set_array(round, &given, (struct choices){basic_settable, COUNT(basic_settable)});
    tell(round, "| get", 1);
    draw_array(round, &asked, (struct choices){basic_gettable, COUNT(basic_gettable)});
    tally->got += get_array(round, &asked);
    twin_check_state(&round->twin);
    ERR_clear_error(); /* Some releases leave an entry after a call that succeeds. */
    /* A record that decrypts to noise would get a random MAC. */
    if (round->keying.encrypt || !has(&given, "tls-version"))
        tally->messages += run_message(round, MESSAGE, true);
}

static void play(const struct test_claes *claes, const char *name)
{
    struct test_random random = {17};
    struct tally tally = {0};
    EVP_CIPHER *cipher[SIDES] = {side_fetch(claes, SIDE_CLAES, name),
                                 side_fetch(claes, SIDE_DEFAULT, name)};
    for (size_t i = 0; i < ROUNDS; i++) {
        struct round round = {&random, twin_new(), test_cipher_named(name),
                              test_keying(name, &random), ""};
        round.keying.encrypt = one_in(&round, 2);
        tell(&round, name, i);
        tell(&round, "encrypt", round.keying.encrypt);
        for (enum side side = 0; side < SIDES; side++)
            CHECK(EVP_CipherInit_ex2(round.twin.context[side], cipher[side], round.keying.key,
                                     round.keying.iv, round.keying.encrypt, NULL));
        (test_is_gcm(round.cipher) ? play_gcm : play_basic)(&round, &tally);
        twin_free(&round.twin);
    }
    printf("%s: of %d rounds, %u set, %u got and %u ended a message\n", name, ROUNDS, tally.set,
           tally.got, tally.messages);
    CHECK(tally.set > ROUNDS / 10 && tally.got > ROUNDS / 10 && tally.messages > ROUNDS / 10);
    for (enum side side = 0; side < SIDES; side++)
        EVP_CIPHER_free(cipher[side]);
}

int main(void)
{
    static const char *const names[] = {"AES-256-GCM", "AES-128-CTR", "AES-256-ECB", "AES-128-XTS"};
    struct test_claes claes = test_load("route = host");
    for (size_t i = 0; i < COUNT(names); i++)
        play(&claes, names[i]);
    test_unload(&claes);
    return 0;
}
