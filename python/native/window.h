/* A GPU's window: CUDA's memory that OpenCL can import, with a stream for each pane. */
#ifndef CLAES_PYTHON_WINDOW_H
#define CLAES_PYTHON_WINDOW_H

#include "python/native/cuda.h"
#include "seal/spans.h"

struct claes_gpu_window {
    struct claes_window shared;
    uint64_t address;
    uintptr_t streams[CLAES_PANES];
};

/* Sets `gpu->window`, unless that is done. It then stays until the process ends. A failure leaves
 * nothing behind, and the next call tries again. */
cuda_result claes_gpu_open_window(struct claes_gpu *gpu);

/* The size of the GPU's window, or 0 if this process has made none. */
CLAES_EXPORT uint64_t claes_gpu_window_bytes(struct claes_gpu *gpu);

#endif
