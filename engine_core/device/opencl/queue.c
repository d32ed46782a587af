/* The functions that take a command run on the driver thread, and so does all that they call. */
#include "engine_core/device/opencl/queue.h"

#include "engine_core/device/opencl/kernel.h"

#include <openssl/crypto.h>
#include <string.h>

enum { MAX_STEPS = 3 };

struct claes_queue {
    struct claes_cl_context *context;
    struct claes_command command;
    size_t capacity;
    cl_command_queue handle;
    cl_mem buffer;
    size_t dirty_bytes; /* Of the buffer. */
    struct claes_kernel_object kernels[CLAES_ALGORITHMS][CLAES_MODES];

    /* Copies of all that the driver thread needs, as it may outlive a caller that has timed out. */
    struct claes_transfer transfer;
    struct claes_launch launch;
    atomic_bool holds_key;

    struct flight {
        bool begun;
        cl_event events[MAX_STEPS];
        const char *names[MAX_STEPS];
        unsigned ordered, ended;
        uint8_t *staging; /* Where a download is bound for, unless that is the caller's memory. */
        double began, seconds;
    } flight;
};

static bool sound(const struct claes_queue *queue)
{
    return queue->command.error.status == CLAES_OK;
}

/* Keeps the command's first error, and says whether this call succeeded. */
static bool check(struct claes_queue *queue, const char *call, cl_int rc)
{
    struct claes_error *error = &queue->command.error;
    if (rc != CL_SUCCESS && sound(queue))
        error->status = claes_cl_fail(error, call, queue->context->info.name, rc);
    return rc == CL_SUCCESS;
}

static cl_int fill_with_zeros(struct claes_queue *queue, size_t bytes, cl_event *event)
{
    static const cl_uint zero;
    return claes_cl.clEnqueueFillBuffer(queue->handle, queue->buffer, &zero, sizeof zero, 0, bytes,
                                        0, NULL, event);
}

static bool release(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        for (size_t mode = 0; mode < CLAES_MODES; mode++) {
            if (queue->kernels[i][mode].handle != NULL)
                (void)claes_cl.clReleaseKernel(queue->kernels[i][mode].handle);
        }
    }
    if (queue->buffer != NULL)
        (void)claes_cl.clReleaseMemObject(queue->buffer);
    if (queue->handle != NULL)
        (void)claes_cl.clReleaseCommandQueue(queue->handle);
    return true;
}

static bool create(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    const struct claes_cl_context *context = queue->context;
    const char *call = "clCreateCommandQueue";
    cl_int rc;
    queue->handle = claes_cl.clCreateCommandQueue(context->handle, context->info.handle, 0, &rc);
    if (queue->handle != NULL) {
        call = "clCreateBuffer";
        queue->buffer =
            claes_cl.clCreateBuffer(context->handle, CL_MEM_READ_WRITE, queue->capacity, NULL, &rc);
    }
    /* A driver may allocate only at a buffer's first use, and a full device must show here. */
    if (queue->buffer != NULL)
        rc = fill_with_zeros(queue, sizeof(cl_uint), NULL);
    if (queue->buffer == NULL || rc != CL_SUCCESS) {
        (void)release(command);
        command->error.status = claes_cl_shortage(&command->error, call, context->info.name, rc);
    }
    return true;
}

/* For both threads. A launch that loses its key meanwhile has hung, so its output goes nowhere. */
static void wipe_key(struct claes_queue *queue)
{
    if (atomic_exchange(&queue->holds_key, false))
        explicit_bzero(&queue->launch.key, sizeof queue->launch.key);
}

static cl_event *next_event(struct claes_queue *queue, const char *name)
{
    queue->command.activity = queue->flight.names[queue->flight.ordered] = name;
    return &queue->flight.events[queue->flight.ordered];
}

static void flush(struct claes_queue *queue)
{
    (void)check(queue, "clFlush", claes_cl.clFlush(queue->handle));
}

static void order_download(struct claes_queue *queue)
{
    struct claes_transfer *transfer = &queue->transfer;
    if (transfer->download != NULL && sound(queue) &&
        claes_command_begin_writing(&queue->command)) {
        queue->flight.staging = transfer->cautious ? NULL : transfer->download;
        cl_int rc = claes_cl.clEnqueueReadBuffer(queue->handle, queue->buffer, CL_FALSE, 0,
                                                 transfer->bytes, transfer->download, 0, NULL,
                                                 next_event(queue, "a download"));
        if (check(queue, "clEnqueueReadBuffer", rc))
            queue->flight.ordered++;
        else
            claes_command_cancel_writing(&queue->command);
    }
    transfer->download = NULL;
}

static void order_transfer(struct claes_queue *queue)
{
    const struct claes_transfer *transfer = &queue->transfer;
    struct claes_launch *launch = &queue->launch;
    struct flight *flight = &queue->flight;
    if (transfer->bytes > queue->dirty_bytes)
        queue->dirty_bytes = transfer->bytes;

    if (transfer->upload != NULL) {
        cl_int rc = claes_cl.clEnqueueWriteBuffer(queue->handle, queue->buffer, CL_FALSE, 0,
                                                  transfer->bytes, transfer->upload, 0, NULL,
                                                  next_event(queue, "an upload"));
        flight->ordered += check(queue, "clEnqueueWriteBuffer", rc);
    }
    if (launch->mode != NULL && sound(queue) && !claes_command_hung(&queue->command)) {
        struct claes_kernel_object *kernel =
            &queue->kernels[launch->algorithm->id][launch->mode->id];
        flight->ordered +=
            claes_kernel_launch(queue->context, kernel, launch, next_event(queue, "a kernel"),
                                &queue->command.error) == CLAES_OK;
    }
    wipe_key(queue);
    if (!transfer->cautious)
        order_download(queue);
    flush(queue);
}

static void order_wipe(struct claes_queue *queue, cl_event *event)
{
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        for (size_t mode = 0; mode < CLAES_MODES; mode++) {
            struct claes_error err;
            if (claes_kernel_wipe(queue->context, &queue->kernels[i][mode], &err) != CLAES_OK)
                queue->command.error = err;
        }
    }
    if (queue->dirty_bytes == 0)
        return;
    cl_int rc = fill_with_zeros(queue, queue->dirty_bytes, event);
    queue->flight.ordered += check(queue, "clEnqueueFillBuffer", rc) && event != NULL;
    flush(queue);
}

/* Whether every step ordered so far has ended. Each one's status counts: a queue may go on after a
 * step has failed. */
static bool all_ended(struct claes_queue *queue)
{
    struct flight *flight = &queue->flight;
    for (; flight->ended < flight->ordered; flight->ended++) {
        const char *name = flight->names[flight->ended];
        cl_int state;
        if (queue->command.activity != name)
            queue->command.activity = name;
        cl_int rc =
            claes_cl.clGetEventInfo(flight->events[flight->ended],
                                    CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        if (!check(queue, "clGetEventInfo", rc) || state > CL_COMPLETE) {
            if (!sound(queue))
                flush(queue); /* It may be the flush that failed. */
            return false;
        }
        (void)check(queue, name, state);
        (void)claes_cl.clReleaseEvent(flight->events[flight->ended]);
    }
    return true;
}

static bool step_transfer(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    struct flight *flight = &queue->flight;
    if (!flight->begun) {
        *flight = (struct flight){.begun = true, .began = claes_now()};
        order_transfer(queue);
        return false;
    }
    if (!all_ended(queue))
        return false;
    if (queue->transfer.download != NULL) {
        order_download(queue);
        flush(queue);
        return false;
    }
    flight->seconds = claes_now() - flight->began;
    return true;
}

static bool step_wipe(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    if (!queue->flight.begun) {
        queue->flight = (struct flight){.begun = true};
        order_wipe(queue, next_event(queue, "a wipe"));
    }
    if (!all_ended(queue))
        return false;
    if (sound(queue))
        queue->dirty_bytes = 0;
    return true;
}

static void wipe_after_hang(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    order_wipe(queue, NULL);
    if (queue->flight.staging == NULL)
        return;
    /* Zeros follow a download that lands after the host has wiped its memory. */
    (void)claes_cl.clEnqueueReadBuffer(queue->handle, queue->buffer, CL_FALSE, 0,
                                       queue->transfer.bytes, queue->flight.staging, 0, NULL, NULL);
    flush(queue);
}

static void post(struct claes_queue *queue, claes_step_fn *step, const char *activity,
                 double timeouts)
{
    queue->flight.begun = false;
    queue->command.activity = activity;
    claes_driver_post(&queue->context->driver, &queue->command, step, timeouts);
}

enum claes_status claes_queue_new(struct claes_cl_context *context, size_t bytes,
                                  struct claes_queue **queue, struct claes_error *err)
{
    struct claes_queue *made = OPENSSL_zalloc(sizeof *made);
    if (made == NULL)
        return claes_fail(err, CLAES_E_SHORTAGE, "out of memory for a device queue");
    made->context = context;
    made->capacity = bytes;
    made->command.object = made;
    post(made, create, "an allocation", 1);
    enum claes_progress progress = claes_queue_wait(made, err);
    if (progress == CLAES_FAILED)
        OPENSSL_free(made);
    if (progress != CLAES_DONE)
        return err->status;
    made->command.clean_up = wipe_after_hang;
    *queue = made;
    return CLAES_OK;
}

void claes_queue_free(struct claes_queue *queue)
{
    if (queue != NULL &&
        (claes_driver_release(&queue->context->driver, &queue->command, release, queue) ||
         !claes_queue_hung(queue)))
        OPENSSL_free(queue);
}

void claes_queue_start(struct claes_queue *queue, const struct claes_transfer *transfer)
{
    const struct claes_piece *piece = transfer->piece;
    struct claes_launch *launch = &queue->launch;
    queue->transfer = *transfer;
    *launch = (struct claes_launch){.bytes = transfer->bytes,
                                    .queue = queue->handle,
                                    .in = transfer->upload != NULL ? queue->buffer : NULL,
                                    .out = queue->buffer,
                                    .one_team = transfer->one_team};
    if (transfer->source != NULL)
        launch->in = transfer->source->buffer;
    if (piece != NULL) {
        launch->algorithm = piece->request->algorithm;
        launch->mode = piece->request->mode;
        launch->key = *piece->request->key;
        launch->counter = piece->counter;
        queue->holds_key = true;
    }
    queue->command.patient = transfer->patient;
    post(queue, step_transfer, "a transfer", transfer->first_run ? 3 : 1);
}

void claes_queue_start_wipe(struct claes_queue *queue)
{
    queue->command.patient = false;
    post(queue, step_wipe, "a wipe", 1);
}

static enum claes_progress wipe_unused_key(struct claes_queue *queue, enum claes_progress progress)
{
    if (progress != CLAES_BUSY)
        wipe_key(queue);
    return progress;
}

enum claes_progress claes_queue_poll(struct claes_queue *queue, struct claes_error *err)
{
    return wipe_unused_key(queue, claes_driver_poll(&queue->context->driver, &queue->command, err));
}

enum claes_progress claes_queue_wait(struct claes_queue *queue, struct claes_error *err)
{
    return wipe_unused_key(queue, claes_driver_wait(&queue->context->driver, &queue->command, err));
}

void claes_queue_pause(struct claes_queue *queue, double since)
{
    claes_command_pause(&queue->command, since);
}

double claes_queue_seconds(const struct claes_queue *queue)
{
    return queue->flight.seconds;
}

bool claes_queue_wrote(const struct claes_queue *queue)
{
    return claes_command_wrote(&queue->command);
}

bool claes_queue_hung(const struct claes_queue *queue)
{
    return claes_command_hung(&queue->command);
}

void claes_queue_abandon(struct claes_queue *queue)
{
    (void)claes_driver_abandon(&queue->context->driver, &queue->command);
}
