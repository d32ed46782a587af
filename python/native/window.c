#include "python/native/window.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static cuda_result check_support(const struct claes_gpu *gpu)
{
    int maps = 0, exports = 0;
    if (!claes_cuda.has_virtual_memory)
        return CUDA_NOT_SUPPORTED;
    cuda_result result =
        claes_cuda.device_attribute(&maps, CUDA_ATTRIBUTE_VIRTUAL_MEMORY, gpu->device);
    if (result == CUDA_OK && maps)
        result =
            claes_cuda.device_attribute(&exports, CUDA_ATTRIBUTE_EXPORTS_DESCRIPTORS, gpu->device);
    return result == CUDA_OK && !exports ? CUDA_NOT_SUPPORTED : result;
}

static cuda_result map_and_export(struct claes_gpu_window *window, uint64_t handle,
                                  struct cuda_location location)
{
    struct claes_device_buffer *memory = &window->shared.memory;
    size_t bytes = (size_t)memory->bytes;
    cuda_result result = claes_cuda.map(window->address, bytes, 0, handle, 0);
    if (result != CUDA_OK)
        return result;
    struct cuda_access access = {.location = location, .flags = CUDA_ACCESS_READ_WRITE};
    result = claes_cuda.set_access(window->address, bytes, &access, 1);
    if (result == CUDA_OK)
        result = claes_cuda.export_handle(&memory->fd, handle, CUDA_HANDLE_DESCRIPTOR, 0);
    if (result == CUDA_OK)
        fcntl(memory->fd, F_SETFD, FD_CLOEXEC);
    else
        claes_cuda.unmap(window->address, bytes);
    return result;
}

static cuda_result allocate(struct claes_gpu_window *window, int device)
{
    const struct cuda_allocation kind = {.type = CUDA_ALLOCATION_PINNED,
                                         .handle_types = CUDA_HANDLE_DESCRIPTOR,
                                         .location = {.type = CUDA_LOCATION_DEVICE, .id = device}};
    size_t granule;
    cuda_result result = claes_cuda.granularity(&granule, &kind, CUDA_GRANULARITY_MINIMUM);
    if (result != CUDA_OK)
        return result;
    size_t bytes = ((size_t)CLAES_PANES * CLAES_PANE_BYTES + granule - 1) / granule * granule;
    window->shared.memory.bytes = bytes;
    result = claes_cuda.reserve(&window->address, bytes, 0, 0, 0);
    if (result != CUDA_OK)
        return result;
    uint64_t handle;
    result = claes_cuda.create(&handle, bytes, &kind, 0);
    if (result == CUDA_OK) {
        result = map_and_export(window, handle, kind.location);
        if (result != CUDA_OK)
            claes_cuda.release(handle);
    }
    if (result != CUDA_OK)
        claes_cuda.unreserve(window->address, bytes);
    return result;
}

static cuda_result make(struct claes_gpu *gpu)
{
    cuda_result result = check_support(gpu);
    if (result != CUDA_OK)
        return result;
    struct claes_gpu_window *window = calloc(1, sizeof *window);
    if (window == NULL)
        return CUDA_OUT_OF_MEMORY;
    size_t streams = 0;
    while (result == CUDA_OK && streams < CLAES_PANES) {
        result = claes_cuda.new_stream(&window->streams[streams], CUDA_STREAM_NON_BLOCKING);
        streams += result == CUDA_OK;
    }
    if (result == CUDA_OK)
        result = allocate(window, gpu->device);
    if (result == CUDA_OK) {
        gpu->window = window;
        return CUDA_OK;
    }
    while (streams > 0)
        claes_cuda.free_stream(window->streams[--streams]);
    free(window);
    return result;
}

cuda_result claes_gpu_open_window(struct claes_gpu *gpu)
{
    cuda_result result = claes_gpu_enter(gpu);
    if (result != CUDA_OK)
        return result;
    pthread_mutex_lock(&gpu->opening);
    if (gpu->window == NULL)
        result = make(gpu);
    pthread_mutex_unlock(&gpu->opening);
    claes_gpu_leave();
    return result;
}

uint64_t claes_gpu_window_bytes(struct claes_gpu *gpu)
{
    if (gpu->owner != getpid())
        return 0;
    pthread_mutex_lock(&gpu->opening);
    uint64_t bytes = gpu->window != NULL ? gpu->window->shared.memory.bytes : 0;
    pthread_mutex_unlock(&gpu->opening);
    return bytes;
}
