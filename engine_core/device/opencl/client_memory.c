/* The functions that take a command run on the driver thread, and so does all that they call. */
#include "engine_core/device/opencl/client_memory.h"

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
static cl_int hand_over(const struct claes_client_memory *memory, const char *call, cl_mem buffer)
{
    cl_int (*function)(cl_command_queue, cl_uint, const cl_mem *, cl_uint, const cl_event *,
                       cl_event *);
    cl_platform_id platform;
    cl_int rc = claes_cl.clGetDeviceInfo(memory->context->info.handle, CL_DEVICE_PLATFORM,
                                         sizeof(cl_platform_id), &platform, NULL);
    if (rc != CL_SUCCESS)
        return rc;
    void *address = claes_cl.clGetExtensionFunctionAddressForPlatform(platform, call);
    memcpy(&function, &address, sizeof address);
    return function != NULL ? function(memory->queue, 1, &buffer, 0, NULL, NULL)
                            : CL_INVALID_OPERATION;
}

static enum claes_status import(const struct claes_client_memory *memory,
                                struct claes_device_buffer *buffer, struct claes_error *err)
{
    const struct claes_cl_context *context = memory->context;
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
    rc = hand_over(memory, call, handle);
    if (rc == CL_SUCCESS) /* Other queues will read it. */
        rc = claes_cl.clFinish(memory->queue);
    if (rc != CL_SUCCESS) {
        (void)claes_cl.clReleaseMemObject(handle);
        return claes_cl_shortage(err, call, context->info.name, rc);
    }
    buffer->handle = handle;
    return CLAES_OK;
}

static bool create(struct claes_command *command)
{
    struct claes_client_memory *memory = command->object;
    const struct claes_cl_context *context = memory->context;
    struct claes_error *error = &command->error;
    cl_int rc;
    memory->queue = claes_cl.clCreateCommandQueue(context->handle, context->info.handle, 0, &rc);
    if (memory->queue == NULL)
        error->status = claes_cl_shortage(error, "clCreateCommandQueue", context->info.name, rc);
    for (size_t i = 0; i < memory->buffer_count && error->status == CLAES_OK; i++) {
        if (memory->buffers[i].handle == NULL)
            error->status = import(memory, &memory->buffers[i], error);
    }
    return true;
}

static bool is_imported(const struct claes_device_buffer *buffer)
{
    return buffer->fd >= 0 && buffer->handle != NULL;
}

static bool release(struct claes_command *command)
{
    struct claes_client_memory *memory = command->object;
    const char *call = "clEnqueueReleaseExternalMemObjectsKHR";
    cl_int rc = CL_SUCCESS;
    if (memory->queue == NULL)
        return true;
    for (size_t i = 0; i < memory->buffer_count && rc == CL_SUCCESS; i++) {
        if (is_imported(&memory->buffers[i]))
            rc = hand_over(memory, call, memory->buffers[i].handle);
    }
    cl_int finished = claes_cl.clFinish(memory->queue);
    if (rc != CL_SUCCESS || finished != CL_SUCCESS)
        command->error.status =
            claes_cl_fail(&command->error, rc != CL_SUCCESS ? call : "clFinish",
                          memory->context->info.name, rc != CL_SUCCESS ? rc : finished);
    for (size_t i = 0; i < memory->buffer_count; i++) {
        if (is_imported(&memory->buffers[i]))
            (void)claes_cl.clReleaseMemObject(memory->buffers[i].handle);
    }
    (void)claes_cl.clReleaseCommandQueue(memory->queue);
    return true;
}

static enum claes_status run(struct claes_client_memory *memory, claes_step_fn *step,
                             struct claes_error *err)
{
    struct claes_driver *driver = &memory->context->driver;
    memory->command.object = memory;
    memory->command.activity = "sharing memory";
    claes_driver_post(driver, &memory->command, step, 1);
    return claes_driver_wait(driver, &memory->command, err) == CLAES_DONE ? CLAES_OK : err->status;
}

enum claes_status claes_client_memory_open(struct claes_cl_context *context,
                                           const struct claes_device_buffer buffers[],
                                           size_t buffer_count, struct claes_spans spans,
                                           struct claes_client_memory **memory,
                                           struct claes_error *err)
{
    size_t span_count = spans.first != NULL ? (size_t)(spans.end - spans.first) : 0;
    struct {
        struct claes_client_memory head;
        struct claes_span spans[]; /* And then the buffers. */
    } *made = OPENSSL_zalloc(sizeof *made + span_count * sizeof *spans.first +
                             buffer_count * sizeof *buffers);
    if (made == NULL)
        return claes_fail(err, CLAES_E_SHORTAGE, "out of memory for the spans");
    made->head.context = context;
    for (size_t i = 0; i < span_count; i++)
        made->spans[i] = spans.first[i];
    made->head.spans = (struct claes_spans){made->spans, made->spans + span_count};
    made->head.buffers = memcpy(made->spans + span_count, buffers, buffer_count * sizeof *buffers);
    made->head.buffer_count = buffer_count;
    for (size_t i = 0; i < buffer_count; i++) {
        if (buffers[i].handle != NULL)
            made->head.buffers[i].fd = -1;
    }
    *memory = &made->head;
    return run(*memory, create, err);
}

enum claes_status claes_client_memory_close(struct claes_client_memory *memory,
                                            struct claes_error *err)
{
    struct claes_cl_context *context = memory->context;
    enum claes_status status =
        claes_cl_hung(context) ? claes_fail(err, CLAES_E_DEVICE, "%s has hung", context->info.name)
                               : run(memory, release, err);
    if (claes_cl_hung(context))
        memory->next_kept = atomic_exchange(&context->kept_memory, memory);
    else
        OPENSSL_free(memory);
    return status;
}
