/* A naive model of strided spans, for the seeded test and for the fuzzer. */
#ifndef CLAES_TEST_SEAL_SPAN_MODEL_H
#define CLAES_TEST_SEAL_SPAN_MODEL_H

#include "test/seal/rig.h"

/* The most bytes of a recipe that are used. */
enum { RECIPE_BYTES = 160 };

enum span_outcome {
    SPANS_INVALID,
    SPANS_PAST_END,
    SPANS_READ,
    SPANS_READ_PAST_DAMAGE,
    SPANS_DAMAGED
};

/* Any bytes are a recipe for some spans and for damage to one chunk. It fails unless claes checks,
 * cuts and scatters them as the model does. The sample is sealed under rig_key_128. */
enum span_outcome check_spans(struct claes_sealer *sealer, struct sample *sample,
                              const uint8_t *recipe, size_t bytes);

#endif
