#include "engine_core/modes/host_test.h"

#include "engine_core/modes/cipher.h"

#include <string.h>

enum { SCALAR_BLOCKS = 9 }; /* A bitsliced group, and a block that goes alone. */

enum claes_status claes_test_routine(const struct claes_algorithm *algorithm,
                                     const struct claes_routine *routine, struct claes_error *err)
{
    uint8_t data[CLAES_HOST_TEST_BYTES];
    size_t blocks = routine->nominal_rate > 1e9 ? CLAES_HOST_TEST_BLOCKS : SCALAR_BLOCKS;
    for (size_t i = 0;
         algorithm->modes[i] != NULL && algorithm->modes[i]->gives_known_answer != NULL; i++) {
        const struct claes_mode *mode = algorithm->modes[i];
        struct claes_sample_keys keys;
        struct claes_request sample = claes_sample_request(algorithm, routine, mode, &keys);
        sample.in = sample.out = data;
        sample.bytes = blocks * algorithm->block_bytes;
        bool one_function = routine->run[mode->op] == routine->run_uncached[mode->op];
        if (mode->join != NULL)
            one_function = memcmp(routine->gcm->run, routine->gcm->run_uncached,
                                  sizeof routine->gcm->run) == 0;
        if (!mode->gives_known_answer(&sample, false) ||
            !(one_function || mode->gives_known_answer(&sample, true)))
            return claes_fail(err, CLAES_E_SELF_TEST,
                              "the host routine %s failed its self-test of %s", routine->name,
                              mode->name);
    }
    return CLAES_OK;
}
