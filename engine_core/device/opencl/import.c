#include "engine_core/device/opencl/import.h"

#include <CL/cl_ext.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* A driver may ignore a property that it does not know, and the text would then go nowhere. */
static bool takes_descriptors(const struct claes_cl_context *context)
{
    char extensions[16384] = "";
    (void)claes_cl.clGetDeviceInfo(context->info.handle, CL_DEVICE_EXTENSIONS,
                                   sizeof extensions - 1, extensions, NULL);
    return claes_cl.clCreateBufferWithProperties != NULL &&
           strstr(extensions, "cl_khr_external_memory_opaque_fd") != NULL;
}

/* Acquires or releases imported memory. */
static cl_int hand_over(const struct claes_cl_context *context, cl_command_queue queue,
                        const char *call, cl_mem buffer)
{
    cl_int (*function)(cl_command_queue, cl_uint, const cl_mem *, cl_uint, const cl_event *,
                       cl_event *);
    cl_platform_id platform;
    cl_int rc = claes_cl.clGetDeviceInfo(context->info.handle, CL_DEVICE_PLATFORM,
                                         sizeof(cl_platform_id), &platform, NULL);
    if (rc != CL_SUCCESS)
        return rc;
    void *address = claes_cl.clGetExtensionFunctionAddressForPlatform(platform, call);
    memcpy(&function, &address, sizeof address);
    return function != NULL ? function(queue, 1, &buffer, 0, NULL, NULL) : CL_INVALID_OPERATION;
}

enum claes_status claes_import(const struct claes_cl_context *context, cl_command_queue queue,
                               struct claes_device_buffer *buffer, struct claes_error *err)
{
    if (!takes_descriptors(context))
        return claes_fail(err, CLAES_E_NO_DEVICE,
                          "OpenCL cannot share memory on %s, which lacks "
                          "cl_khr_external_memory_opaque_fd",
                          context->info.name);
    /* The driver keeps the descriptor that it imports. */
    int fd = fcntl(buffer->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return claes_fail(err, CLAES_E_SHORTAGE, "cannot copy the shared memory's descriptor");
    const cl_ulong properties[] = {CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR, (cl_ulong)fd, 0};
    const char *call = "clCreateBufferWithProperties";
    cl_int rc;
    cl_mem handle = claes_cl.clCreateBufferWithProperties(
        context->handle, properties, CL_MEM_READ_WRITE, (size_t)buffer->bytes, NULL, &rc);
    if (handle == NULL) {
        close(fd);
        return claes_cl_shortage(err, call, context->info.name, rc);
    }
    call = "clEnqueueAcquireExternalMemObjectsKHR";
    rc = hand_over(context, queue, call, handle);
    if (rc == CL_SUCCESS) /* Other queues will read it. */
        rc = claes_cl.clFinish(queue);
    if (rc != CL_SUCCESS) {
        (void)claes_cl.clReleaseMemObject(handle);
        return claes_cl_shortage(err, call, context->info.name, rc);
    }
    buffer->handle = handle;
    return CLAES_OK;
}

enum claes_status claes_import_release(const struct claes_cl_context *context,
                                       cl_command_queue queue,
                                       const struct claes_device_buffer *buffer,
                                       struct claes_error *err)
{
    if (buffer->fd < 0 || buffer->handle == NULL)
        return CLAES_OK;
    const char *call = "clEnqueueReleaseExternalMemObjectsKHR";
    cl_int rc = hand_over(context, queue, call, buffer->handle),
           finished = claes_cl.clFinish(queue);
    (void)claes_cl.clReleaseMemObject(buffer->handle);
    if (rc != CL_SUCCESS)
        return claes_cl_fail(err, call, context->info.name, rc);
    return finished == CL_SUCCESS ? CLAES_OK
                                  : claes_cl_fail(err, "clFinish", context->info.name, finished);
}
