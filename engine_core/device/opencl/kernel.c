#include "engine_core/device/opencl/kernel.h"

#include "engine_core/base/util.h"

/* As in kernels/teams.cl: a team of work-items takes a row of as many blocks at each step. */
enum { TEAM = 256 };
enum { KEY_ARGUMENT = 2, HIGH_ARGUMENT = 6, LOW_ARGUMENT = 7, CONSTANTS_ARGUMENT = 8 };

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
static size_t team_count(const struct claes_device_info *info, size_t rows, bool sums)
{
    size_t units = claes_clamp(info->compute_units, 1, 1024);
    /* PoCL 5 miscounts references, and aborts, when launches of different sizes overlap. */
    if (info->type == CLAES_TYPE_CPU)
        return 2 * units;
    if (sums) /* Such a team's last steps cost it several rows, and the host two products. */
        return claes_min(rows,
                         claes_clamp(rows / 128, units, claes_min(12 * units, CLAES_MOST_SUMS)));
    return claes_min(rows, claes_clamp(rows / 32, 2 * units, 48 * units));
}

/* A team does eight chunks at a time and 32 at most, and leaves their tags beside its proof. */
static void share_chunks(struct claes_teams *teams, const struct claes_device_info *info,
                         const struct claes_piece *piece)
{
    size_t chunk_bytes = piece->request->mode->chunk_bytes;
    size_t blocks = chunk_bytes / CLAES_MAX_BLOCK;
    size_t chunks = (piece->bytes + chunk_bytes - 1) / chunk_bytes;
    bool cpu = info->type == CLAES_TYPE_CPU;
    size_t share = claes_clamp((teams->share + blocks - 1) / blocks, cpu ? 1 : 8, 32);
    /* On a CPU the count is the same for every batch of up to 256. */
    size_t least = cpu ? claes_clamp(teams->count, 256 / 32, SIZE_MAX) : 1;
    teams->count = claes_clamp((chunks + share - 1) / share, least, SIZE_MAX);
    teams->share = share * blocks;
    teams->sums_bytes = (teams->count + chunks) * CLAES_MAX_BLOCK;
}

void claes_launch_describe(struct claes_launch *launch, const struct claes_device_info *info,
                           const struct claes_piece *piece, bool one_team)
{
    static _Atomic uint64_t launches;
    const struct claes_request *request = piece->request;
    launch->algorithm = request->algorithm;
    launch->mode = request->mode;
    launch->key = *request->key;
    launch->counter = piece->counter;
    launch->bytes = piece->bytes;

    size_t rows = (piece->bytes / request->algorithm->block_bytes + TEAM - 1) / TEAM;
    size_t teams = claes_clamp(team_count(info, rows, request->mode->join != NULL), 1, SIZE_MAX);
    launch->teams.count = teams;
    launch->teams.share = (one_team ? rows : (rows + teams - 1) / teams) * TEAM;
    if (request->mode->chunk_bytes != 0)
        share_chunks(&launch->teams, info, piece);
    else if (request->mode->join != NULL)
        launch->teams.sums_bytes = teams * CLAES_SUM_BYTES;
    if (request->mode->prepare == NULL)
        return;
    /* The clock sets it apart from what another process has left in the device's memory. */
    launch->teams.challenge[0] = (uint64_t)(claes_now() * 1e9) * UINT64_C(0x9e3779b97f4a7c15);
    launch->teams.challenge[1] = ++launches * UINT64_C(0x9e3779b97f4a7c15);
    request->mode->prepare(piece, &launch->teams, &launch->constants);
}

enum claes_status claes_kernel_launch(struct claes_cl_context *context,
                                      struct claes_kernel_object *kernel,
                                      const struct claes_launch *launch, cl_event *event,
                                      struct claes_error *err)
{
    if (kernel->handle == NULL && create(context, kernel, launch, err) != CLAES_OK)
        return err->status;

    cl_uint blocks = (cl_uint)(launch->bytes / launch->algorithm->block_bytes);
    cl_uint share = (cl_uint)launch->teams.share;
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
        [HIGH_ARGUMENT] = {&launch->counter.high, sizeof(cl_ulong)},
        [LOW_ARGUMENT] = {&launch->counter.low, sizeof(cl_ulong)},
        [CONSTANTS_ARGUMENT] = {&launch->constants, sizeof launch->constants},
        {&launch->sums, sizeof(cl_mem)},
    };
    bool sums = launch->mode->join != NULL;
    kernel->holds_key = true;
    kernel->holds_constants = launch->mode->prepare != NULL;
    for (cl_uint i = 0; i < (cl_uint)CONSTANTS_ARGUMENT + kernel->holds_constants + sums; i++) {
        cl_int rc =
            claes_cl.clSetKernelArg(kernel->handle, i, arguments[i].bytes, arguments[i].value);
        if (rc != CL_SUCCESS)
            return claes_cl_fail(err, "clSetKernelArg", context->info.name, rc);
    }

    size_t items = launch->teams.count * (sums ? kernel->group_size : TEAM);
    cl_int rc = claes_cl.clEnqueueNDRangeKernel(launch->queue, kernel->handle, 1, NULL, &items,
                                                &kernel->group_size, 0, NULL, event);
    if (rc != CL_SUCCESS)
        return claes_cl_fail(err, "clEnqueueNDRangeKernel", context->info.name, rc);
    return CLAES_OK;
}

enum claes_status claes_kernel_wipe(struct claes_cl_context *context,
                                    struct claes_kernel_object *kernel, struct claes_error *err)
{
    static const struct claes_launch blank;
    static const size_t secret_bytes[] = {[KEY_ARGUMENT] = sizeof blank.key.words,
                                          [HIGH_ARGUMENT] = sizeof(cl_ulong),
                                          [LOW_ARGUMENT] = sizeof(cl_ulong),
                                          [CONSTANTS_ARGUMENT] = sizeof blank.constants};
    if (!kernel->holds_key)
        return CLAES_OK;
    for (cl_uint i = 0; i < (cl_uint)CONSTANTS_ARGUMENT + kernel->holds_constants; i++) {
        if (secret_bytes[i] == 0)
            continue;
        cl_int rc = claes_cl.clSetKernelArg(kernel->handle, i, secret_bytes[i], &blank);
        if (rc != CL_SUCCESS)
            return claes_cl_fail(err, "clSetKernelArg", context->info.name, rc);
    }
    kernel->holds_key = false;
    return CLAES_OK;
}
