/* A model of cl_khr_external_memory, for a CPU device. The descriptor is mapped and the buffer lies
 * in that mapping, so that its owner sees each command's work as soon as it has ended. */
#include "test/safety/layer/inner.h"

#include <CL/cl_ext.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_IMPORTS = 64 };

static struct import {
    cl_mem buffer;
    int fd;
    uint8_t *memory;
    size_t size;
    bool acquired;
} imports[MOST_IMPORTS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cl_mem(CL_API_CALL *create_buffer)(cl_context, cl_mem_flags, size_t, void *, cl_int *);

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* Needs the lock. NULL finds a free entry. */
static struct import *import_of(cl_mem buffer)
{
    for (size_t i = 0; i < MOST_IMPORTS; i++) {
        if (imports[i].buffer == buffer)
            return &imports[i];
    }
    return NULL;
}

void layer_require_acquired(cl_mem buffer)
{
    pthread_mutex_lock(&lock);
    const struct import *import = import_of(buffer);
    require(import == NULL || import->acquired);
    pthread_mutex_unlock(&lock);
}

void layer_forget_import(cl_mem buffer)
{
    pthread_mutex_lock(&lock);
    struct import *import = import_of(buffer);
    if (import != NULL) {
        require(!import->acquired && close(import->fd) == 0);
        munmap(import->memory, import->size);
        *import = (struct import){.buffer = NULL};
    }
    pthread_mutex_unlock(&lock);
}

static cl_mem import_buffer(cl_context context, const cl_ulong *properties, cl_mem_flags flags,
                            size_t size, void *host, cl_int *code)
{
    if (layer_refuses(LAYER_IMPORT, code))
        return NULL;
    require(properties[0] == CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR && properties[2] == 0);
    if (layer_looks.ignores_descriptors)
        return create_buffer(context, flags, size, host, code);
    int fd = (int)properties[1];
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cl_mem buffer = create_buffer(context, flags | CL_MEM_USE_HOST_PTR, size, memory, code);
    require(buffer != NULL);
    pthread_mutex_lock(&lock);
    struct import *import = import_of(NULL);
    require(import != NULL && memory != MAP_FAILED);
    *import = (struct import){buffer, fd, memory, size, false};
    pthread_mutex_unlock(&lock);
    return buffer;
}

static cl_int hand_over(cl_mem buffer, bool acquiring)
{
    pthread_mutex_lock(&lock);
    struct import *import = import_of(buffer);
    if (import != NULL) {
        require(import->acquired != acquiring);
        import->acquired = acquiring;
    }
    pthread_mutex_unlock(&lock);
    return CL_SUCCESS;
}

static cl_int acquire(cl_command_queue queue, cl_uint count, const cl_mem *buffers, cl_uint waits,
                      const cl_event *wait_list, cl_event *event)
{
    require(queue != NULL && count == 1 && waits == 0 && wait_list == NULL && event == NULL);
    return hand_over(*buffers, true);
}

static cl_int release(cl_command_queue queue, cl_uint count, const cl_mem *buffers, cl_uint waits,
                      const cl_event *wait_list, cl_event *event)
{
    require(queue != NULL && count == 1 && waits == 0 && wait_list == NULL && event == NULL);
    return hand_over(*buffers, false);
}

static void *find_function(cl_platform_id platform, const char *name)
{
    if (layer_looks.uuid == 0)
        return layer_driver.clGetExtensionFunctionAddressForPlatform(platform, name);
    if (strcmp(name, "clEnqueueAcquireExternalMemObjectsKHR") == 0)
        return __extension__(void *) acquire;
    return strcmp(name, "clEnqueueReleaseExternalMemObjectsKHR") == 0 ? __extension__(void *)
                                                                            release
                                                                      : NULL;
}

void layer_install_imports(cl_icd_dispatch *table)
{
    create_buffer = table->clCreateBuffer;
    table->clCreateBufferWithProperties = __extension__(void *) import_buffer;
    table->clGetExtensionFunctionAddressForPlatform = find_function;
}
