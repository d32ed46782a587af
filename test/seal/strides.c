/* Random strided spans give what the model gives. Damage is refused if a row touches its chunk, and
 * only then. */
#include "test/seal/span_model.h"

int main(int argc, char **argv)
{
    size_t batch = rig_route(argv[argc - 1]);
    struct claes_sealer *sealer = rig_sealer();
    struct sample sample = rig_sample(&rig_key_128, 2 * batch + 5 * CHUNK + 77);
    struct test_random random = {18};
    unsigned outcomes[SPANS_DAMAGED + 1] = {0};

    for (int trial = 0; trial < 1000; trial++) {
        uint8_t recipe[RECIPE_BYTES];
        test_note("trial %d", trial);
        test_random_fill(&random, recipe, sizeof recipe);
        outcomes[check_spans(sealer, &sample, recipe, sizeof recipe)]++;
    }
    for (size_t i = 0; i < COUNT(outcomes); i++) {
        test_note("outcome %zu, %u times", i, outcomes[i]);
        CHECK(outcomes[i] >= 20);
    }
    rig_free(&sample);
    rig_finish(sealer);
    return 0;
}
