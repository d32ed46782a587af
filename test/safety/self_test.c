/* A host routine with any one of its functions wrong fails its self-test. */
#include "engine_core/modes/host_test.h"
#include "engine_core/modes/mode.h"
#include "test/support/support.h"

#include <string.h>

static const struct claes_algorithm *algorithm;
static const struct claes_routine *sound;
static claes_blocks_fn *sound_run;
static enum { FIRST_BYTE, MIDDLE_BYTE, LAST_BYTE, PLACES } place;

static void run_wrongly(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                        struct claes_counter counter)
{
    sound_run(key, in, out, blocks, counter);
    out[(blocks * algorithm->block_bytes - 1) * place / LAST_BYTE] ^= 1;
}

static void expand_wrongly(struct claes_key *key, const uint8_t *raw, size_t raw_bytes,
                           bool decrypt)
{
    sound->expand(key, raw, raw_bytes, decrypt);
    key->words[20] ^= 1;
}

static claes_gcm_fn *sound_gcm_run;
static bool in_the_hash;

static void run_gcm_wrongly(const struct claes_key *key, const struct claes_hash_key *hash_key,
                            struct claes_gcm_state *state, const uint8_t *in, uint8_t *out,
                            size_t bytes)
{
    sound_gcm_run(key, hash_key, state, in, out, bytes);
    if (in_the_hash)
        state->hash[15 * place / LAST_BYTE] ^= 1;
    else
        out[(bytes - 1) * place / LAST_BYTE] ^= 1;
}

static void finish_wrongly(const struct claes_key *key, const struct claes_hash_key *hash_key,
                           const struct claes_gcm_state *state, uint64_t aad_bytes,
                           uint64_t text_bytes, uint8_t *tag)
{
    sound->gcm->finish(key, hash_key, state, aad_bytes, text_bytes, tag);
    tag[7] ^= 1;
}

static void expand_hash_key_wrongly(struct claes_hash_key *hash_key, const struct claes_key *key)
{
    struct claes_key other = *key;
    other.words[20] ^= 1;
    sound->gcm->expand(hash_key, &other);
}

static void multiply_wrongly(uint8_t *a, const uint8_t *b)
{
    sound->gcm->multiply(a, b);
    a[7] ^= 1;
}

static void hash_wrongly(const struct claes_hash_key *hash_key, uint8_t *hash, const uint8_t *data,
                         size_t bytes)
{
    sound->gcm->hash(hash_key, hash, data, bytes);
    hash[7] ^= 1;
}

static void expect_refusal(const struct claes_routine *routine)
{
    struct claes_error error;
    CHECK_EQUAL(claes_test_routine(algorithm, routine, &error), CLAES_E_SELF_TEST);
    CHECK(strstr(error.text, routine->name) != NULL);
}

static void break_each_gcm_function(void)
{
    struct claes_gcm_routine gcm = *sound->gcm;
    struct claes_routine broken = *sound;

    test_note("%s, algorithm %d", sound->name, algorithm->id);
    broken.gcm = &gcm;
    gcm.expand = expand_hash_key_wrongly;
    expect_refusal(&broken);
    gcm = *sound->gcm;
    gcm.multiply = multiply_wrongly;
    expect_refusal(&broken);
    gcm = *sound->gcm;
    gcm.hash = hash_wrongly;
    expect_refusal(&broken);
    gcm = *sound->gcm;
    gcm.finish = finish_wrongly;
    expect_refusal(&broken);

    for (size_t i = 0; i < 8; i++) {
        gcm = *sound->gcm;
        claes_gcm_fn **run = &(i % 2 == 0 ? gcm.run : gcm.run_uncached)[i / 2 % 2];
        sound_gcm_run = *run;
        *run = run_gcm_wrongly;
        in_the_hash = i >= 4;
        for (place = FIRST_BYTE; place < PLACES; place++) {
            test_note("%s, algorithm %d, fault %zu, place %d", sound->name, algorithm->id, i,
                      place);
            expect_refusal(&broken);
        }
    }
}

static void break_each_function(void)
{
    struct claes_error error;
    struct claes_routine broken = *sound;

    CHECK_EQUAL(claes_test_routine(algorithm, sound, &error), CLAES_OK);
    broken.expand = expand_wrongly;
    expect_refusal(&broken);
    if (algorithm->modes[0]->join != NULL) {
        break_each_gcm_function();
        return;
    }

    if (algorithm->modes[0] == &claes_xts_encrypt) { /* It seeks by multiplying. */
        struct claes_gcm_routine field = *sound->gcm;
        field.multiply = multiply_wrongly;
        broken = *sound;
        broken.gcm = &field;
        expect_refusal(&broken);
    }
    for (size_t i = 0; algorithm->modes[i / 2] != NULL; i++) {
        broken = *sound;
        claes_blocks_fn **run =
            &(i % 2 == 0 ? broken.run : broken.run_uncached)[algorithm->modes[i / 2]->op];
        sound_run = *run;
        *run = run_wrongly;
        for (place = FIRST_BYTE; place < PLACES; place++) {
            test_note("%s, algorithm %d, function %zu, place %d", sound->name, algorithm->id, i,
                      place);
            expect_refusal(&broken);
        }
    }
}

int main(void)
{
    for (algorithm = claes_algorithms; algorithm < claes_algorithms + CLAES_ALGORITHMS;
         algorithm++) {
        if (algorithm->modes[0]->gives_known_answer == NULL)
            continue;
        for (enum claes_host host = 0; host < CLAES_HOST_COUNT; host++) {
            sound = algorithm->routine(host);
            CHECK(sound != NULL || host != CLAES_HOST_AUTO);
            if (sound != NULL)
                break_each_function();
        }
    }
    return 0;
}
