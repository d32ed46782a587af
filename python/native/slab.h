/* A slab is a range of CUDA's memory that holds one or more tensors. Its pieces lie end to end, and
 * each is an allocation small enough for OpenCL to import. */
#ifndef CLAES_PYTHON_SLAB_H
#define CLAES_PYTHON_SLAB_H

#include "python/native/cuda.h"
#include "python/native/interrupt.h"
#include "seal/seal.h"

#include <stdatomic.h>

struct claes_slab {
    const struct claes_gpu *gpu;
    atomic_size_t users;
    uint64_t address;
    size_t bytes, piece_bytes; /* The last piece may be shorter. */
    size_t pieces;             /* Those that are mapped. */
    uint64_t handles[];
};

/* The caller is its one user. `piece_bytes` is a multiple of the GPU's granule. */
CLAES_EXPORT cuda_result claes_slab_new(const struct claes_gpu *gpu, size_t bytes,
                                        size_t piece_bytes, struct claes_slab **slab);

/* The last user frees the slab, once the GPU's kernels have ended. */
CLAES_EXPORT void claes_slab_drop(struct claes_slab *slab);

CLAES_EXPORT void claes_slab_wipe(const struct claes_slab *slab);

/* Exports one piece. The caller closes the descriptor. */
CLAES_EXPORT cuda_result claes_slab_share(const struct claes_slab *slab, size_t piece,
                                          struct claes_shared_memory *shared);

/* A DLManagedTensor of those bytes, which uses the slab until it is deleted; or NULL. */
struct claes_dlpack;
CLAES_EXPORT struct claes_dlpack *claes_dlpack_new(struct claes_slab *slab, uint64_t place,
                                                   int64_t bytes);
CLAES_EXPORT void claes_dlpack_delete(struct claes_dlpack *tensor);

/* Decrypts spans on the host and uploads them, on up to `threads` threads. A span's buffer is an
 * index into `slabs`. If CUDA fails, that is the cause, and `cuda` says how. */
CLAES_EXPORT enum claes_seal_status
claes_slabs_upload(struct claes_sealed *file, const struct claes_seal_span spans[],
                   size_t span_count, struct claes_slab *const slabs[], size_t threads,
                   const struct claes_interrupt *interrupt, cuda_result *cuda,
                   struct claes_seal_error *error);

#endif
