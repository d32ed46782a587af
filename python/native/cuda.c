#include "python/native/cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct cuda_driver claes_cuda;

static const struct {
    const char *name;
    void *slot;
} functions[] = {
    {"cuInit", &claes_cuda.init},
    {"cuGetErrorString", &claes_cuda.error_string},
    {"cuDeviceGet", &claes_cuda.device_get},
    {"cuDeviceGetUuid_v2", &claes_cuda.device_uuid},
    {"cuDeviceGetAttribute", &claes_cuda.device_attribute},
    {"cuDevicePrimaryCtxRetain", &claes_cuda.retain_primary},
    {"cuCtxPushCurrent_v2", &claes_cuda.push},
    {"cuCtxPopCurrent_v2", &claes_cuda.pop},
    {"cuCtxSynchronize", &claes_cuda.synchronize},
    {"cuMemGetAllocationGranularity", &claes_cuda.granularity},
    {"cuMemAddressReserve", &claes_cuda.reserve},
    {"cuMemAddressFree", &claes_cuda.unreserve},
    {"cuMemCreate", &claes_cuda.create},
    {"cuMemRelease", &claes_cuda.release},
    {"cuMemMap", &claes_cuda.map},
    {"cuMemUnmap", &claes_cuda.unmap},
    {"cuMemSetAccess", &claes_cuda.set_access},
    {"cuMemExportToShareableHandle", &claes_cuda.export_handle},
    {"cuMemsetD8_v2", &claes_cuda.fill},
    {"cuMemHostAlloc", &claes_cuda.host_alloc},
    {"cuMemFreeHost", &claes_cuda.host_free},
    {"cuMemcpyHtoDAsync_v2", &claes_cuda.upload},
    {"cuStreamSynchronize", &claes_cuda.finish_stream},
};

static bool loaded;

static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *address = dlsym(library, functions[i].name);
        if (!address)
            return;
        memcpy(functions[i].slot, &address, sizeof address);
    }
    loaded = true;
}

const char *claes_cuda_text(cuda_result result)
{
    if (result == CUDA_NO_DRIVER)
        return "this process has no usable libcuda.so.1 of CUDA 11.4 or later";
    const char *text = NULL;
    return claes_cuda.error_string(result, &text) == CUDA_OK ? text : "unknown error";
}

cuda_result claes_gpu_enter(const struct claes_gpu *gpu)
{
    return gpu->owner == getpid() ? claes_cuda.push(gpu->context) : CUDA_NO_DRIVER;
}

void claes_gpu_leave(void)
{
    void *context;
    claes_cuda.pop(&context);
}

static cuda_result describe(struct claes_gpu *gpu, uint8_t uuid[16])
{
    int device = 0, exports = 0;
    cuda_result result = claes_cuda.init(0);
    if (result == CUDA_OK)
        result = claes_cuda.device_get(&device, gpu->ordinal);
    if (result == CUDA_OK)
        result = claes_cuda.device_uuid(uuid, device);
    if (result == CUDA_OK)
        result = claes_cuda.device_attribute(&exports, CUDA_ATTRIBUTE_EXPORTS_DESCRIPTORS, device);
    if (result == CUDA_OK)
        result = claes_cuda.retain_primary(&gpu->context, device);
    if (result == CUDA_OK)
        result = claes_gpu_enter(gpu);
    if (result != CUDA_OK)
        return result;
    gpu->kind = (struct cuda_allocation){
        .type = CUDA_ALLOCATION_PINNED,
        .handle_types = exports ? CUDA_HANDLE_DESCRIPTOR : CUDA_HANDLE_NONE,
        .location = {.type = CUDA_LOCATION_DEVICE, .id = device},
    };
    result = claes_cuda.granularity(&gpu->granule, &gpu->kind, CUDA_GRANULARITY_MINIMUM);
    claes_gpu_leave();
    return result;
}

cuda_result claes_gpu_open(int ordinal, struct claes_gpu **gpu, uint8_t uuid[16])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    if (!loaded)
        return CUDA_NO_DRIVER;
    struct claes_gpu found = {.ordinal = ordinal, .owner = getpid()};
    cuda_result result = describe(&found, uuid);
    if (result != CUDA_OK)
        return result;
    *gpu = malloc(sizeof **gpu);
    if (!*gpu)
        return CUDA_OUT_OF_MEMORY;
    **gpu = found;
    return CUDA_OK;
}
