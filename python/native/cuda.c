#include "python/native/cuda.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct cuda_driver claes_cuda;

struct function {
    const char *name;
    void *slot;
};

static const struct function essentials[] = {
    {"cuInit", &claes_cuda.init},
    {"cuGetErrorString", &claes_cuda.error_string},
    {"cuDeviceGet", &claes_cuda.device_get},
    {"cuDeviceGetUuid_v2", &claes_cuda.device_uuid},
    {"cuDeviceGetAttribute", &claes_cuda.device_attribute},
    {"cuDevicePrimaryCtxRetain", &claes_cuda.retain_primary},
    {"cuCtxPushCurrent_v2", &claes_cuda.push},
    {"cuCtxPopCurrent_v2", &claes_cuda.pop},
    {"cuMemHostAlloc", &claes_cuda.host_alloc},
    {"cuMemFreeHost", &claes_cuda.host_free},
    {"cuStreamCreate", &claes_cuda.new_stream},
    {"cuStreamDestroy_v2", &claes_cuda.free_stream},
    {"cuStreamSynchronize", &claes_cuda.finish_stream},
    {"cuMemcpyAsync", &claes_cuda.copy},
    {"cuMemcpy2DAsync_v2", &claes_cuda.copy_rectangle},
    {"cuMemsetD8Async", &claes_cuda.fill},
    {NULL, NULL},
};

static const struct function virtual_memory[] = {
    {"cuMemGetAllocationGranularity", &claes_cuda.granularity},
    {"cuMemAddressReserve", &claes_cuda.reserve},
    {"cuMemAddressFree", &claes_cuda.unreserve},
    {"cuMemCreate", &claes_cuda.create},
    {"cuMemRelease", &claes_cuda.release},
    {"cuMemMap", &claes_cuda.map},
    {"cuMemUnmap", &claes_cuda.unmap},
    {"cuMemSetAccess", &claes_cuda.set_access},
    {"cuMemExportToShareableHandle", &claes_cuda.export_handle},
    {NULL, NULL},
};

static bool loaded;

static bool find_all(void *library, const struct function *function)
{
    for (; function->name != NULL; function++) {
        void *address = dlsym(library, function->name);
        if (!address)
            return false;
        memcpy(function->slot, &address, sizeof address);
    }
    return true;
}

static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    loaded = library && find_all(library, essentials);
    claes_cuda.has_virtual_memory = loaded && find_all(library, virtual_memory);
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

cuda_result claes_gpu_open(int ordinal, struct claes_gpu **gpu, uint8_t uuid[16])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    if (!loaded)
        return CUDA_NO_DRIVER;
    struct claes_gpu found = {.owner = getpid()};
    cuda_result result = claes_cuda.init(0);
    if (result == CUDA_OK)
        result = claes_cuda.device_get(&found.device, ordinal);
    if (result == CUDA_OK)
        result = claes_cuda.device_uuid(uuid, found.device);
    if (result == CUDA_OK)
        result = claes_cuda.retain_primary(&found.context, found.device);
    if (result != CUDA_OK)
        return result;
    *gpu = malloc(sizeof **gpu);
    if (!*gpu)
        return CUDA_OUT_OF_MEMORY;
    **gpu = found;
    pthread_mutex_init(&(*gpu)->opening, NULL);
    return CUDA_OK;
}
