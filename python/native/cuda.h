/* The part of CUDA's driver API that the package uses. The driver is opened at first need. */
#ifndef CLAES_PYTHON_CUDA_H
#define CLAES_PYTHON_CUDA_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Python calls it. Such a function leaves the thread's current context as it was. */
#define CLAES_EXPORT __attribute__((visibility("default")))

/* A CUresult, or CUDA_NO_DRIVER. */
typedef int cuda_result;
enum { CUDA_NO_DRIVER = -1, CUDA_OK = 0, CUDA_OUT_OF_MEMORY = 2, CUDA_NOT_SUPPORTED = 801 };

enum {
    CUDA_ALLOCATION_PINNED = 1,
    CUDA_HANDLE_DESCRIPTOR = 1,
    CUDA_LOCATION_DEVICE = 1,
    CUDA_ACCESS_READ_WRITE = 3,
    CUDA_GRANULARITY_MINIMUM = 0,
    CUDA_MEMORY_DEVICE = 2,
    CUDA_ATTRIBUTE_VIRTUAL_MEMORY = 102,
    CUDA_ATTRIBUTE_EXPORTS_DESCRIPTORS = 103,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_STREAM_PER_THREAD = 2,
};

struct cuda_location {
    int type, id;
};

/* CUmemAllocationProp. */
struct cuda_allocation {
    int type, handle_types;
    struct cuda_location location;
    void *windows_attributes;
    uint8_t flags[8];
};

/* CUmemAccessDesc. */
struct cuda_access {
    struct cuda_location location;
    int flags;
};

/* CUDA_MEMCPY2D. */
struct cuda_rectangle {
    struct cuda_rows {
        size_t column, row;
        int type;
        void *host;
        uint64_t address;
        void *array;
        size_t pitch;
    } from, to;
    size_t bytes, rows;
};

struct cuda_driver {
    cuda_result (*init)(unsigned flags);
    cuda_result (*error_string)(cuda_result result, const char **text);
    cuda_result (*device_get)(int *device, int ordinal);
    cuda_result (*device_uuid)(uint8_t uuid[16], int device);
    cuda_result (*device_attribute)(int *value, int attribute, int device);
    cuda_result (*retain_primary)(void **context, int device);
    cuda_result (*push)(void *context);
    cuda_result (*pop)(void **context);
    cuda_result (*host_alloc)(void **memory, size_t bytes, unsigned flags);
    cuda_result (*host_free)(void *memory);
    cuda_result (*new_stream)(uintptr_t *stream, unsigned flags);
    cuda_result (*free_stream)(uintptr_t stream);
    cuda_result (*finish_stream)(uintptr_t stream);
    cuda_result (*copy)(uint64_t to, uint64_t from, size_t bytes, uintptr_t stream);
    cuda_result (*copy_rectangle)(const struct cuda_rectangle *rectangle, uintptr_t stream);
    cuda_result (*fill)(uint64_t address, unsigned char value, size_t bytes, uintptr_t stream);

    bool has_virtual_memory; /* The rest, which only the window needs. */
    cuda_result (*granularity)(size_t *bytes, const struct cuda_allocation *kind, int option);
    cuda_result (*reserve)(uint64_t *address, size_t bytes, size_t alignment, uint64_t hint,
                           uint64_t flags);
    cuda_result (*unreserve)(uint64_t address, size_t bytes);
    cuda_result (*create)(uint64_t *handle, size_t bytes, const struct cuda_allocation *kind,
                          uint64_t flags);
    cuda_result (*release)(uint64_t handle);
    cuda_result (*map)(uint64_t address, size_t bytes, size_t offset, uint64_t handle,
                       uint64_t flags);
    cuda_result (*unmap)(uint64_t address, size_t bytes);
    cuda_result (*set_access)(uint64_t address, size_t bytes, const struct cuda_access access[],
                              size_t count);
    cuda_result (*export_handle)(void *shareable, uint64_t handle, int type, uint64_t flags);
};

/* Filled in once a GPU is open. */
extern struct cuda_driver claes_cuda;

/* A GPU and its primary context, which stay open until the process ends. */
struct claes_gpu {
    int device;
    void *context;
    pid_t owner;
    pthread_mutex_t opening;
    struct claes_gpu_window *window; /* Or NULL, until it is needed. */
};

CLAES_EXPORT cuda_result claes_gpu_open(int ordinal, struct claes_gpu **gpu, uint8_t uuid[16]);
CLAES_EXPORT const char *claes_cuda_text(cuda_result result);

/* Makes the GPU's context current until claes_gpu_leave. It fails in a forked child, and once the
 * driver has shut down. */
cuda_result claes_gpu_enter(const struct claes_gpu *gpu);
void claes_gpu_leave(void);

#endif
