/* Random access to a sealed file: spans of it, to an output or to device memory. The Python
 * package's native code uses this too. */
#ifndef CLAES_SEAL_SPANS_H
#define CLAES_SEAL_SPANS_H

#include "engine_core/series.h"
#include "seal/seal.h"

/* Copies a client's spans for the core, leaving out empty ones that lie within `size`; `*list` is
 * for OPENSSL_free. It finds all that is CLAES_SEAL_INVALID, so that after any later failure the
 * spans can be wiped. With `buffers`, spans must fit their `bytes`. */
CLAES_CHECKED enum claes_seal_status
claes_spans_import(uint64_t size, const struct claes_seal_span spans[], size_t count,
                   const struct claes_device_buffer buffers[], size_t buffer_count,
                   struct claes_spans *list, struct claes_seal_error *error);

/* The same check, for spans that are the core's already. */
CLAES_CHECKED enum claes_seal_status
claes_spans_check(struct claes_spans spans, size_t buffer_count, struct claes_seal_error *error);

/* Where spans go. */
struct claes_delivery {
    struct claes_sealer *sealer; /* Or NULL, for the file's own. */
    /* The host's way there. Without `write`, only the device may work. */
    struct claes_seal_output out;
    const struct claes_seal_progress *progress; /* Optional, in place of the output's. */
    struct claes_lender lender;                 /* Optional, in place of the output's room. */
    struct claes_device_end *device; /* Optional. It is not used where the settings rule it out. */
};

/* For spans that have passed. It wipes nothing of theirs. */
CLAES_CHECKED enum claes_seal_status claes_spans_unseal(struct claes_sealed *sealed,
                                                        struct claes_spans spans,
                                                        const struct claes_delivery *delivery,
                                                        struct claes_seal_error *error);

/* The same into host memory, which it wipes after a failure. `progress` may be NULL. */
CLAES_CHECKED enum claes_seal_status
claes_spans_scatter(struct claes_sealed *sealed, struct claes_spans spans, void *const buffers[],
                    const struct claes_seal_progress *progress, struct claes_seal_error *error);

struct claes_sealer *claes_sealed_sealer(const struct claes_sealed *sealed);

/* Whether the settings rule the device out. */
bool claes_sealer_host_only(const struct claes_sealer *sealer);

#endif
