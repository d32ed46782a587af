/* The functions that take a command run on the driver thread, and so does all that they call. */
#include "engine_core/device/opencl/destination.h"

#include "engine_core/device/opencl/inside.h"

#include <CL/cl_ext.h>
#include <fcntl.h>
#include <openssl/crypto.h>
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
static cl_int hand_over(const struct claes_destination *destination, const char *call,
                        cl_mem buffer)
{
    cl_int (*function)(cl_command_queue, cl_uint, const cl_mem *, cl_uint, const cl_event *,
                       cl_event *);
    cl_platform_id platform;
    cl_int rc = claes_cl.clGetDeviceInfo(destination->context->info.handle, CL_DEVICE_PLATFORM,
                                         sizeof(cl_platform_id), &platform, NULL);
    if (rc != CL_SUCCESS)
        return rc;
    void *address = claes_cl.clGetExtensionFunctionAddressForPlatform(platform, call);
    memcpy(&function, &address, sizeof address);
    return function != NULL ? function(destination->queue, 1, &buffer, 0, NULL, NULL)
                            : CL_INVALID_OPERATION;
}

static enum claes_status import(const struct claes_destination *destination,
                                struct claes_device_buffer *buffer, struct claes_error *err)
{
    const struct claes_cl_context *context = destination->context;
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
    rc = hand_over(destination, call, handle);
    if (rc != CL_SUCCESS) {
        (void)claes_cl.clReleaseMemObject(handle);
        return claes_cl_shortage(err, call, context->info.name, rc);
    }
    buffer->handle = handle;
    return CLAES_OK;
}

static bool create(struct claes_command *command)
{
    struct claes_destination *destination = command->object;
    const struct claes_cl_context *context = destination->context;
    struct claes_error *error = &command->error;
    cl_int rc;
    destination->queue =
        claes_cl.clCreateCommandQueue(context->handle, context->info.handle, 0, &rc);
    if (destination->queue == NULL)
        error->status = claes_cl_shortage(error, "clCreateCommandQueue", context->info.name, rc);
    for (size_t i = 0; i < destination->buffer_count && error->status == CLAES_OK; i++) {
        if (destination->buffers[i].handle == NULL)
            error->status = import(destination, &destination->buffers[i], error);
    }
    return true;
}

static bool is_imported(const struct claes_device_buffer *buffer)
{
    return buffer->fd >= 0 && buffer->handle != NULL;
}

static bool release(struct claes_command *command)
{
    struct claes_destination *destination = command->object;
    const char *call = "clEnqueueReleaseExternalMemObjectsKHR";
    cl_int rc = CL_SUCCESS;
    if (destination->queue == NULL)
        return true;
    for (size_t i = 0; i < destination->buffer_count && rc == CL_SUCCESS; i++) {
        if (is_imported(&destination->buffers[i]))
            rc = hand_over(destination, call, destination->buffers[i].handle);
    }
    cl_int finished = claes_cl.clFinish(destination->queue);
    if (rc != CL_SUCCESS || finished != CL_SUCCESS)
        command->error.status =
            claes_cl_fail(&command->error, rc != CL_SUCCESS ? call : "clFinish",
                          destination->context->info.name, rc != CL_SUCCESS ? rc : finished);
    for (size_t i = 0; i < destination->buffer_count; i++) {
        if (is_imported(&destination->buffers[i]))
            (void)claes_cl.clReleaseMemObject(destination->buffers[i].handle);
    }
    (void)claes_cl.clReleaseCommandQueue(destination->queue);
    return true;
}

static enum claes_status run(struct claes_destination *destination, claes_step_fn *step,
                             struct claes_error *err)
{
    struct claes_driver *driver = &destination->context->driver;
    destination->command.object = destination;
    destination->command.activity = "sharing the destination";
    claes_driver_post(driver, &destination->command, step, 1);
    return claes_driver_wait(driver, &destination->command, err) == CLAES_DONE ? CLAES_OK
                                                                               : err->status;
}

enum claes_status claes_destination_open(struct claes_cl_context *context,
                                         const struct claes_device_buffer buffers[],
                                         size_t buffer_count, const struct claes_span spans[],
                                         size_t span_count, struct claes_destination **destination,
                                         struct claes_error *err)
{
    struct {
        struct claes_destination head;
        struct claes_span spans[]; /* And then the buffers. */
    } *made =
        OPENSSL_zalloc(sizeof *made + span_count * sizeof *spans + buffer_count * sizeof *buffers);
    if (made == NULL)
        return claes_fail(err, CLAES_E_SHORTAGE, "out of memory for the destination");
    made->head.context = context;
    made->head.spans = memcpy(made->spans, spans, span_count * sizeof *spans);
    made->head.span_count = span_count;
    made->head.buffers = memcpy(made->spans + span_count, buffers, buffer_count * sizeof *buffers);
    made->head.buffer_count = buffer_count;
    for (size_t i = 0; i < buffer_count; i++) {
        if (buffers[i].handle != NULL)
            made->head.buffers[i].fd = -1;
    }
    *destination = &made->head;
    return run(*destination, create, err);
}

enum claes_status claes_destination_close(struct claes_destination *destination,
                                          struct claes_error *err)
{
    struct claes_cl_context *context = destination->context;
    enum claes_status status =
        claes_cl_hung(context) ? claes_fail(err, CLAES_E_DEVICE, "%s has hung", context->info.name)
                               : run(destination, release, err);
    if (claes_cl_hung(context))
        destination->next_kept = atomic_exchange(&context->kept_destinations, destination);
    else
        OPENSSL_free(destination);
    return status;
}
