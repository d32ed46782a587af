#include "python/native/slab.h"

#include <fcntl.h>
#include <stdlib.h>

static uint64_t address_of(const struct claes_slab *slab, size_t piece)
{
    return slab->address + piece * slab->piece_bytes;
}

static size_t size_of(const struct claes_slab *slab, size_t piece)
{
    size_t left = slab->bytes - piece * slab->piece_bytes;
    return left < slab->piece_bytes ? left : slab->piece_bytes;
}

static cuda_result add_piece(struct claes_slab *slab)
{
    size_t piece = slab->pieces, bytes = size_of(slab, piece);
    cuda_result result = claes_cuda.create(&slab->handles[piece], bytes, &slab->gpu->kind, 0);
    if (result != CUDA_OK)
        return result;
    result = claes_cuda.map(address_of(slab, piece), bytes, 0, slab->handles[piece], 0);
    if (result == CUDA_OK)
        slab->pieces++;
    else
        claes_cuda.release(slab->handles[piece]);
    return result;
}

static void give_back(const struct claes_slab *slab)
{
    for (size_t piece = 0; piece < slab->pieces; piece++) {
        claes_cuda.unmap(address_of(slab, piece), size_of(slab, piece));
        claes_cuda.release(slab->handles[piece]);
    }
    claes_cuda.unreserve(slab->address, slab->bytes);
}

static cuda_result allocate(struct claes_slab *slab, size_t pieces)
{
    cuda_result result = claes_cuda.reserve(&slab->address, slab->bytes, 0, 0, 0);
    if (result != CUDA_OK)
        return result;
    while (result == CUDA_OK && slab->pieces < pieces)
        result = add_piece(slab);
    struct cuda_access access = {.location = slab->gpu->kind.location,
                                 .flags = CUDA_ACCESS_READ_WRITE};
    if (result == CUDA_OK)
        result = claes_cuda.set_access(slab->address, slab->bytes, &access, 1);
    if (result != CUDA_OK)
        give_back(slab);
    return result;
}

cuda_result claes_slab_new(const struct claes_gpu *gpu, size_t bytes, size_t piece_bytes,
                           struct claes_slab **slab)
{
    bytes = (bytes + gpu->granule - 1) / gpu->granule * gpu->granule;
    size_t pieces = (bytes + piece_bytes - 1) / piece_bytes;
    struct claes_slab *made = calloc(1, sizeof *made + pieces * sizeof *made->handles);
    if (!made)
        return CUDA_OUT_OF_MEMORY;
    made->gpu = gpu;
    made->users = 1;
    made->bytes = bytes;
    made->piece_bytes = piece_bytes;
    cuda_result result = claes_gpu_enter(gpu);
    if (result == CUDA_OK) {
        result = allocate(made, pieces);
        claes_gpu_leave();
    }
    if (result == CUDA_OK)
        *slab = made;
    else
        free(made);
    return result;
}

void claes_slab_drop(struct claes_slab *slab)
{
    if (--slab->users > 0)
        return;
    if (claes_gpu_enter(slab->gpu) == CUDA_OK) {
        /* Unmapping does not wait for kernels. If the wait fails, some may still be to come. */
        if (claes_cuda.synchronize() == CUDA_OK)
            give_back(slab);
        claes_gpu_leave();
    }
    free(slab);
}

void claes_slab_wipe(const struct claes_slab *slab)
{
    if (claes_gpu_enter(slab->gpu) != CUDA_OK)
        return;
    for (size_t piece = 0; piece < slab->pieces; piece++)
        claes_cuda.fill(address_of(slab, piece), 0, size_of(slab, piece));
    claes_cuda.synchronize();
    claes_gpu_leave();
}

cuda_result claes_slab_share(const struct claes_slab *slab, size_t piece,
                             struct claes_shared_memory *shared)
{
    if (slab->gpu->kind.handle_types != CUDA_HANDLE_DESCRIPTOR)
        return CUDA_NOT_SUPPORTED;
    cuda_result result = claes_gpu_enter(slab->gpu);
    if (result != CUDA_OK)
        return result;
    int fd = -1;
    result = claes_cuda.export_handle(&fd, slab->handles[piece], CUDA_HANDLE_DESCRIPTOR, 0);
    claes_gpu_leave();
    if (result == CUDA_OK) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        *shared = (struct claes_shared_memory){.fd = fd, .bytes = size_of(slab, piece)};
    }
    return result;
}
