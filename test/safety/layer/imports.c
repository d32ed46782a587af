/* A model of cl_khr_external_memory. A file in memory is copied to an ordinary buffer when that is
 * acquired, and back when it is released. */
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
    size_t size;
    bool acquired;
} imports[MOST_IMPORTS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cl_api_clCreateBuffer create_buffer;

static void require(bool condition)
{
    if (!condition)
        abort();
}

static struct import *import_of(cl_mem buffer)
{
    struct import *found = NULL;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MOST_IMPORTS; i++)
        found = imports[i].buffer == buffer ? &imports[i] : found;
    pthread_mutex_unlock(&lock);
    return found;
}

static void set(struct import *import, struct import value)
{
    pthread_mutex_lock(&lock);
    *import = value;
    pthread_mutex_unlock(&lock);
}

bool layer_is_acquired(cl_mem buffer, bool otherwise)
{
    const struct import *import = import_of(buffer);
    return import != NULL ? import->acquired : otherwise;
}

void layer_forget_import(cl_mem buffer)
{
    struct import *import = import_of(buffer);
    if (import == NULL)
        return;
    require(!import->acquired && close(import->fd) == 0);
    set(import, (struct import){.buffer = NULL});
}

static cl_mem import_buffer(cl_context context, const cl_ulong *properties, cl_mem_flags flags,
                            size_t size, void *host, cl_int *code)
{
    if (layer_refuses(LAYER_IMPORT, code))
        return NULL;
    require(properties[0] == CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR && properties[2] == 0);
    cl_mem buffer = create_buffer(context, flags, size, host, code);
    if (buffer != NULL && !layer_looks.ignores_descriptors)
        set(import_of(NULL), (struct import){buffer, (int)properties[1], size, false});
    return buffer;
}

static cl_int hand_over(cl_command_queue queue, cl_mem buffer, bool acquiring)
{
    struct import *import = import_of(buffer);
    if (import == NULL)
        return CL_SUCCESS;
    void *file = mmap(NULL, import->size, PROT_READ | PROT_WRITE, MAP_SHARED, import->fd, 0);
    require(file != MAP_FAILED && import->acquired != acquiring);
    import->acquired = acquiring;
    cl_int code = acquiring ? layer_driver.clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0,
                                                                import->size, file, 0, NULL, NULL)
                            : layer_driver.clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0,
                                                               import->size, file, 0, NULL, NULL);
    munmap(file, import->size);
    return code;
}

static cl_int acquire(cl_command_queue queue, cl_uint count, const cl_mem *buffers, cl_uint waits,
                      const cl_event *wait_list, cl_event *event)
{
    require(count == 1 && waits == 0 && wait_list == NULL && event == NULL);
    return hand_over(queue, *buffers, true);
}

static cl_int release(cl_command_queue queue, cl_uint count, const cl_mem *buffers, cl_uint waits,
                      const cl_event *wait_list, cl_event *event)
{
    require(count == 1 && waits == 0 && wait_list == NULL && event == NULL);
    return hand_over(queue, *buffers, false);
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
