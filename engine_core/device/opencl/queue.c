/* Runs transfers and follows their events. Nothing here blocks in the driver, where a hung device
 * could hold the caller for ever. */
#include "engine_core/base/util.h"
#include "engine_core/device/opencl/kernel.h"

#include <math.h>
#include <openssl/crypto.h>

enum { MAX_STEPS = 3 };

struct claes_queue {
    struct claes_device *device;
    cl_command_queue handle;
    cl_mem buffer;
    size_t dirty_bytes; /* Of the buffer. */
    struct claes_kernel_object kernels[CLAES_ALGORITHMS][CLAES_OP_COUNT];
    bool hung;

    struct flight {
        cl_event events[MAX_STEPS];
        const char *names[MAX_STEPS];
        unsigned ordered, ended;
        uint8_t *download; /* Still to be ordered. */
        size_t bytes;
        bool wrote;
        bool wipes;
        double timeout;
        double polled_at;
        double waited, waited_idle; /* In all, and since the device last completed anything. */
        unsigned completions;
    } flight;
    struct claes_error error; /* The first of this flight. */
};

enum claes_status claes_queue_new(struct claes_device *device, size_t bytes,
                                  struct claes_queue **queue, struct claes_error *err)
{
    struct claes_queue *made = OPENSSL_zalloc(sizeof *made);
    if (made == NULL)
        return claes_fail(err, CLAES_E_MEMORY, "out of memory for a device queue");
    made->device = device;

    /* Threads that the driver starts for the queue inherit the mask. */
    sigset_t before;
    claes_block_signals(&before);
    cl_int rc;
    made->handle = claes_cl.clCreateCommandQueue(device->context, device->info.handle, 0, &rc);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (made->handle != NULL)
        made->buffer =
            claes_cl.clCreateBuffer(device->context, CL_MEM_READ_WRITE, bytes, NULL, &rc);
    if (made->buffer == NULL) {
        const char *call = made->handle == NULL ? "clCreateCommandQueue" : "clCreateBuffer";
        claes_queue_free(made);
        return claes_cl_fail(err, call, device->info.name, rc);
    }
    *queue = made;
    return CLAES_OK;
}

void claes_queue_free(struct claes_queue *queue)
{
    if (queue == NULL)
        return;
    if (!queue->device->hung) {
        for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
            for (size_t op = 0; op < CLAES_OP_COUNT; op++) {
                if (queue->kernels[i][op].handle != NULL)
                    (void)claes_cl.clReleaseKernel(queue->kernels[i][op].handle);
            }
        }
        if (queue->buffer != NULL)
            (void)claes_cl.clReleaseMemObject(queue->buffer);
        if (queue->handle != NULL)
            (void)claes_cl.clReleaseCommandQueue(queue->handle);
    }
    OPENSSL_free(queue);
}

/* Threads take turns at the driver. Left to its own locks they put one another to sleep, and a call
 * takes several times as long. A turn is only advice: nobody waits for one longer than this. */
static const double longest_turn = 1e-3;

static bool take_turn(struct claes_device *device)
{
    double start = claes_now();
    device->at_the_driver++;
    while (device->calling || atomic_exchange(&device->calling, true)) {
        if (claes_now() - start > longest_turn)
            return false;
        claes_relax();
    }
    return true;
}

static void end_turn(struct claes_device *device, bool taken)
{
    if (taken)
        device->calling = false;
    device->at_the_driver--;
}

static bool sound(const struct claes_queue *queue)
{
    return queue->error.status == CLAES_OK;
}

/* Keeps the flight's first error, and says whether this call succeeded. */
static bool check(struct claes_queue *queue, const char *call, cl_int rc)
{
    if (rc != CL_SUCCESS && sound(queue))
        queue->error.status = claes_cl_fail(&queue->error, call, queue->device->info.name, rc);
    return rc == CL_SUCCESS;
}

static void take_off(struct claes_queue *queue, bool first_run)
{
    queue->error.status = CLAES_OK;
    queue->flight = (struct flight){
        .timeout = queue->device->settings->device_timeout * (first_run ? 3.0 : 1.0),
        .polled_at = claes_now(),
    };
}

static cl_event *next_event(struct claes_queue *queue, const char *name)
{
    queue->flight.names[queue->flight.ordered] = name;
    return &queue->flight.events[queue->flight.ordered];
}

static void flush(struct claes_queue *queue)
{
    (void)check(queue, "clFlush", claes_cl.clFlush(queue->handle));
}

static void order_download(struct claes_queue *queue)
{
    struct flight *flight = &queue->flight;
    if (flight->download != NULL && sound(queue)) {
        cl_int rc = claes_cl.clEnqueueReadBuffer(queue->handle, queue->buffer, CL_FALSE, 0,
                                                 flight->bytes, flight->download, 0, NULL,
                                                 next_event(queue, "a download"));
        flight->wrote = check(queue, "clEnqueueReadBuffer", rc);
        flight->ordered += flight->wrote;
    }
    flight->download = NULL;
}

void claes_queue_start(struct claes_queue *queue, const struct claes_transfer *transfer)
{
    struct flight *flight = &queue->flight;
    bool turn = take_turn(queue->device);
    take_off(queue, transfer->first_run);
    flight->download = transfer->download;
    flight->bytes = transfer->bytes;
    if (transfer->bytes > queue->dirty_bytes)
        queue->dirty_bytes = transfer->bytes;

    struct claes_launch launch = {.work = transfer->work,
                                  .bytes = transfer->bytes,
                                  .queue = queue->handle,
                                  .in = transfer->source != NULL ? transfer->source->buffer : NULL,
                                  .out = queue->buffer,
                                  .one_team = transfer->one_team};
    if (transfer->upload != NULL) {
        launch.in = queue->buffer;
        cl_int rc = claes_cl.clEnqueueWriteBuffer(queue->handle, queue->buffer, CL_FALSE, 0,
                                                  transfer->bytes, transfer->upload, 0, NULL,
                                                  next_event(queue, "an upload"));
        flight->ordered += check(queue, "clEnqueueWriteBuffer", rc);
    }
    if (launch.work != NULL && sound(queue)) {
        struct claes_kernel_object *kernel =
            &queue->kernels[launch.work->algorithm->id][launch.work->op];
        flight->ordered +=
            claes_kernel_launch(queue->device, kernel, &launch, next_event(queue, "a kernel"),
                                &queue->error) == CLAES_OK;
    }
    if (!transfer->cautious)
        order_download(queue);
    flush(queue);
    end_turn(queue->device, turn);
}

void claes_queue_start_wipe(struct claes_queue *queue)
{
    static const cl_uint zero;
    take_off(queue, false);
    queue->flight.wipes = true;
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        for (size_t op = 0; op < CLAES_OP_COUNT; op++) {
            struct claes_error err;
            if (claes_kernel_wipe(queue->device, &queue->kernels[i][op], &err) != CLAES_OK)
                queue->error = err;
        }
    }
    if (queue->dirty_bytes == 0)
        return;
    cl_int rc = claes_cl.clEnqueueFillBuffer(queue->handle, queue->buffer, &zero, sizeof zero, 0,
                                             queue->dirty_bytes, 0, NULL,
                                             queue->hung ? NULL : next_event(queue, "a wipe"));
    queue->flight.ordered += check(queue, "clEnqueueFillBuffer", rc) && !queue->hung;
    flush(queue);
}

/* Whether every command ordered so far has ended. Each one's status counts: a queue may go on after
 * a command has failed. */
static bool all_ended(struct claes_queue *queue)
{
    struct flight *flight = &queue->flight;
    for (; flight->ended < flight->ordered; flight->ended++) {
        cl_int state;
        cl_int rc =
            claes_cl.clGetEventInfo(flight->events[flight->ended],
                                    CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        if (!check(queue, "clGetEventInfo", rc) || state > CL_COMPLETE)
            return false;
        (void)check(queue, flight->names[flight->ended], state);
        (void)claes_cl.clReleaseEvent(flight->events[flight->ended]);
    }
    return true;
}

/* Only time spent watching counts, so a process that was stopped or asleep sees no hang. */
static bool timed_out(struct claes_queue *queue)
{
    struct flight *flight = &queue->flight;
    double now = claes_now();
    double step = fmin(now - flight->polled_at, 0.1);
    unsigned completions = atomic_load_explicit(&queue->device->completions, memory_order_relaxed);
    flight->waited += step;
    flight->waited_idle = completions == flight->completions ? flight->waited_idle + step : 0;
    flight->completions = completions;
    flight->polled_at = now;
    return flight->waited_idle > flight->timeout || flight->waited > 6 * flight->timeout;
}

static enum claes_progress still_running(struct claes_queue *queue, struct claes_error *err)
{
    if (!sound(queue))
        flush(queue); /* It may be the flush that failed. */
    if (!timed_out(queue))
        return CLAES_BUSY;

    const struct flight *flight = &queue->flight;
    claes_queue_abandon(queue);
    if (sound(queue))
        queue->error.status =
            claes_fail(&queue->error, CLAES_E_DEVICE, "%s on %s timed out after %.0f s",
                       flight->names[flight->ended], queue->device->info.name, flight->waited);
    *err = queue->error;
    return CLAES_HUNG;
}

static enum claes_progress look(struct claes_queue *queue, struct claes_error *err)
{
    if (!all_ended(queue))
        return still_running(queue, err);
    if (queue->flight.download != NULL) {
        order_download(queue);
        flush(queue);
        return CLAES_BUSY;
    }
    atomic_fetch_add_explicit(&queue->device->completions, 1, memory_order_relaxed);
    if (!sound(queue)) {
        *err = queue->error;
        return CLAES_FAILED;
    }
    if (queue->flight.wipes)
        queue->dirty_bytes = 0;
    return CLAES_DONE;
}

enum claes_progress claes_queue_poll(struct claes_queue *queue, struct claes_error *err)
{
    struct claes_device *device = queue->device;
    if (device->at_the_driver > 0 && claes_now() - queue->flight.polled_at < longest_turn)
        return CLAES_BUSY;
    bool turn = take_turn(device);
    enum claes_progress progress = look(queue, err);
    end_turn(device, turn);
    return progress;
}

enum claes_progress claes_queue_wait(struct claes_queue *queue, struct claes_error *err)
{
    double start = claes_now();
    enum claes_progress progress;
    while ((progress = claes_queue_poll(queue, err)) == CLAES_BUSY)
        claes_back_off(start);
    return progress;
}

bool claes_queue_wrote(const struct claes_queue *queue)
{
    return queue->flight.wrote;
}

bool claes_queue_hung(const struct claes_queue *queue)
{
    return queue->hung;
}

void claes_queue_abandon(struct claes_queue *queue)
{
    queue->hung = true;
    queue->device->hung = true;
}
