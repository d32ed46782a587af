#include "engine_core/schedule/probe.h"

#include "engine_core/base/util.h"
#include "engine_core/process/gate.h"
#include "engine_core/schedule/job.h"

#include <string.h>
#include <sys/mman.h>

struct claes_work claes_probe_work(const struct claes_engine *engine,
                                   const struct claes_cipher *cipher, bool encrypt,
                                   struct claes_key *key, size_t bytes)
{
    const struct claes_algorithm *algorithm = cipher->algorithm;
    struct claes_work work = {.algorithm = algorithm,
                              .routine = engine->routines[algorithm->id],
                              .op = claes_cipher_op(cipher, encrypt),
                              .key = key,
                              .counter = {.high = 1, .low = 0xfedcba98},
                              .bytes = bytes};
    memset(key, 0, sizeof *key);
    work.routine->expand(key, algorithm->known.key, algorithm->key_bytes,
                         work.op == CLAES_OP_DECRYPT);
    return work;
}

void claes_probe_fill(uint8_t *data, size_t bytes)
{
    for (size_t at = 0; at + sizeof(uint64_t) <= bytes; at += sizeof(uint64_t)) {
        uint64_t word = (at + 1) * UINT64_C(0x9e3779b97f4a7c15);
        word ^= word >> 29;
        memcpy(data + at, &word, sizeof word);
    }
}

static enum claes_status run(struct claes_queue *queue, struct claes_transfer transfer,
                             struct claes_error *err)
{
    transfer.first_run = true; /* These may be far larger than a chunk. */
    claes_queue_start(queue, &transfer);
    return claes_queue_wait(queue, err) == CLAES_DONE ? CLAES_OK : err->status;
}

enum claes_status claes_probe_kernel(struct claes_device *device, const struct claes_work *work,
                                     unsigned runs, double seconds[], struct claes_error *err)
{
    struct claes_queue *source = NULL;
    struct claes_queue *queue = NULL;
    size_t bytes = work->bytes;
    enum claes_status status = claes_queue_new(device, bytes, &source, err);
    if (status == CLAES_OK)
        status = claes_queue_new(device, bytes, &queue, err);
    if (status == CLAES_OK)
        status = run(source, (struct claes_transfer){.upload = work->in, .bytes = bytes}, err);

    for (unsigned i = 0; i <= runs && status == CLAES_OK; i++) {
        double start = claes_now();
        status = run(queue, (struct claes_transfer){.work = work, .source = source, .bytes = bytes},
                     err);
        if (i > 0)
            seconds[i - 1] = claes_now() - start;
    }
    if (status == CLAES_OK && work->out != NULL)
        status = run(queue, (struct claes_transfer){.download = work->out, .bytes = bytes}, err);
    claes_queue_free(queue);
    claes_queue_free(source);
    return status;
}

/* Two queues a direction, so that the next transfer is always waiting. Even ones upload. */
enum { BUS_QUEUES = 4 };
enum { UP = 1, DOWN = 2 };

struct bus_probe {
    struct claes_queue *queues[BUS_QUEUES];
    uint8_t *memory;
    size_t piece;
    size_t pieces; /* In `memory`, for each queue. */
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
                status = CLAES_E_DEVICE;
            busy[i] = progress == CLAES_BUSY;
            if (!busy[i] && status == CLAES_OK && started[i] < rounds &&
                (directions & (i % 2 == 0 ? UP : DOWN)) != 0) {
                uint8_t *piece =
                    probe->memory + (i * probe->pieces + started[i] % probe->pieces) * probe->piece;
                claes_queue_start(probe->queues[i],
                                  &(struct claes_transfer){.upload = i % 2 == 0 ? piece : NULL,
                                                           .download = i % 2 == 0 ? NULL : piece,
                                                           .bytes = probe->piece});
                started[i]++;
                busy[i] = true;
                progress_at = claes_now();
            }
            any |= busy[i];
        }
    }
    *rate = 2.0 * (double)rounds * (double)probe->piece / (claes_now() - start);
    return status;
}

enum claes_status claes_probe_bus(struct claes_device *device, size_t bytes, size_t piece,
                                  bool distinct, struct claes_bus *bus, struct claes_error *err)
{
    size_t rounds = (bytes + 2 * piece - 1) / (2 * piece);
    struct bus_probe probe = {.piece = piece, .pieces = distinct ? rounds : 1};
    size_t total = BUS_QUEUES * probe.pieces * piece;
    probe.memory = claes_map(total);
    if (probe.memory == NULL)
        return claes_fail(err, CLAES_E_MEMORY, "out of memory for timing the bus");
    (void)madvise(probe.memory, total, MADV_DONTFORK);
    claes_probe_fill(probe.memory, total);

    struct claes_pin *pin = NULL;
    enum claes_status status = claes_pin_new(device, probe.memory, total, &pin, err);
    for (size_t i = 0; i < BUS_QUEUES && status == CLAES_OK; i++)
        status = claes_queue_new(device, piece, &probe.queues[i], err);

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
    if (!claes_device_hung(device)) {
        claes_pin_free(pin);
        munmap(probe.memory, total);
    }
    return status;
}

enum claes_status claes_engine_time_bus(struct claes_engine *engine, size_t bytes,
                                        struct claes_bus *bus, struct claes_error *err)
{
    if (!engine->ran || engine->dropped || !claes_gate_enter())
        return claes_engine_refusal(engine, err);
    size_t piece = claes_clamp(bytes / 2, CLAES_KIB, 32 * CLAES_MIB);
    enum claes_status status = claes_probe_bus(engine->device, bytes, piece, true, bus, err);
    claes_gate_leave();
    return status;
}

enum claes_status claes_engine_time_kernel(struct claes_engine *engine,
                                           const struct claes_cipher *cipher, bool encrypt,
                                           size_t bytes, unsigned runs, double seconds[],
                                           struct claes_error *err)
{
    if (claes_engine_prepare(engine, cipher, CLAES_TESTED, err) != CLAES_OK)
        return err->status;
    uint8_t *memory = claes_map(2 * bytes);
    if (memory == NULL)
        return claes_fail(err, CLAES_E_MEMORY, "out of memory for timing the kernel");

    struct claes_key key;
    struct claes_job check = {.engine = engine,
                              .work = claes_probe_work(engine, cipher, encrypt, &key, bytes),
                              .plan = {.host_lanes = claes_engine_threads(engine)}};
    check.work.in = memory;
    check.work.out = memory + bytes;
    claes_probe_fill(memory, bytes);
    if (!claes_gate_enter()) {
        munmap(memory, 2 * bytes);
        return claes_gate_refusal(err);
    }
    enum claes_status status = claes_probe_kernel(engine->device, &check.work, runs, seconds, err);
    claes_gate_leave();
    if (claes_device_hung(engine->device))
        return claes_fail(err, CLAES_E_DEVICE, "%s hung", claes_engine_device_name(engine));

    check.work.out = memory;
    claes_job_run(&check);
    if (status == CLAES_OK && memcmp(memory, memory + bytes, bytes) != 0)
        status = claes_fail(err, CLAES_E_DEVICE, "the %s kernel on %s gave wrong bytes",
                            cipher->name, claes_engine_device_name(engine));
    munmap(memory, 2 * bytes);
    return status;
}
