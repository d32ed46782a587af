/* Spans in the host's memory or CUDA's, into a sealing, as claes_sealing_put takes them. A span's
 * buffer is an index into `buffers`, of which there are as many as spans. */
#ifndef CLAES_PYTHON_PUT_H
#define CLAES_PYTHON_PUT_H

#include "python/native/link.h"

struct claes_put {
    const struct claes_span *spans;
    size_t count;
    const void *buffers; /* Pointers for the host, and addresses of 64 bits for a GPU. */
    bool last;
    unsigned most_threads;
};

CLAES_EXPORT enum claes_seal_status claes_put_host(struct claes_sealing *sealing,
                                                   const struct claes_put *put,
                                                   const struct claes_seal_progress *progress,
                                                   struct claes_seal_error *error);

/* `sealer` is the GPU's. No work that writes the buffers may be pending. They may also lie on the
 * host or on another GPU, which is slow. */
CLAES_EXPORT enum claes_seal_status
claes_put_gpu(struct claes_sealing *sealing, const struct claes_put *put,
              const struct claes_seal_progress *progress, struct claes_gpu *gpu,
              struct claes_sealer *sealer, struct claes_gpu_outcome *outcome,
              struct claes_seal_error *error);

#endif
