#include "engine_core/device/probe.h"

#include "engine_core/base/util.h"
#include "engine_core/device/kept.h"
#include "engine_core/device/opencl/pin.h"
#include "engine_core/device/opencl/queue.h"

#include <sys/mman.h>

static enum claes_status run(struct claes_queue *queue, struct claes_transfer transfer,
                             struct claes_error *err)
{
    transfer.first_run = true; /* These may be far larger than a batch. */
    claes_queue_start(queue, &transfer);
    return claes_queue_wait(queue, err) == CLAES_DONE ? CLAES_OK : err->status;
}

enum claes_status claes_probe_kernel(struct claes_cl_context *context, struct claes_piece *piece,
                                     unsigned runs, double seconds[], struct claes_error *err)
{
    struct claes_queue *source = NULL;
    struct claes_queue *queue = NULL;
    size_t bytes = piece->bytes;
    enum claes_status status = claes_queue_new(context, bytes, &source, err);
    if (status == CLAES_OK)
        status = claes_queue_new(context, bytes, &queue, err);
    size_t chunk_bytes = piece->request->mode->chunk_bytes;
    size_t sums_bytes =
        CLAES_ALL_SUMS_BYTES + (chunk_bytes != 0 ? bytes / chunk_bytes * CLAES_SUM_BYTES : 0);
    uint8_t *sums = NULL;
    struct claes_pin *pin = NULL;
    if (status == CLAES_OK && piece->request->mode->join != NULL) {
        sums = claes_map(sums_bytes);
        status = sums != NULL
                     ? claes_queue_add_sums(queue, sums_bytes, err)
                     : claes_fail(err, CLAES_E_SHORTAGE, "out of memory for timing the kernel");
    }
    if (status == CLAES_OK && sums != NULL) {
        (void)madvise(sums, sums_bytes, MADV_DONTFORK);
        status = claes_pin_new(context, sums, sums_bytes, CLAES_PIN_BY_DRIVER_THREAD, &pin, err);
    }
    if (status == CLAES_OK)
        status = run(source, (struct claes_transfer){.upload = piece->in, .bytes = bytes}, err);

    for (unsigned i = 0; i <= runs && status == CLAES_OK; i++) {
        status = run(
            queue,
            (struct claes_transfer){.piece = piece, .source = source, .sums = sums, .bytes = bytes},
            err);
        double began = claes_now();
        if (status == CLAES_OK && !claes_queue_join(queue, piece))
            status = claes_fail(err, CLAES_E_DEVICE, "%s returned a wrong hash",
                                claes_cl_info(context)->name);
        if (i > 0 && status == CLAES_OK)
            seconds[i - 1] = claes_queue_seconds(queue) + (claes_now() - began);
    }
    if (status == CLAES_OK && piece->out != NULL)
        status = run(queue, (struct claes_transfer){.download = piece->out, .bytes = bytes}, err);
    claes_queue_free(queue);
    claes_queue_free(source);
    if (sums != NULL && claes_pin_free(pin) && !claes_cl_hung(context))
        munmap(sums, sums_bytes);
    return status;
}

/* Two queues a direction, so that the next transfer is always waiting. Even ones upload. */
enum { BUS_QUEUES = 4 };
enum { UP = 1, DOWN = 2 };

struct bus_probe {
    struct claes_queue *queues[BUS_QUEUES];
    uint8_t *memory;
    size_t batch;
    size_t batches; /* In `memory`, for each queue. */
};

static enum claes_status time_bus(const struct bus_probe *probe, unsigned directions, size_t rounds,
                                  double *rate, struct claes_error *err)
{
    size_t started[BUS_QUEUES] = {0};
    bool busy[BUS_QUEUES] = {false};
    enum claes_status status = CLAES_OK;
    double start = claes_now();
    double progress_at = start;
    for (bool any = true; any; claes_back_off(progress_at)) {
        any = false;
        for (size_t i = 0; i < BUS_QUEUES; i++) {
            enum claes_progress progress =
                busy[i] ? claes_queue_poll(probe->queues[i], err) : CLAES_DONE;
            if (progress == CLAES_FAILED || progress == CLAES_HUNG)
                status = err->status;
            busy[i] = progress == CLAES_BUSY;
            if (!busy[i] && status == CLAES_OK && started[i] < rounds &&
                (directions & (i % 2 == 0 ? UP : DOWN)) != 0) {
                uint8_t *batch = probe->memory +
                                 (i * probe->batches + started[i] % probe->batches) * probe->batch;
                claes_queue_start(probe->queues[i],
                                  &(struct claes_transfer){.upload = i % 2 == 0 ? batch : NULL,
                                                           .download = i % 2 == 0 ? NULL : batch,
                                                           .bytes = probe->batch});
                started[i]++;
                busy[i] = true;
                progress_at = claes_now();
            }
            any |= busy[i];
        }
    }
    *rate = 2.0 * (double)rounds * (double)probe->batch / (claes_now() - start);
    return status;
}

enum claes_status claes_probe_bus(struct claes_cl_context *context, size_t bytes, size_t batch,
                                  bool distinct, struct claes_bus *bus, struct claes_error *err)
{
    size_t rounds = (bytes + 2 * batch - 1) / (2 * batch);
    struct bus_probe probe = {.batch = batch, .batches = distinct ? rounds : 1};
    size_t total = BUS_QUEUES * probe.batches * batch;
    probe.memory = claes_map(total);
    if (probe.memory == NULL)
        return claes_fail(err, CLAES_E_SHORTAGE, "out of memory for timing the bus");
    (void)madvise(probe.memory, total, MADV_DONTFORK);
    claes_fill(probe.memory, total, 0);

    struct claes_pin *pin = NULL;
    enum claes_status status =
        claes_pin_new(context, probe.memory, total, CLAES_PIN_BY_DRIVER_THREAD, &pin, err);
    for (size_t i = 0; i < BUS_QUEUES && status == CLAES_OK; i++)
        status = claes_queue_new(context, batch, &probe.queues[i], err);

    const struct {
        unsigned directions;
        size_t rounds;
        double *rate;
    } passes[] = {
        {UP | DOWN, 1, &bus->duplex}, /* A warm-up. */
        {UP, rounds, &bus->write},
        {DOWN, rounds, &bus->read},
        {UP | DOWN, rounds, &bus->duplex},
    };
    for (size_t i = 0; i < CLAES_COUNT_OF(passes) && status == CLAES_OK; i++)
        status = time_bus(&probe, passes[i].directions, passes[i].rounds, passes[i].rate, err);

    for (size_t i = 0; i < BUS_QUEUES; i++)
        claes_queue_free(probe.queues[i]);
    if (claes_pin_free(pin))
        munmap(probe.memory, total);
    return status;
}
