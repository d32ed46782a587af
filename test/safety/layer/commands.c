/* The calls that give the device work and follow it, and the ways in which that work goes wrong. */
#include "test/safety/layer/inner.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A fault hits one call, so there is at most one of each of these. */
static _Atomic(cl_event) doomed_event;
static _Atomic(cl_command_queue) spoilt_queue; /* Its next download is damaged... */
static atomic_bool spoil_whole;                /* ...all over, or only in the middle. */
static _Atomic(cl_event) gate;
static _Atomic(cl_command_queue) stalled_queue;

static _Atomic(layer_viewer *) traffic_viewer;

void layer_watch_traffic(layer_viewer *viewer)
{
    traffic_viewer = viewer;
}

static _Atomic(layer_editor *) download_editor;

void layer_edit_downloads(layer_editor *editor)
{
    download_editor = editor;
}

static void show_traffic(enum layer_place place, const void *bytes, size_t size)
{
    layer_viewer *viewer = traffic_viewer;
    if (viewer != NULL)
        viewer(place, bytes, size);
}

/* The stall is real, so the commands behind it can still run, and write, long after claes has given
 * up on them. */
static void stall(cl_command_queue queue)
{
    cl_context context = NULL;

    layer_driver.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    cl_event event = layer_driver.clCreateUserEvent(context, NULL);
    if (layer_driver.clEnqueueBarrierWithWaitList(queue, 1, &event, NULL) != CL_SUCCESS)
        abort();
    layer_driver.clRetainCommandQueue(queue);
    stalled_queue = queue;
    gate = event;
}

static bool is_stalled(cl_command_queue queue)
{
    return gate != NULL && stalled_queue == queue;
}

void layer_resume_stalled(void)
{
    cl_event event = atomic_exchange(&gate, NULL);

    spoilt_queue = NULL;
    if (event == NULL)
        return;
    layer_driver.clSetUserEventStatus(event, CL_COMPLETE);
    layer_driver.clFinish(stalled_queue);
    layer_land_late_downloads();
    layer_driver.clReleaseCommandQueue(stalled_queue);
    layer_driver.clReleaseEvent(event);
}

/* Counts a command, and sets up what is to happen to it. */
static enum layer_effect begin(enum layer_call call, cl_command_queue queue)
{
    enum layer_effect effect = layer_enter(call);

    if (effect == LAYER_STALL)
        stall(queue);
    if (effect == LAYER_FAIL_LATE || effect == LAYER_CORRUPT) {
        spoil_whole = effect == LAYER_CORRUPT;
        spoilt_queue = queue;
    }
    return effect;
}

static cl_int end(enum layer_effect effect, cl_int code, const cl_event *event)
{
    if (code == CL_SUCCESS && event != NULL) {
        layer_count_events(1);
        if (effect == LAYER_FAIL_LATE)
            doomed_event = *event;
    }
    return code;
}

/* What takes the place of a command that is refused or dropped. */
static cl_int omit(enum layer_effect effect, cl_command_queue queue, cl_event *event)
{
    if (effect == LAYER_REFUSE)
        return CL_OUT_OF_RESOURCES;
    return end(effect, layer_driver.clEnqueueMarkerWithWaitList(queue, 0, NULL, event), event);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    uint8_t wrong[LAYER_LARGEST_ARGUMENT];

    if (layer_refuses(LAYER_SET_ARGUMENT, NULL))
        return CL_OUT_OF_RESOURCES;
    if (value != NULL)
        layer_note_argument(kernel, index, value, size);
    if (value != NULL && size >= LAYER_LEAST_SECRET) {
        show_traffic(LAYER_IN_ARGUMENT, value, size);
        if (size <= LAYER_MOST_KEY ? layer_looks.miscomputes : layer_looks.mishashes) {
            value = memcpy(wrong, value, size);
            wrong[100] ^= 1;
        }
    }
    return layer_driver.clSetKernelArg(kernel, index, size, value);
}

static cl_int upload(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                     size_t size, const void *from, cl_uint waits, const cl_event *wait_list,
                     cl_event *event)
{
    enum layer_effect effect = begin(LAYER_WRITE, queue);

    if (effect == LAYER_REFUSE || effect == LAYER_DROP)
        return omit(effect, queue, event);
    show_traffic(LAYER_IN_BUFFER, from, size);
    uint8_t *held = is_stalled(queue) ? NULL : layer_read_pinned(from, size);
    cl_int code =
        layer_driver.clEnqueueWriteBuffer(queue, buffer, blocking || held != NULL, offset, size,
                                          held != NULL ? held : from, waits, wait_list, event);
    free(held);
    return end(effect, code, event);
}

static atomic_uint_fast64_t kernel_local_bytes;

uint64_t layer_kernel_local_bytes(void)
{
    return atomic_load_explicit(&kernel_local_bytes, memory_order_relaxed);
}

static cl_int check_limits(cl_command_queue queue, cl_kernel kernel, const size_t *group)
{
    cl_device_id device = NULL;
    cl_ulong local_bytes = 0;

    if (layer_looks.group_size != 0 && group != NULL && group[0] > layer_looks.group_size)
        return CL_INVALID_WORK_GROUP_SIZE;
    if (layer_looks.local_bytes == 0)
        return CL_SUCCESS;
    layer_driver.clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, NULL);
    layer_driver.clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE,
                                          sizeof local_bytes, &local_bytes, NULL);
    atomic_store_explicit(&kernel_local_bytes, local_bytes, memory_order_relaxed);
    return local_bytes > layer_looks.local_bytes ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *items, const size_t *group, cl_uint waits,
                     const cl_event *wait_list, cl_event *event)
{
    enum layer_effect effect = begin(LAYER_LAUNCH, queue);

    if (effect == LAYER_REFUSE || effect == LAYER_DROP)
        return omit(effect, queue, event);
    cl_int code = check_limits(queue, kernel, group);
    if (code == CL_SUCCESS)
        code = layer_driver.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, items, group,
                                                   waits, wait_list, event);
    return end(effect, code, event);
}

static const uint8_t junk = 0xa5;

static size_t unspoilt_margin(size_t size)
{
    return spoil_whole ? 0 : size / 3;
}

static void spoil(cl_command_queue queue, cl_mem buffer, size_t offset, size_t size)
{
    size_t margin = unspoilt_margin(size);

    if (layer_driver.clEnqueueFillBuffer(queue, buffer, &junk, 1, offset + margin,
                                         size - 2 * margin, 0, NULL, NULL) != CL_SUCCESS)
        abort();
}

static cl_int download(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                       size_t size, void *to, cl_uint waits, const cl_event *wait_list,
                       cl_event *event)
{
    enum layer_effect effect = begin(LAYER_READ, queue);

    if (effect == LAYER_REFUSE || effect == LAYER_DROP)
        return omit(effect, queue, event);
    /* A download that is waited for may be from a client's own buffer, which must stay right. */
    bool spoilt = atomic_compare_exchange_strong(&spoilt_queue, &(cl_command_queue){queue}, NULL);
    if (spoilt && !blocking)
        spoil(queue, buffer, offset, size);
    if (layer_download_pinned(queue, buffer, offset, size, to, is_stalled(queue), event))
        return end(effect, CL_SUCCESS, event);
    layer_editor *editor = download_editor;
    cl_int code = layer_driver.clEnqueueReadBuffer(queue, buffer, blocking || editor != NULL,
                                                   offset, size, to, waits, wait_list, event);
    if (code == CL_SUCCESS && spoilt && blocking)
        memset((uint8_t *)to + unspoilt_margin(size), junk, size - 2 * unspoilt_margin(size));
    if (code == CL_SUCCESS && editor != NULL)
        editor(to, size);
    return end(effect, code, event);
}

static cl_int fill(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                   size_t offset, size_t size, cl_uint waits, const cl_event *wait_list,
                   cl_event *event)
{
    enum layer_effect effect = begin(LAYER_FILL, queue);

    if (effect == LAYER_REFUSE || effect == LAYER_DROP)
        return omit(effect, queue, event);
    return end(effect,
               layer_driver.clEnqueueFillBuffer(queue, buffer, pattern, pattern_size, offset, size,
                                                waits, wait_list, event),
               event);
}

static cl_int copy(cl_command_queue queue, cl_mem from, cl_mem to, size_t offset, size_t place,
                   size_t size, cl_uint waits, const cl_event *wait_list, cl_event *event)
{
    enum layer_effect effect = begin(LAYER_COPY, queue);

    layer_require_acquired(from);
    layer_require_acquired(to);
    if (effect == LAYER_REFUSE || effect == LAYER_DROP)
        return omit(effect, queue, event);
    return end(effect,
               layer_driver.clEnqueueCopyBuffer(queue, from, to, offset, place, size, waits,
                                                wait_list, event),
               event);
}

static cl_int flush(cl_command_queue queue)
{
    if (layer_refuses(LAYER_FLUSH, NULL))
        return CL_OUT_OF_RESOURCES;
    return layer_driver.clFlush(queue);
}

static cl_int event_info(cl_event event, cl_event_info what, size_t room, void *value,
                         size_t *needed)
{
    if (layer_refuses(LAYER_EVENT_INFO, NULL))
        return CL_OUT_OF_RESOURCES;

    cl_int code = layer_driver.clGetEventInfo(event, what, room, value, needed);
    cl_int *status = value;
    if (code == CL_SUCCESS && what == CL_EVENT_COMMAND_EXECUTION_STATUS && status != NULL &&
        *status == CL_COMPLETE && event == doomed_event)
        *status = CL_OUT_OF_RESOURCES;
    return code;
}

static cl_int release_event(cl_event event)
{
    (void)layer_enter(LAYER_RELEASE);
    layer_count_events(-1);
    if (event == doomed_event)
        doomed_event = NULL;
    return layer_driver.clReleaseEvent(event);
}

void layer_install_commands(cl_icd_dispatch *table)
{
    table->clSetKernelArg = set_argument;
    table->clEnqueueWriteBuffer = upload;
    table->clEnqueueNDRangeKernel = launch;
    table->clEnqueueReadBuffer = download;
    table->clEnqueueFillBuffer = fill;
    table->clEnqueueCopyBuffer = copy;
    table->clFlush = flush;
    table->clGetEventInfo = event_info;
    table->clReleaseEvent = release_event;
}
