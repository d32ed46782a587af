/* The part of engine.h that the command uses to look at rates and plans, and to time the device. */
#include "engine_core/engine.h"

#include "engine_core/base/util.h"
#include "engine_core/modes/chunks.h"
#include "engine_core/process/gate.h"
#include "engine_core/schedule/calibrate.h"
#include "engine_core/schedule/scheduler.h"

#include <string.h>
#include <sys/mman.h>

static struct claes_rating *rating_of(struct claes_engine *engine,
                                      const struct claes_cipher *cipher, bool encrypt)
{
    return claes_rating_of(claes_engine_scheduler(engine), cipher->algorithm,
                           claes_cipher_mode(cipher, encrypt));
}

static struct claes_device *device_of(struct claes_engine *engine)
{
    return claes_engine_scheduler(engine)->device;
}

static bool device_ready(struct claes_engine *engine, const struct claes_cipher *cipher)
{
    struct claes_generation *generation =
        claes_device_acquire(device_of(engine), cipher->algorithm);
    claes_generation_release(generation);
    return generation != NULL;
}

struct claes_footprint claes_engine_footprint(struct claes_engine *engine)
{
    struct claes_footprint footprint = {0};
    struct claes_generation *generation = claes_device_acquire(device_of(engine), NULL);
    if (generation != NULL)
        claes_slots_footprint(&generation->slots, &footprint.pinned, &footprint.device);
    claes_generation_release(generation);
    return footprint;
}

enum claes_status claes_engine_prepare(struct claes_engine *engine,
                                       const struct claes_cipher *cipher, bool encrypt,
                                       enum claes_readiness readiness, struct claes_error *err)
{
    claes_device_start(device_of(engine), cipher->algorithm, true);
    if (!device_ready(engine, cipher))
        return claes_device_refusal(device_of(engine), err);
    if (readiness == CLAES_TESTED)
        return CLAES_OK;
    return claes_rating_await(rating_of(engine, cipher, encrypt), readiness == CLAES_RATED_AFRESH,
                              err);
}

struct claes_rates claes_engine_rates(struct claes_engine *engine,
                                      const struct claes_cipher *cipher, bool encrypt)
{
    struct claes_rating *rating = rating_of(engine, cipher, encrypt);
    bool forced = claes_engine_settings(engine)->route == CLAES_ROUTE_DEVICE;
    bool with_device = device_ready(engine, cipher) && (forced || rating->measured);
    struct claes_rates rates = claes_rating_rates(rating);
    if (!with_device)
        rates.kernel = 0;
    return rates;
}

void claes_engine_assume_rates(struct claes_engine *engine, const struct claes_cipher *cipher,
                               bool encrypt, const struct claes_rates *rates)
{
    claes_rating_set(rating_of(engine, cipher, encrypt), rates);
}

struct claes_plan claes_engine_plan(struct claes_engine *engine, const struct claes_cipher *cipher,
                                    bool encrypt, size_t bytes, bool pinned)
{
    const struct claes_scheduler *scheduler = claes_engine_scheduler(engine);
    struct claes_rates rates = claes_engine_rates(engine, cipher, encrypt);
    struct claes_call call = {.bytes = bytes,
                              .keystream_only = claes_cipher_mode(cipher, encrypt)->keystream_only,
                              .route = scheduler->settings->route,
                              .pinned = pinned,
                              .threads = claes_engine_threads(engine),
                              .in_a_row = true,
                              .chunk_size = scheduler->settings->chunk_size};
    if (bytes >= scheduler->threshold)
        return claes_plan(&rates, &call);
    return (struct claes_plan){.host_lanes = 1, .seconds = (double)bytes / rates.host_cached};
}

enum claes_status claes_engine_measure_host(struct claes_engine *engine,
                                            const struct claes_cipher *cipher, bool encrypt,
                                            struct claes_rates *rates, struct claes_error *err)
{
    const struct claes_scheduler *scheduler = claes_engine_scheduler(engine);
    return claes_calibrate(scheduler->settings, cipher->algorithm,
                           claes_cipher_mode(cipher, encrypt), scheduler->pool,
                           &(struct claes_lease){0}, rates, err);
}

enum claes_status claes_engine_time_bus(struct claes_engine *engine, size_t bytes,
                                        struct claes_bus *bus, struct claes_error *err)
{
    struct claes_generation *generation = claes_device_acquire(device_of(engine), NULL);
    enum claes_status status;
    if (generation != NULL && claes_gate_enter()) {
        size_t batch = claes_clamp(bytes / 2, CLAES_KIB, 32 * CLAES_MIB);
        status = claes_probe_bus(generation->context, bytes, batch, true, bus, err);
        claes_gate_leave();
        if (status != CLAES_OK)
            claes_generation_report(generation, err);
    } else {
        status = claes_device_refusal(device_of(engine), err);
    }
    claes_generation_release(generation);
    return status;
}

/* `request` has its input, and its output lies just behind that. */
static enum claes_status time_kernel(struct claes_engine *engine,
                                     struct claes_generation *generation,
                                     struct claes_request *request, unsigned runs, double seconds[],
                                     struct claes_error *err)
{
    struct claes_piece whole = claes_piece_of(request, 0, request->bytes);
    if (claes_probe_kernel(generation->context, &whole, runs, seconds, err) != CLAES_OK) {
        claes_generation_report(generation, err);
        return err->status;
    }
    request->out -= request->bytes;
    /* Several lanes would cut messages apart. */
    unsigned lanes = request->mode->chunk_bytes != 0 ? 1 : claes_engine_threads(engine);
    struct claes_job check = {.request = request, .plan = {.host_lanes = lanes}};
    if (claes_job_run(&check, claes_engine_scheduler(engine)->pool, err) != CLAES_OK)
        return err->status;
    if (memcmp(request->out, whole.out, whole.bytes) != 0 ||
        memcmp(request->result, whole.result, sizeof whole.result) != 0)
        return claes_fail(err, CLAES_E_DEVICE, "the %s kernel on %s gave wrong bytes",
                          request->mode->name, claes_engine_device_name(engine));
    return CLAES_OK;
}

enum claes_status claes_engine_time_kernel(struct claes_engine *engine,
                                           const struct claes_cipher *cipher, bool encrypt,
                                           bool batch, size_t bytes, unsigned runs,
                                           double seconds[], struct claes_error *err)
{
    const struct claes_algorithm *algorithm = cipher->algorithm;
    const struct claes_mode *mode = claes_cipher_mode(cipher, encrypt);
    if (batch) {
        algorithm = claes_chunks_algorithm(algorithm->key_bytes);
        mode = encrypt ? &claes_chunks_encrypt : &claes_chunks_decrypt;
    }
    claes_device_start(device_of(engine), algorithm, true);
    struct claes_generation *generation = claes_device_acquire(device_of(engine), algorithm);
    if (generation == NULL)
        return claes_device_refusal(device_of(engine), err);

    enum claes_status status;
    uint8_t *memory = claes_map(2 * bytes);
    if (memory != NULL) {
        struct claes_sample_keys keys;
        struct claes_request request =
            claes_sample_request(algorithm, claes_engine_routine(engine, algorithm), mode, &keys);
        request.in = memory;
        request.out = memory + bytes;
        request.bytes = bytes;
        claes_fill(memory, bytes, 0);
        status = time_kernel(engine, generation, &request, runs, seconds, err);
        if (!claes_cl_hung(generation->context))
            munmap(memory, 2 * bytes);
    } else {
        status = claes_fail(err, CLAES_E_MEMORY, "out of memory for timing the kernel");
    }
    claes_generation_release(generation);
    return status;
}
