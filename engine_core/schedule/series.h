/* A series is a text cut into AES-GCM messages, as in modes/messages.h. When sealed, each message
 * is followed by its tag. The last is never full, and may be empty. Lanes take batches of messages
 * from a source, and pass them to a sink or into device memory once they are authentic. */
#ifndef CLAES_SCHEDULE_SERIES_H
#define CLAES_SCHEDULE_SERIES_H

#include "engine_core/base/pulse.h"
#include "engine_core/device/opencl/destination.h"
#include "engine_core/modes/messages.h"

#include <sys/uio.h>

#define CLAES_UNKNOWN_BYTES UINT64_MAX

/* What a lane needs for a batch that goes to a sink. */
enum { CLAES_SERIES_ROOM = 32 * CLAES_MESSAGE_BYTES };

/* Callbacks run on any thread, get at most IOV_MAX parts, and may change the array. A failure of
 * theirs is CLAES_E_CLIENT, and they return it as an errno value. */
struct claes_source {
    /* Fills the parts from `offset`, which is 0 at the first message. `*got` falls short only at
     * the end. */
    int (*read)(void *object, uint64_t offset, struct iovec *parts, size_t count, size_t *got);
    void *object;
    /* With CLAES_UNKNOWN_BYTES there is one read at a time, and offsets rise, though spans make
     * them skip. Otherwise reads come in any order, and none goes past `bytes`. */
    uint64_t bytes;
};

struct claes_sink {
    int (*write)(void *object, size_t buffer, uint64_t place, struct iovec *parts, size_t count);
    void *object;
    bool any_order; /* Else there is one write at a time, in order. */
    uint8_t *room;  /* Optional: CLAES_SERIES_ROOM for each of one or more lanes. */
    size_t room_bytes;
};

/* Why a series has given CLAES_E_CLIENT or CLAES_E_DATA. Of several, the first in the text counts.
 */
enum claes_series_fault {
    CLAES_SERIES_SOUND,
    CLAES_SERIES_UNREAD,    /* With `system_error`. */
    CLAES_SERIES_UNWRITTEN, /* With `system_error`. */
    CLAES_SERIES_SHRUNK,    /* The source has fewer than its `bytes`. */
    CLAES_SERIES_CANCELLED,
    CLAES_SERIES_TOO_LONG, /* It has more than `most_messages`. */
    CLAES_SERIES_CUT,      /* It ends where `bad_message` should begin. */
    CLAES_SERIES_FORGED,   /* The tag of `bad_message` is wrong or incomplete. */
};

/* Its owner wipes it. */
struct claes_chunk_key {
    uint8_t key[32];
    size_t key_bytes; /* 16 or 32. */
    uint8_t nonce[CLAES_NONCE_BYTES];
};

struct claes_series {
    /* What the source is sealed under, and the sink's output. One of them may be NULL. */
    const struct claes_chunk_key *from, *to;
    uint64_t most_messages;
    struct claes_pulse *pulse; /* It counts the bytes of text that are done. */
    struct claes_source source;

    /* For unsealing: the text that is wanted, in rising order, without overlap, and none empty.
     * Only messages that a span touches are read. A span may go past the end, and then includes the
     * last message. NULL is all the text, for place 0 of buffer 0; sealing is always so. */
    const struct claes_span *spans;
    size_t span_count;

    /* With `buffers`, the device does everything, and the spans lie in those. Its failure is the
     * series's. Otherwise the sink gets the output, and the host stands in as the settings say. */
    struct claes_sink sink;
    const struct claes_device_buffer *buffers;
    size_t buffer_count;

    /* The outcome. */
    uint64_t text_bytes; /* Of the whole text if its end was reached, or CLAES_UNKNOWN_BYTES. */
    enum claes_series_fault fault;
    uint64_t bad_message;
    int system_error;
    bool hung; /* The device may yet write to `buffers`. */
};

#endif
