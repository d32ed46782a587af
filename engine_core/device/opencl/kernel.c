#include "engine_core/device/opencl/kernel.h"

#include "engine_core/base/util.h"

/* As in kernels/modes.cl: a team of work-items takes a row of as many blocks at each step. */
enum { TEAM = 256 };
enum { KEY_ARGUMENT = 2 };

static enum claes_status create(struct claes_cl_context *context,
                                struct claes_kernel_object *kernel,
                                const struct claes_launch *launch, struct claes_error *err)
{
    cl_int rc;
    cl_kernel handle = claes_cl.clCreateKernel(context->programs[launch->algorithm->id].handle,
                                               launch->mode->kernel, &rc);
    if (handle == NULL)
        return claes_cl_fail(err, "clCreateKernel", context->info.name, rc);

    size_t most = 0;
    rc = claes_cl.clGetKernelWorkGroupInfo(handle, context->info.handle, CL_KERNEL_WORK_GROUP_SIZE,
                                           sizeof most, &most, NULL);
    if (rc != CL_SUCCESS) {
        (void)claes_cl.clReleaseKernel(handle);
        return claes_cl_fail(err, "clGetKernelWorkGroupInfo", context->info.name, rc);
    }
    most =
        claes_min(most, claes_min(context->info.max_group_size, context->info.max_item_sizes[0]));
    kernel->handle = handle;
    kernel->group_size = TEAM;
    while (kernel->group_size > most && kernel->group_size > 1)
        kernel->group_size /= 2;
    return CLAES_OK;
}

/* Each work-group fills its table first, so it should get many rows; but there must be enough teams
 * to occupy every unit, and for all units to end at about the same time. */
static size_t team_count(const struct claes_device_info *info, size_t rows)
{
    size_t units = claes_clamp(info->compute_units, 1, 1024);
    /* PoCL 5 miscounts references, and aborts, when launches of different sizes overlap. */
    if (info->type == CLAES_TYPE_CPU)
        return 2 * units;
    return claes_min(rows, claes_clamp(rows / 32, 2 * units, 48 * units));
}

enum claes_status claes_kernel_launch(struct claes_cl_context *context,
                                      struct claes_kernel_object *kernel,
                                      const struct claes_launch *launch, cl_event *event,
                                      struct claes_error *err)
{
    if (kernel->handle == NULL && create(context, kernel, launch, err) != CLAES_OK)
        return err->status;

    cl_uint blocks = (cl_uint)(launch->bytes / launch->algorithm->block_bytes);
    size_t rows = (blocks + TEAM - 1) / TEAM;
    size_t teams = team_count(&context->info, rows);
    cl_uint share = (cl_uint)(launch->one_team ? rows : (rows + teams - 1) / teams) * TEAM;
    cl_uint has_input = launch->in != NULL;
    const struct {
        const void *value;
        size_t bytes;
    } arguments[] = {
        {has_input ? &launch->in : &launch->out, sizeof(cl_mem)},
        {&launch->out, sizeof(cl_mem)},
        [KEY_ARGUMENT] = {launch->key.words, sizeof launch->key.words},
        {&blocks, sizeof blocks},
        {&share, sizeof share},
        {&has_input, sizeof has_input},
        {&launch->counter.high, sizeof(cl_ulong)},
        {&launch->counter.low, sizeof(cl_ulong)},
    };
    kernel->holds_key = true;
    for (cl_uint i = 0; i < CLAES_COUNT_OF(arguments); i++) {
        cl_int rc =
            claes_cl.clSetKernelArg(kernel->handle, i, arguments[i].bytes, arguments[i].value);
        if (rc != CL_SUCCESS)
            return claes_cl_fail(err, "clSetKernelArg", context->info.name, rc);
    }

    size_t items = teams * TEAM;
    cl_int rc = claes_cl.clEnqueueNDRangeKernel(launch->queue, kernel->handle, 1, NULL, &items,
                                                &kernel->group_size, 0, NULL, event);
    if (rc != CL_SUCCESS)
        return claes_cl_fail(err, "clEnqueueNDRangeKernel", context->info.name, rc);
    return CLAES_OK;
}

enum claes_status claes_kernel_wipe(struct claes_cl_context *context,
                                    struct claes_kernel_object *kernel, struct claes_error *err)
{
    static const struct claes_key blank;
    if (!kernel->holds_key)
        return CLAES_OK;
    cl_int rc =
        claes_cl.clSetKernelArg(kernel->handle, KEY_ARGUMENT, sizeof blank.words, blank.words);
    if (rc != CL_SUCCESS)
        return claes_cl_fail(err, "clSetKernelArg", context->info.name, rc);
    kernel->holds_key = false;
    return CLAES_OK;
}
