/* A host routine with any one of its functions wrong fails its self-test. */
#include "engine_core/modes/host_test.h"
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

static void expect_refusal(const struct claes_routine *routine)
{
    struct claes_error error;
    CHECK_EQUAL(claes_test_routine(algorithm, routine, &error), CLAES_E_SELF_TEST);
    CHECK(strstr(error.text, routine->name) != NULL);
}

static void break_each_function(void)
{
    struct claes_error error;
    struct claes_routine broken = *sound;

    CHECK_EQUAL(claes_test_routine(algorithm, sound, &error), CLAES_OK);
    broken.expand = expand_wrongly;
    expect_refusal(&broken);

    for (size_t i = 0; i < 2 * CLAES_OP_COUNT; i++) {
        broken = *sound;
        claes_blocks_fn **run = &(i % 2 == 0 ? broken.run : broken.run_uncached)[i / 2];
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
        for (enum claes_host host = 0; host < CLAES_HOST_COUNT; host++) {
            sound = algorithm->routine(host);
            CHECK(sound != NULL || host != CLAES_HOST_AUTO);
            if (sound != NULL)
                break_each_function();
        }
    }
    return 0;
}
