#include "engine_core/stream.h"

#include "engine_core/base/cancel.h"
#include "engine_core/base/util.h"
#include "engine_core/schedule/readahead.h"
#include "engine_core/schedule/scheduler.h"

#include <errno.h>
#include <string.h>

/* How far the engine's counters may lag behind a stream that reads ahead. */
#define COUNT_EVERY (64 * CLAES_KIB)

/* A larger update does not repay the copying of keystream into the reserve. */
enum { LARGEST_FROM_RESERVE = 512 };

typedef uint8_t one_block __attribute__((vector_size(CLAES_MAX_BLOCK)));

/* What a call that may block, or start threads, must leave as it found it. */
struct caller {
    int cancel_state;
    int error_number;
};

static struct caller begin_blocking(void)
{
    struct caller caller = {.error_number = errno};
    caller.cancel_state = claes_cancel_hold();
    return caller;
}

static void end_blocking(struct caller caller)
{
    claes_cancel_resume(caller.cancel_state);
    errno = caller.error_number;
}

void claes_stream_open(struct claes_stream *stream, struct claes_engine *engine,
                       const struct claes_cipher *cipher)
{
    stream->scheduler = claes_engine_scheduler(engine);
    stream->cipher = cipher;
    stream->block_shift = (unsigned)__builtin_ctzll(cipher->algorithm->block_bytes);
}

static void settle_counters(struct claes_stream *stream)
{
    struct claes_scheduler *scheduler = stream->scheduler;
    if (stream->host_bytes > 0)
        atomic_fetch_add_explicit(&scheduler->host_bytes, stream->host_bytes, memory_order_relaxed);
    if (stream->device_bytes > 0)
        atomic_fetch_add_explicit(&scheduler->device_bytes, stream->device_bytes,
                                  memory_order_relaxed);
    stream->settled_device_bytes += stream->device_bytes;
    stream->host_bytes = stream->device_bytes = 0;
}

static void stop_reading_ahead(struct claes_stream *stream)
{
    claes_readahead_stop(stream->ahead);
    stream->ahead = NULL;
    stream->reserve_bytes = 0;
}

void claes_stream_leave_device(struct claes_stream *stream)
{
    struct caller caller = begin_blocking();
    stop_reading_ahead(stream);
    claes_lease_end(&stream->lease);
    end_blocking(caller);
}

void claes_stream_close(struct claes_stream *stream)
{
    if (stream->lease.generation != NULL)
        claes_stream_leave_device(stream);
    settle_counters(stream);
}

static uint64_t blocks_left(const struct claes_stream *stream)
{
    uint64_t limit = stream->cipher->max_blocks;
    return limit == 0 ? UINT64_MAX : limit - (stream->counter.low - stream->first_low);
}

bool claes_stream_fits(const struct claes_stream *stream, size_t bytes)
{
    return bytes == 0 || (bytes - 1) >> stream->block_shift < blocks_left(stream);
}

bool claes_stream_is_large(const struct claes_stream *stream, size_t bytes)
{
    return bytes >= stream->scheduler->threshold;
}

static void grant(struct claes_stream *stream)
{
    size_t allowance = stream->scheduler->threshold;
    if (stream->run == NULL || stream->ahead != NULL) {
        allowance = 0;
    } else if (stream->mode->keystream_only) {
        uint64_t passed = stream->small_bytes - stream->asked_at;
        allowance -= passed < allowance ? (size_t)passed : allowance;
        uint64_t want = (allowance >> stream->block_shift) + 1;
        uint64_t room = claes_blocks_before_carry(stream->counter, want);
        if (blocks_left(stream) < room)
            room = blocks_left(stream);
        if (room < want)
            allowance = (size_t)room << stream->block_shift;
    }
    stream->allowance = stream->granted = allowance;
}

static void restart(struct claes_stream *stream)
{
    stream->small_bytes = stream->asked_at = 0;
    grant(stream);
}

void claes_stream_separate(struct claes_stream *copy)
{
    copy->ahead = NULL;
    copy->reserve_bytes = 0;
    copy->lease = (struct claes_lease){0};
    copy->host_bytes = copy->device_bytes = 0;
    restart(copy);
}

const struct claes_routine *claes_stream_routine(const struct claes_stream *stream)
{
    return stream->scheduler->routines[stream->cipher->algorithm->id];
}

void claes_stream_set_key(struct claes_stream *stream, const uint8_t *raw, bool encrypt)
{
    const struct claes_algorithm *algorithm = stream->cipher->algorithm;
    const struct claes_routine *routine = stream->scheduler->routines[algorithm->id];
    if (stream->lease.generation != NULL)
        claes_stream_leave_device(stream);
    stream->mode = claes_cipher_mode(stream->cipher, encrypt);
    stream->run = routine->run[stream->mode->op];
    routine->expand(&stream->key, raw, algorithm->key_bytes, stream->mode->inverse_key);
    restart(stream);
}

void claes_stream_set_iv(struct claes_stream *stream, const uint8_t *iv)
{
    if (stream->lease.generation != NULL)
        claes_stream_leave_device(stream);
    stream->counter =
        claes_counter_from(iv, stream->cipher->iv_bytes, stream->cipher->algorithm->block_bytes);
    stream->first_low = stream->counter.low;
    restart(stream);
}

/* Has the device do what it can of a small update. */
static enum claes_status read_ahead(struct claes_stream *stream,
                                    const struct claes_request *request, size_t *served,
                                    struct claes_error *err)
{
    struct claes_scheduler *scheduler = stream->scheduler;
    const struct claes_settings *settings = scheduler->settings;
    struct claes_lease *lease = &stream->lease;
    bool forced = settings->route == CLAES_ROUTE_DEVICE;
    enum claes_status status = CLAES_OK;
    if (stream->ahead != NULL && !claes_generation_sound(lease->generation))
        stop_reading_ahead(stream);
    if (stream->ahead == NULL &&
        claes_scheduler_reads_ahead(scheduler, request, stream->small_bytes - stream->asked_at,
                                    lease))
        status = claes_readahead_start(lease, request, &stream->ahead, err);
    if (stream->ahead != NULL)
        status =
            claes_readahead_serve(stream->ahead, request,
                                  forced || settings->readahead == CLAES_READAHEAD_ON, served, err);

    if (lease->generation == NULL || !claes_generation_sound(lease->generation)) {
        stop_reading_ahead(stream);
        claes_lease_end(lease);
        if (forced && status == CLAES_OK && *served < request->bytes)
            status = claes_device_refusal(scheduler->device, err);
    }
    bool fails = settings->fail_on_device_error && (forced || status != CLAES_E_SHORTAGE);
    return fails ? status : CLAES_OK;
}

static bool overlaps_partly(const struct claes_request *request)
{
    return request->in != request->out &&
           (uintptr_t)request->in - (uintptr_t)request->out < request->bytes;
}

static enum claes_status route(struct claes_stream *stream, struct claes_request *request,
                               bool large, size_t *device_bytes, struct claes_error *err)
{
    struct claes_scheduler *scheduler = stream->scheduler;
    if (large) {
        stop_reading_ahead(stream);
        stream->small_bytes = stream->asked_at = 0;
        if (!overlaps_partly(request))
            return claes_scheduler_run(scheduler, request, &stream->lease, device_bytes, err);
    } else if (request->mode->keystream_only) {
        if (stream->small_bytes >= scheduler->threshold) {
            if (scheduler->settings->readahead != CLAES_READAHEAD_OFF &&
                read_ahead(stream, request, device_bytes, err) != CLAES_OK)
                return err->status;
            stream->asked_at = stream->small_bytes;
        }
        stream->small_bytes += request->bytes;
    }
    claes_request_finish(request, *device_bytes);
    return CLAES_OK;
}

static void fill_reserve(struct claes_stream *stream)
{
    uint64_t blocks =
        claes_readahead_reserve(stream->ahead, stream->counter.low, &stream->reserve) >>
        stream->block_shift;
    if (blocks > blocks_left(stream))
        blocks = blocks_left(stream);
    if (blocks > UINT64_MAX - stream->counter.low)
        blocks = UINT64_MAX - stream->counter.low;
    stream->reserve_bytes = (size_t)blocks << stream->block_shift;
}

/* Moves the stream past whole blocks of the reserve and returns them, or NULL. After a failure of
 * the device, or a fork, the update takes the full route, which decides whether it fails. */
static inline const uint8_t *take_reserve(struct claes_stream *stream, size_t bytes)
{
    if (bytes == 0 || bytes > stream->reserve_bytes ||
        !claes_generation_sound(stream->lease.generation))
        return NULL;
    const uint8_t *keystream = stream->reserve;
    stream->reserve += bytes;
    stream->reserve_bytes -= bytes;
    stream->counter.low += bytes >> stream->block_shift;
    return keystream;
}

static inline __attribute__((always_inline)) bool
xor_reserve(struct claes_stream *stream, const uint8_t *in, uint8_t *out, size_t bytes)
{
    const uint8_t *keystream = take_reserve(stream, bytes);
    if (keystream == NULL)
        return false;
    if (bytes == sizeof(one_block)) { /* The calls would cost more than the work. */
        one_block text;
        one_block mask;
        memcpy(&text, in, sizeof text);
        memcpy(&mask, keystream, sizeof mask);
        text ^= mask;
        memcpy(out, &text, sizeof text);
    } else {
        claes_xor(out, in, keystream, bytes, false);
    }
    stream->device_bytes += bytes;
    if (stream->device_bytes >= COUNT_EVERY)
        settle_counters(stream);
    return true;
}

bool claes_stream_from_reserve(struct claes_stream *stream, const uint8_t *in, uint8_t *out,
                               size_t bytes)
{
    return (bytes & (((size_t)1 << stream->block_shift) - 1)) == 0 &&
           !claes_stream_is_large(stream, bytes) && xor_reserve(stream, in, out, bytes);
}

/* Routes the blocks, in two runs where the counter's low half wraps. This is the one place where
 * it carries. The counter moves on after a failure too, so that no keystream is used twice. */
static enum claes_status transform(struct claes_stream *stream, const uint8_t *in, uint8_t *out,
                                   size_t bytes, size_t update_bytes, size_t *device_bytes,
                                   struct claes_error *err)
{
    const struct claes_algorithm *algorithm = stream->cipher->algorithm;
    struct claes_request request = {.algorithm = algorithm,
                                    .routine = stream->scheduler->routines[algorithm->id],
                                    .mode = stream->mode,
                                    .key = &stream->key};
    bool large = claes_stream_is_large(stream, update_bytes);
    struct caller caller = begin_blocking();
    enum claes_status status = CLAES_OK;
    stream->small_bytes += stream->granted - stream->allowance;
    stream->reserve_bytes = 0;
    *device_bytes = 0;
    for (size_t done = 0; done < bytes; done += request.bytes) {
        uint64_t blocks =
            claes_blocks_before_carry(stream->counter, (bytes - done) >> stream->block_shift);
        size_t by_device = 0;
        request.counter = stream->counter;
        request.in = in + done;
        request.out = out + done;
        request.bytes = (size_t)blocks << stream->block_shift;
        if (status == CLAES_OK)
            status = route(stream, &request, large, &by_device, err);
        *device_bytes += by_device;

        stream->counter.low += blocks;
        if (stream->counter.low == 0) {
            stream->counter.high++;
            stop_reading_ahead(stream);
        }
    }
    grant(stream);
    if (status != CLAES_OK)
        stream->allowance = stream->granted = 0; /* The next update must not slip past. */
    else if (stream->ahead != NULL && update_bytes <= LARGEST_FROM_RESERVE)
        fill_reserve(stream);
    end_blocking(caller);
    return status;
}

enum claes_status claes_stream_update(struct claes_stream *stream, const uint8_t *in, uint8_t *out,
                                      size_t bytes, size_t update_bytes, struct claes_error *err)
{
    bool large = claes_stream_is_large(stream, update_bytes);
    if (bytes < stream->allowance && !large) {
        claes_stream_inline(stream, in, out, bytes);
        return CLAES_OK;
    }
    if (!large && xor_reserve(stream, in, out, bytes))
        return CLAES_OK;
    size_t device_bytes;
    if (transform(stream, in, out, bytes, update_bytes, &device_bytes, err) != CLAES_OK)
        return err->status;
    stream->device_bytes += device_bytes;
    stream->host_bytes += bytes - device_bytes;
    if (large || stream->device_bytes >= COUNT_EVERY)
        settle_counters(stream);
    return CLAES_OK;
}

enum claes_status claes_stream_run(struct claes_stream *stream, struct claes_request *request,
                                   struct claes_error *err)
{
    size_t device_bytes = 0;
    request->algorithm = stream->cipher->algorithm;
    request->routine = stream->scheduler->routines[request->algorithm->id];
    request->key = &stream->key;
    struct caller caller = begin_blocking();
    enum claes_status status = route(stream, request, true, &device_bytes, err);
    end_blocking(caller);
    if (status != CLAES_OK)
        return status;
    stream->device_bytes += device_bytes;
    stream->host_bytes += request->bytes - device_bytes;
    settle_counters(stream);
    return CLAES_OK;
}

enum claes_status claes_stream_pad(struct claes_stream *stream, uint8_t *pad, size_t update_bytes,
                                   struct claes_error *err)
{
    static const uint8_t zeros[CLAES_MAX_BLOCK];
    size_t block = (size_t)1 << stream->block_shift;
    bool large = claes_stream_is_large(stream, update_bytes);
    size_t device_bytes = 0;
    const uint8_t *keystream;
    if (block < stream->allowance && !large) {
        claes_stream_inline(stream, zeros, pad, block);
        stream->host_bytes -= block;
    } else if (!large && (keystream = take_reserve(stream, block)) != NULL) {
        memcpy(pad, keystream, block);
        device_bytes = block;
    } else if (transform(stream, zeros, pad, block, update_bytes, &device_bytes, err) != CLAES_OK) {
        return err->status;
    }
    stream->pad_by_device = device_bytes > 0;
    return CLAES_OK;
}
