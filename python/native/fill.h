/* Spans of a sealed file into the host's memory or CUDA's. A span's buffer is an index into
 * `buffers`, of which there are as many as spans. */
#ifndef CLAES_PYTHON_FILL_H
#define CLAES_PYTHON_FILL_H

#include "python/native/link.h"

/* The others take only spans that have passed this. */
CLAES_EXPORT enum claes_seal_status claes_fill_check(const struct claes_span spans[], size_t count,
                                                     struct claes_seal_error *error);

CLAES_EXPORT enum claes_seal_status claes_fill_host(struct claes_sealed *file,
                                                    const struct claes_span spans[], size_t count,
                                                    void *const buffers[],
                                                    const struct claes_seal_progress *progress,
                                                    struct claes_seal_error *error);

/* `sealer` is the GPU's. No work that uses the buffers may be pending, and none is afterwards. It
 * does not wipe them. `fetched` says that other threads fetch the file's bytes. */
CLAES_EXPORT enum claes_seal_status
claes_fill_gpu(struct claes_sealed *file, const struct claes_span spans[], size_t count,
               const uint64_t buffers[], const struct claes_seal_progress *progress, bool fetched,
               struct claes_gpu *gpu, struct claes_sealer *sealer,
               struct claes_gpu_outcome *outcome, struct claes_seal_error *error);

CLAES_EXPORT cuda_result claes_wipe_gpu(const struct claes_gpu *gpu,
                                        const struct claes_span spans[], size_t count,
                                        const uint64_t buffers[]);

#endif
