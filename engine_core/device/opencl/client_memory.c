/* The functions that take a command run on the driver thread, and so does all that they call. */
#include "engine_core/device/opencl/client_memory.h"

#include "engine_core/device/opencl/import.h"

#include <openssl/crypto.h>
#include <string.h>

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
            error->status = claes_import(context, memory->queue, &memory->buffers[i], error);
    }
    return true;
}

static bool release(struct claes_command *command)
{
    struct claes_client_memory *memory = command->object;
    if (memory->queue == NULL)
        return true;
    for (size_t i = 0; i < memory->buffer_count; i++) {
        struct claes_error err;
        if (claes_import_release(memory->context, memory->queue, &memory->buffers[i], &err) !=
            CLAES_OK)
            command->error = err;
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
    size_t span_count = (size_t)(spans.end - spans.first);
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
