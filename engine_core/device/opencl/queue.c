/* The functions that take a command run on the driver thread, and so does all that they call. */
#include "engine_core/device/opencl/queue.h"

#include "engine_core/device/opencl/import.h"
#include "engine_core/device/opencl/kernel.h"

#include <openssl/crypto.h>
#include <string.h>

/* A transfer's kernel and two downloads follow its last copies. */
enum { MOST_COPIES = 8, MAX_STEPS = MOST_COPIES + 3 };

/* A GPU interleaves its uploads, so many at once end together, and the downloads have nothing to do
 * until then. No patient upload begins while this much is on its way. */
static const size_t enough_uploading = 2 * CLAES_WIDE_BATCH;

struct claes_queue {
    struct claes_cl_context *context;
    struct claes_command command;
    size_t capacity, sums_capacity;
    cl_command_queue handle;
    cl_mem buffer, sums;
    struct claes_device_buffer window;
    size_t dirty_bytes, dirty_sums; /* How much of each. */
    struct claes_kernel_object kernels[CLAES_ALGORITHMS][CLAES_MAX_MODES];

    /* Copies of all that the driver thread needs, as it may outlive a caller that has timed out. */
    struct claes_transfer transfer;
    struct claes_launch launch;
    atomic_bool holds_key;
    struct copies {
        const struct claes_client_memory *memory; /* NULL once all are ordered. */
        struct claes_cutter left;
    } copies;

    struct flight {
        bool begun, launched, reads_sums;
        cl_command_queue elsewhere; /* Where the steps are, if not on the queue's own. */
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

static cl_int fill_with_zeros(struct claes_queue *queue, cl_mem buffer, size_t bytes,
                              cl_event *event)
{
    static const cl_uint zero;
    return claes_cl.clEnqueueFillBuffer(queue->handle, buffer, &zero, sizeof zero, 0, bytes, 0,
                                        NULL, event);
}

static bool release(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        for (size_t mode = 0; mode < CLAES_MAX_MODES; mode++) {
            if (queue->kernels[i][mode].handle != NULL)
                (void)claes_cl.clReleaseKernel(queue->kernels[i][mode].handle);
        }
    }
    (void)claes_import_release(queue->context, queue->handle, &queue->window,
                               &(struct claes_error){0});
    if (queue->sums != NULL)
        (void)claes_cl.clReleaseMemObject(queue->sums);
    if (queue->buffer != NULL)
        (void)claes_cl.clReleaseMemObject(queue->buffer);
    if (queue->handle != NULL)
        (void)claes_cl.clReleaseCommandQueue(queue->handle);
    return true;
}

static cl_mem new_buffer(struct claes_queue *queue, size_t bytes)
{
    const struct claes_cl_context *context = queue->context;
    struct claes_error *error = &queue->command.error;
    cl_int rc;
    cl_mem buffer = claes_cl.clCreateBuffer(context->handle, CL_MEM_READ_WRITE, bytes, NULL, &rc);
    if (buffer != NULL) {
        /* A driver may allocate only at a buffer's first use, and a full device must show here. */
        rc = fill_with_zeros(queue, buffer, sizeof(cl_uint), NULL);
        if (rc == CL_SUCCESS)
            return buffer;
        (void)claes_cl.clReleaseMemObject(buffer);
    }
    error->status = claes_cl_shortage(error, "clCreateBuffer", context->info.name, rc);
    return NULL;
}

static bool create(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    const struct claes_cl_context *context = queue->context;
    cl_int rc;
    queue->handle = claes_cl.clCreateCommandQueue(context->handle, context->info.handle, 0, &rc);
    if (queue->handle == NULL) {
        command->error.status =
            claes_cl_shortage(&command->error, "clCreateCommandQueue", context->info.name, rc);
        return true;
    }
    queue->buffer = new_buffer(queue, queue->capacity);
    return queue->buffer != NULL || release(command);
}

static bool create_sums(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    queue->sums = new_buffer(queue, queue->sums_capacity);
    return true;
}

static bool enlarge(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    cl_mem larger = new_buffer(queue, queue->capacity);
    if (larger == NULL)
        return true;
    (void)claes_cl.clReleaseMemObject(queue->buffer);
    queue->buffer = larger;
    return true;
}

static bool import_window(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    command->error.status =
        claes_import(queue->context, queue->handle, &queue->window, &command->error);
    return true;
}

/* For both threads. A launch that loses its key meanwhile has hung, so its output goes nowhere. */
static void wipe_key(struct claes_queue *queue)
{
    if (!atomic_exchange(&queue->holds_key, false))
        return;
    explicit_bzero(&queue->launch.key, sizeof queue->launch.key);
    explicit_bzero(&queue->launch.constants, sizeof queue->launch.constants);
    explicit_bzero(&queue->launch.counter, sizeof queue->launch.counter);
}

static cl_event *next_event(struct claes_queue *queue, const char *name)
{
    queue->command.activity = queue->flight.names[queue->flight.ordered] = name;
    return &queue->flight.events[queue->flight.ordered];
}

static void flush(struct claes_queue *queue)
{
    cl_command_queue elsewhere = queue->flight.elsewhere;
    (void)check(queue, "clFlush", claes_cl.clFlush(elsewhere != NULL ? elsewhere : queue->handle));
}

static size_t sums_bytes(const struct claes_queue *queue)
{
    return queue->launch.teams.sums_bytes;
}

static bool order_read(struct claes_queue *queue, cl_mem buffer, size_t bytes, uint8_t *to)
{
    cl_int rc = claes_cl.clEnqueueReadBuffer(queue->handle, buffer, CL_FALSE, 0, bytes, to, 0, NULL,
                                             next_event(queue, "a download"));
    queue->flight.ordered += check(queue, "clEnqueueReadBuffer", rc);
    return rc == CL_SUCCESS;
}

static void order_download(struct claes_queue *queue)
{
    struct claes_transfer *transfer = &queue->transfer;
    struct flight *flight = &queue->flight;
    if (sums_bytes(queue) > 0 && sound(queue) && !claes_command_hung(&queue->command))
        flight->reads_sums = order_read(queue, queue->sums, sums_bytes(queue), transfer->sums);
    if (transfer->download != NULL && sound(queue) &&
        claes_command_begin_writing(&queue->command)) {
        flight->staging = transfer->cautious ? NULL : transfer->download;
        if (!order_read(queue, queue->buffer, transfer->bytes, transfer->download))
            claes_command_cancel_writing(&queue->command);
    }
    transfer->download = NULL;
}

static void order_transfer(struct claes_queue *queue)
{
    const struct claes_transfer *transfer = &queue->transfer;
    struct claes_launch *launch = &queue->launch;
    struct flight *flight = &queue->flight;
    flight->launched = true;
    if (sums_bytes(queue) > queue->dirty_sums)
        queue->dirty_sums = sums_bytes(queue);

    if (transfer->upload != NULL) {
        cl_int rc = claes_cl.clEnqueueWriteBuffer(queue->handle, queue->buffer, CL_FALSE, 0,
                                                  transfer->bytes, transfer->upload, 0, NULL,
                                                  next_event(queue, "an upload"));
        flight->ordered += check(queue, "clEnqueueWriteBuffer", rc);
    }
    if (launch->mode != NULL && sound(queue) && !claes_command_hung(&queue->command)) {
        struct claes_kernel_object *kernel =
            &queue->kernels[launch->algorithm->id][launch->mode->place];
        flight->ordered +=
            claes_kernel_launch(queue->context, kernel, launch, next_event(queue, "a kernel"),
                                &queue->command.error) == CLAES_OK;
    }
    wipe_key(queue);
    if (!transfer->cautious)
        order_download(queue);
    flush(queue);
}

static void order_wipe(struct claes_queue *queue, bool awaited)
{
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        for (size_t mode = 0; mode < CLAES_MAX_MODES; mode++) {
            struct claes_error err;
            if (claes_kernel_wipe(queue->context, &queue->kernels[i][mode], &err) != CLAES_OK)
                queue->command.error = err;
        }
    }
    const struct {
        cl_mem buffer;
        size_t bytes;
    } dirty[] = {{queue->buffer, queue->dirty_bytes}, {queue->sums, queue->dirty_sums}};
    for (size_t i = 0; i < 2 && dirty[i].bytes > 0; i++) {
        cl_int rc = fill_with_zeros(queue, dirty[i].buffer, dirty[i].bytes,
                                    awaited ? next_event(queue, "a wipe") : NULL);
        queue->flight.ordered += check(queue, "clEnqueueFillBuffer", rc) && awaited;
    }
    if (queue->dirty_bytes > 0)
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

/* A few at a time, each with its event. They go into the queue's buffer unless the flight is on
 * another queue. */
static void order_copies(struct claes_queue *queue)
{
    struct copies *copies = &queue->copies;
    struct flight *flight = &queue->flight;
    for (struct claes_span part; copies->memory != NULL && flight->ordered < MOST_COPIES;) {
        if (!sound(queue) || claes_command_hung(&queue->command) ||
            !claes_cutter_next(&copies->left, &part)) {
            copies->memory = NULL;
            break;
        }
        cl_mem theirs = copies->memory->buffers[part.buffer].handle;
        size_t offset = (size_t)part.offset, place = (size_t)part.place, bytes = (size_t)part.bytes;
        cl_event *event = next_event(queue, "a copy");
        cl_int rc = flight->elsewhere != NULL
                        ? claes_cl.clEnqueueCopyBuffer(flight->elsewhere, queue->buffer, theirs,
                                                       offset, place, bytes, 0, NULL, event)
                        : claes_cl.clEnqueueCopyBuffer(queue->handle, theirs, queue->buffer, place,
                                                       offset, bytes, 0, NULL, event);
        flight->ordered += check(queue, "clEnqueueCopyBuffer", rc);
    }
}

static bool step_transfer(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    struct flight *flight = &queue->flight;
    if (flight->begun && !all_ended(queue))
        return false;
    size_t *uploading = &queue->context->uploading_bytes;
    if (!flight->begun && queue->transfer.patient) {
        if (*uploading >= enough_uploading && !queue->context->driver.hung)
            return false;
        *uploading += queue->transfer.bytes;
    }
    if (!flight->begun || !flight->launched) {
        *flight = (struct flight){.begun = true, .began = claes_now()};
        if (queue->transfer.bytes > queue->dirty_bytes)
            queue->dirty_bytes = queue->transfer.bytes;
        order_copies(queue);
        if (queue->copies.memory == NULL)
            order_transfer(queue);
        else
            flush(queue);
        return false;
    }
    if (queue->transfer.download != NULL) {
        *uploading -= queue->transfer.patient ? queue->transfer.bytes : 0;
        order_download(queue);
        flush(queue);
        return false;
    }
    flight->seconds = claes_now() - flight->began;
    return true;
}

static bool step_scatter(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    if (queue->flight.begun && !all_ended(queue))
        return false;
    if (queue->copies.memory == NULL)
        return true;
    queue->flight = (struct flight){.begun = true, .elsewhere = queue->copies.memory->queue};
    order_copies(queue);
    flush(queue);
    return false;
}

static bool step_wipe(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    if (!queue->flight.begun) {
        queue->flight = (struct flight){.begun = true};
        order_wipe(queue, true);
    }
    if (!all_ended(queue))
        return false;
    if (sound(queue))
        queue->dirty_bytes = queue->dirty_sums = 0;
    return true;
}

static void wipe_after_hang(struct claes_command *command)
{
    struct claes_queue *queue = command->object;
    if (!queue->flight.begun) /* It is the last command's, whose download may have been shorter. */
        queue->flight = (struct flight){0};
    queue->flight.elsewhere = NULL;
    order_wipe(queue, false);
    /* Zeros follow a download that lands after the host has wiped its memory. */
    if (queue->flight.reads_sums)
        (void)claes_cl.clEnqueueReadBuffer(queue->handle, queue->sums, CL_FALSE, 0,
                                           sums_bytes(queue), queue->transfer.sums, 0, NULL, NULL);
    if (queue->flight.staging != NULL)
        (void)claes_cl.clEnqueueReadBuffer(queue->handle, queue->buffer, CL_FALSE, 0,
                                           queue->transfer.bytes, queue->flight.staging, 0, NULL,
                                           NULL);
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

enum claes_status claes_queue_add_sums(struct claes_queue *queue, size_t bytes,
                                       struct claes_error *err)
{
    if (queue->sums != NULL)
        return CLAES_OK;
    queue->sums_capacity = bytes;
    post(queue, create_sums, "an allocation", 1);
    return claes_queue_wait(queue, err) == CLAES_DONE ? CLAES_OK : err->status;
}

enum claes_status claes_queue_enlarge(struct claes_queue *queue, size_t bytes,
                                      struct claes_error *err)
{
    if (queue->dirty_bytes > 0) {
        claes_queue_start_wipe(queue);
        if (claes_queue_wait(queue, err) != CLAES_DONE)
            return err->status;
    }
    queue->capacity = bytes;
    post(queue, enlarge, "an allocation", 1);
    return claes_queue_wait(queue, err) == CLAES_DONE ? CLAES_OK : err->status;
}

enum claes_status claes_queue_add_window(struct claes_queue *queue,
                                         const struct claes_device_buffer *window,
                                         struct claes_error *err)
{
    if (queue->window.handle != NULL)
        return CLAES_OK;
    queue->window = *window;
    post(queue, import_window, "sharing memory", 1);
    return claes_queue_wait(queue, err) == CLAES_DONE ? CLAES_OK : err->status;
}

void claes_queue_free(struct claes_queue *queue)
{
    if (queue != NULL &&
        (claes_driver_release(&queue->context->driver, &queue->command, release, queue) ||
         !claes_queue_hung(queue)))
        OPENSSL_free(queue);
}

static void plan_copies(struct claes_queue *queue, const struct claes_copies *wanted)
{
    struct copies *copies = &queue->copies;
    copies->memory = wanted->memory;
    if (wanted->memory == NULL)
        return;
    struct claes_spans spans = wanted->memory->spans;
    spans.first += wanted->first_span;
    copies->left = claes_cutter_of(spans, wanted->offset, wanted->bytes);
}

void claes_queue_start(struct claes_queue *queue, const struct claes_transfer *transfer)
{
    const struct claes_piece *piece = transfer->piece;
    struct claes_launch *launch = &queue->launch;
    bool has_input = transfer->upload != NULL || transfer->gather.memory != NULL;
    queue->transfer = *transfer;
    plan_copies(queue, &transfer->gather);
    *launch = (struct claes_launch){.queue = queue->handle,
                                    .in = has_input ? queue->buffer : NULL,
                                    .out = queue->buffer,
                                    .sums = queue->sums};
    if (transfer->source != NULL)
        launch->in = transfer->source->buffer;
    if (transfer->windowed) {
        *(transfer->upload != NULL ? &launch->out : &launch->in) = queue->window.handle;
        launch->teams.plaintext_place = transfer->window_place;
    }
    if (piece != NULL) {
        claes_launch_describe(launch, &queue->context->info, piece, transfer->one_team);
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

void claes_queue_start_scatter(struct claes_queue *queue, struct claes_copies copies)
{
    plan_copies(queue, &copies);
    post(queue, step_scatter, "a copy", 1);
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

bool claes_queue_join(struct claes_queue *queue, struct claes_piece *piece)
{
    if (sums_bytes(queue) == 0)
        return true;
    bool right = piece->request->mode->join(piece, &queue->launch.teams, queue->transfer.sums);
    explicit_bzero(queue->transfer.sums, sums_bytes(queue));
    return right;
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
