/* claes_xor and claes_copy over lengths and placements. */
#include "test/host/host_test.h"

static uint8_t input[MAX_BYTES];
static uint8_t pad[MAX_BYTES];
static uint8_t sum[MAX_BYTES];

static void check(struct placement placement, size_t bytes)
{
    for (int uncached = 0; uncached <= 1; uncached++) {
        struct trial trial = begin_trial(placement, input, bytes);
        claes_xor(trial.out, trial.in, guarded_copy(pad, bytes), bytes, uncached);
        end_trial(&trial, sum, uncached ? "uncached claes_xor" : "claes_xor");
        if (placement.kind == TOGETHER)
            continue;
        trial = begin_trial(placement, input, bytes);
        claes_copy(trial.out, trial.in, bytes, uncached);
        end_trial(&trial, input, uncached ? "uncached claes_copy" : "claes_copy");
    }
}

void test_xor_and_copy(void)
{
    fill_random(input, MAX_BYTES);
    fill_random(pad, MAX_BYTES);
    for (size_t i = 0; i < MAX_BYTES; i++)
        sum[i] = input[i] ^ pad[i];

    for (size_t i = 0; i < usual_placement_count; i++) {
        for (size_t bytes = 0; bytes <= 600; bytes++)
            check(usual_placements[i], bytes);
        check(usual_placements[i], MAX_BYTES - i);
    }
    for (size_t offset = 0; offset <= 300; offset++) {
        check((struct placement){APART, offset, 0}, 1000);
        check((struct placement){APART, 0, offset}, 1000);
        check((struct placement){TOGETHER, offset, offset}, 1000);
        check((struct placement){TOGETHER, offset, 0}, 1000);
        check((struct placement){TOGETHER, 300, offset}, 1000);
    }
}
