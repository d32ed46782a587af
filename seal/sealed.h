/* Random access to a sealed file: spans of it, to an output or to buffers on the device. */
#ifndef CLAES_SEAL_SEALED_H
#define CLAES_SEAL_SEALED_H

#include "seal/message.h"

struct claes_sealed {
    struct claes_message message;
};

/* Where spans go: to `out`, or else to `buffers`. */
struct claes_span_end {
    const struct claes_seal_output *out;
    const struct claes_device_buffer *buffers; /* If given, spans must fit their `bytes`. */
    size_t buffer_count;
    struct claes_seal_progress progress; /* For `buffers`. */
};

/* For the Python package. */
__attribute__((visibility("default"))) enum claes_seal_status
claes_sealed_to_shared_watched(struct claes_sealed *file, const struct claes_seal_span spans[],
                               size_t span_count, const struct claes_shared_memory buffers[],
                               size_t buffer_count, const struct claes_seal_progress *progress,
                               struct claes_seal_error *error);

/* Finds all that is CLAES_SEAL_INVALID, so that after any later failure the spans can be wiped. */
CLAES_CHECKED enum claes_seal_status claes_spans_check(const struct claes_seal_span spans[],
                                                       size_t count, struct claes_span_end end,
                                                       struct claes_seal_error *error);

/* For spans that have passed. It wipes nothing. */
CLAES_CHECKED enum claes_seal_status claes_spans_unseal(struct claes_sealed *file,
                                                        const struct claes_seal_span spans[],
                                                        size_t count, struct claes_span_end end,
                                                        struct claes_seal_error *error);

#endif
