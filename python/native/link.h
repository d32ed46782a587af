/* One call's ways to and from buffers in CUDA's memory: by the window, and by the host. None is
 * ordered with the caller's streams. */
#ifndef CLAES_PYTHON_LINK_H
#define CLAES_PYTHON_LINK_H

#include "python/native/cuda.h"
#include "seal/spans.h"

enum claes_direction { CLAES_TO_BUFFERS, CLAES_FROM_BUFFERS };

struct claes_gpu_outcome {
    cuda_result copies; /* If they have failed, that is why the call has. */
    char refusal[512];  /* Why the GPU has not ciphered all that it was to, or empty. */
};

struct claes_link {
    struct claes_gpu *gpu;
    const uint64_t *buffers; /* Their addresses. */
    enum claes_direction direction;

    struct claes_device_end end;
    _Atomic cuda_result failure; /* The first. The callback that met it has returned EIO. */
    void *room;
    size_t room_bytes;
};

/* Gets the GPU's window, unless its sealer rules the device out. Without one it fails only if the
 * host may not stand in. claes_link_close must follow, after a failure too. */
enum claes_seal_status claes_link_open(struct claes_link *link, const struct claes_sealer *sealer,
                                       struct claes_gpu_outcome *outcome,
                                       struct claes_seal_error *error);

/* NULL without a window. */
struct claes_device_end *claes_link_end(struct claes_link *link);

/* Copies between the host's parts and a buffer, and waits for that. `object` is the link. */
int claes_link_move(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                    size_t count);

/* Lends pinned memory, which it allocates when it is first asked. */
struct claes_lender claes_link_lender(struct claes_link *link);

void claes_link_close(struct claes_link *link, struct claes_gpu_outcome *outcome);

#endif
