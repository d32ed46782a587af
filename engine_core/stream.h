/* The core's side of a cipher context: a key, a counter and the route of each update. A stream is
 * used by one thread at a time, and must not move while it is open. */
#ifndef CLAES_STREAM_H
#define CLAES_STREAM_H

#include "engine_core/device/lease.h"
#include "engine_core/engine.h"
#include "engine_core/modes/counter.h"
#include "engine_core/modes/gcm.h"
#include "engine_core/modes/xts.h"

struct claes_stream {
    struct claes_key key;
    struct claes_counter counter;
    claes_blocks_fn *run; /* NULL until there is a key. */
    /* An update smaller than this needs nothing but `run`. It counts down to the next thing that
     * needs attention: the threshold, a carry, the end of the counter, or keystream read ahead. */
    size_t allowance;
    unsigned block_shift;
    uint64_t host_bytes, device_bytes; /* Not yet added to the engine's. */

    struct claes_scheduler *scheduler;
    const struct claes_cipher *cipher;
    const struct claes_mode *mode; /* Of the key's direction. */
    size_t granted;                /* What `allowance` was last set to. */
    uint64_t small_bytes;          /* In small updates, since the key, the IV or a large update. */
    uint64_t asked_at;             /* What that was when reading ahead was last considered. */
    uint64_t first_low;            /* The counter's low half at the IV. */
    uint64_t settled_device_bytes; /* Already added to the engine's. */
    struct claes_readahead *ahead;
    /* The device's keystream from `counter` on, in memory of `ahead`. It ends before a carry and
     * within the cipher's limit. */
    const uint8_t *reserve;
    size_t reserve_bytes;
    struct claes_lease lease;
    bool pad_by_device;
};

/* `stream` must be zeroed. */
void claes_stream_open(struct claes_stream *stream, struct claes_engine *engine,
                       const struct claes_cipher *cipher);

/* Settles the counters and wipes the slots. The caller wipes the struct. */
void claes_stream_close(struct claes_stream *stream);

/* Makes a bytewise copy of a stream into one of its own, without read-ahead. */
void claes_stream_separate(struct claes_stream *copy);

/* `raw` has the algorithm's length, and `iv` the cipher's. Both end read-ahead and wipe slots. */
void claes_stream_set_key(struct claes_stream *stream, const uint8_t *raw, bool encrypt);
void claes_stream_set_iv(struct claes_stream *stream, const uint8_t *iv);

const struct claes_routine *claes_stream_routine(const struct claes_stream *stream);

/* Whether `bytes` more stay within the cipher's limit for one IV. The caller must ask. */
bool claes_stream_fits(const struct claes_stream *stream, size_t bytes);

/* Whether an update of `bytes` reaches the offload threshold. */
bool claes_stream_is_large(const struct claes_stream *stream, size_t bytes);

/* A running count of the device's bytes, for differences between two calls. */
static inline uint64_t claes_stream_device_total(const struct claes_stream *stream)
{
    return stream->settled_device_bytes + stream->device_bytes;
}

/* Whole blocks, fewer than the allowance. */
static inline void claes_stream_inline(struct claes_stream *stream, const uint8_t *in, uint8_t *out,
                                       size_t bytes)
{
    struct claes_counter counter = stream->counter;
    size_t blocks = bytes >> stream->block_shift;
    stream->allowance -= bytes;
    stream->host_bytes += bytes;
    stream->counter.low = counter.low + blocks;
    stream->run(&stream->key, in, out, blocks, counter);
}

/* Does a whole update from the reserve, if it is whole blocks and the reserve can serve it. `out`
 * must not lie ahead of `in` within the input. */
CLAES_CHECKED bool claes_stream_from_reserve(struct claes_stream *stream, const uint8_t *in,
                                             uint8_t *out, size_t bytes);

/* Whole blocks that are part of an update of `update_bytes`, which decides their route. `out` must
 * not lie ahead of `in` within the input. */
CLAES_CHECKED enum claes_status claes_stream_update(struct claes_stream *stream, const uint8_t *in,
                                                    uint8_t *out, size_t bytes, size_t update_bytes,
                                                    struct claes_error *err);

/* For a context that keeps its own counter or tweak: runs whole blocks of a large update under the
 * stream's key, and counts them. The caller sets all of `request` but its algorithm, routine and
 * key. `out` must not lie ahead of `in` within the input. */
CLAES_CHECKED enum claes_status claes_stream_run(struct claes_stream *stream,
                                                 struct claes_request *request,
                                                 struct claes_error *err);

/* Ends read-ahead and wipes the slots, for a stream that has a lease. */
void claes_stream_leave_device(struct claes_stream *stream);

/* Gives CTR's next block of keystream, whose bytes are counted as the caller uses them. */
CLAES_CHECKED enum claes_status claes_stream_pad(struct claes_stream *stream, uint8_t *pad,
                                                 size_t update_bytes, struct claes_error *err);

static inline void claes_stream_count_pad(struct claes_stream *stream, size_t bytes)
{
    *(stream->pad_by_device ? &stream->device_bytes : &stream->host_bytes) += bytes;
}

#endif
