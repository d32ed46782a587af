/* Strided spans are checked, cut and scattered as the model does it. */
#include "test/fuzz/fuzz.h"
#include "test/seal/span_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static struct claes_sealer *sealer;
    static struct sample sample;

    if (sealer == NULL) {
        size_t batch = rig_route("host");
        sealer = rig_sealer();
        sample = rig_sample(&rig_key_128, batch + 2 * CHUNK + 77);
    }
    (void)check_spans(sealer, &sample, data, bytes);
    return 0;
}
