/* A file that is sealed piece by piece. The Python package's native code uses this too. */
#ifndef CLAES_SEAL_SEALING_H
#define CLAES_SEAL_SEALING_H

#include "seal/spans.h"

/* Where spans come from. */
struct claes_supply {
    struct claes_sealer *sealer; /* Or NULL, for the one that the sealing was started with. */
    /* The host's way to the buffers, on any thread. It returns 0 or an errno value. When the device
     * seals, it is asked only for 8 bytes at either end of each batch. */
    int (*read)(void *object, size_t buffer, uint64_t place, void *to, size_t bytes);
    void *object;
    const struct claes_seal_progress *progress; /* Optional, in place of the output's. */
    struct claes_lender lender;                 /* Optional. */
    struct claes_device_end *device; /* Optional. It is not used where the settings rule it out. */
    unsigned most_threads;           /* Or 0. For sealings that run side by side, 1. */
};

/* Its `read` copies from host memory. */
struct claes_supply claes_supply_in_memory(const void *const buffers[]);

/* Seals more text: spans of one row that have passed claes_spans_check, and that follow one another
 * from offset 0 with no gap. Unless they are the `last`, which ends the file, they add up to whole
 * chunks. It does not mix with claes_sealing_write, and claes_sealing_finish must follow. */
CLAES_CHECKED enum claes_seal_status claes_sealing_put(struct claes_sealing *sealing,
                                                       struct claes_spans spans, bool last,
                                                       const struct claes_supply *supply,
                                                       struct claes_seal_error *error);

/* Seals `bytes` of buffer 0 from `place` as the last text, and finishes. */
CLAES_CHECKED enum claes_seal_status claes_sealing_put_all(struct claes_sealing *sealing,
                                                           uint64_t place, uint64_t bytes,
                                                           const struct claes_supply *supply,
                                                           struct claes_seal_error *error);

#endif
