#include "engine_core/device/opencl/foreign.h"

#include "engine_core/device/opencl/api.h"
#include "engine_core/process/gate.h"

static enum claes_status leave(const char *call, cl_int rc, struct claes_error *err)
{
    claes_gate_leave();
    return rc == CL_SUCCESS ? CLAES_OK : claes_cl_fail(err, call, "the caller's queue", rc);
}

enum claes_status claes_foreign_choice(void *queue, struct claes_device_choice *choice,
                                       struct claes_error *err)
{
    struct claes_device_list list; /* Reading it loads OpenCL. */
    if (claes_device_list_read(&list, err) != CLAES_OK)
        return err->status;
    claes_device_list_free(&list);
    if (!claes_gate_enter())
        return claes_gate_refusal(err);
    *choice = (struct claes_device_choice){.kind = CLAES_DEVICE_CONTEXT};
    bool valid = claes_cl.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context),
                                                &choice->context, NULL) == CL_SUCCESS &&
                 claes_cl.clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id),
                                                &choice->handle, NULL) == CL_SUCCESS;
    claes_gate_leave();
    return valid ? CLAES_OK : claes_fail(err, CLAES_E_CLIENT, "that is no OpenCL command queue");
}

enum claes_status claes_foreign_size(const struct claes_device_choice *choice, void *buffer,
                                     uint64_t *bytes, struct claes_error *err)
{
    if (!claes_gate_enter())
        return claes_gate_refusal(err);
    cl_context context;
    cl_mem_object_type type;
    size_t size = 0;
    bool valid =
        claes_cl.clGetMemObjectInfo(buffer, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL) ==
            CL_SUCCESS &&
        claes_cl.clGetMemObjectInfo(buffer, CL_MEM_TYPE, sizeof type, &type, NULL) == CL_SUCCESS &&
        claes_cl.clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL) == CL_SUCCESS &&
        context == choice->context && type == CL_MEM_OBJECT_BUFFER;
    claes_gate_leave();
    *bytes = size;
    return valid ? CLAES_OK
                 : claes_fail(err, CLAES_E_CLIENT,
                              "a destination is no buffer of the queue's context");
}

enum claes_status claes_foreign_finish(void *queue, struct claes_error *err)
{
    if (!claes_gate_enter())
        return claes_gate_refusal(err);
    return leave("clFinish", claes_cl.clFinish(queue), err);
}

/* A command's failure shows in its event, and clFinish need not report it. */
static cl_int await(void *queue, cl_event event)
{
    cl_int state = CL_COMPLETE, rc = claes_cl.clFinish(queue);
    if (rc == CL_SUCCESS)
        rc = claes_cl.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state,
                                     NULL);
    (void)claes_cl.clReleaseEvent(event);
    return rc != CL_SUCCESS ? rc : state;
}

enum claes_status claes_foreign_write(void *queue, void *buffer, uint64_t place, const void *data,
                                      size_t bytes, struct claes_error *err)
{
    static const cl_uchar zero;
    if (!claes_gate_enter())
        return claes_gate_refusal(err);
    cl_event event;
    cl_int rc = data != NULL ? claes_cl.clEnqueueWriteBuffer(queue, buffer, CL_TRUE, (size_t)place,
                                                             bytes, data, 0, NULL, &event)
                             : claes_cl.clEnqueueFillBuffer(queue, buffer, &zero, 1, (size_t)place,
                                                            bytes, 0, NULL, &event);
    return leave(data != NULL ? "an upload" : "a wipe", rc == CL_SUCCESS ? await(queue, event) : rc,
                 err);
}

enum claes_status claes_foreign_read(void *queue, void *buffer, uint64_t place, void *data,
                                     size_t bytes, struct claes_error *err)
{
    if (!claes_gate_enter())
        return claes_gate_refusal(err);
    cl_event event;
    cl_int rc = claes_cl.clEnqueueReadBuffer(queue, buffer, CL_TRUE, (size_t)place, bytes, data, 0,
                                             NULL, &event);
    return leave("a download", rc == CL_SUCCESS ? await(queue, event) : rc, err);
}
