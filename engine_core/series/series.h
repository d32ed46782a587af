/* A series is a text cut into chunks, as in modes/chunks.h. When sealed, each chunk is followed by
 * its tag. The last is never full, and may be empty. Lanes take batches of chunks from a source,
 * and pass them to a sink once they are authentic. */
#ifndef CLAES_SERIES_SERIES_H
#define CLAES_SERIES_SERIES_H

#include "engine_core/base/pulse.h"
#include "engine_core/device/opencl/client_memory.h"
#include "engine_core/modes/chunks.h"

#include <sys/uio.h>

#define CLAES_UNKNOWN_BYTES UINT64_MAX

enum {
    CLAES_SEALED_CHUNK_BYTES = CLAES_CHUNK_BYTES + CLAES_TAG_BYTES,
    /* In chunks. Each batch costs the bus about 7 us beside its bytes. */
    CLAES_LARGEST_BATCH = 256,
    CLAES_LARGEST_BATCH_BYTES = CLAES_LARGEST_BATCH * CLAES_CHUNK_BYTES,
    /* For one that is read, unless the series is long. Larger ones fill the pipeline late. */
    CLAES_READ_BATCH = 160,
    CLAES_READ_BATCH_BYTES = CLAES_READ_BATCH * CLAES_CHUNK_BYTES,
    /* What a lane needs for a batch that the host ciphers. */
    CLAES_SERIES_ROOM = 32 * CLAES_CHUNK_BYTES,
};

/* Callbacks run on any thread, get at most IOV_MAX parts, and may change the array. A failure of
 * theirs is CLAES_E_CLIENT, and they return it as an errno value. */
struct claes_source {
    /* Fills the parts from `offset`, which is 0 at the first chunk. `*got` falls short only at the
     * end. */
    int (*read)(void *object, uint64_t offset, struct iovec *parts, size_t count, size_t *got);
    void *object;
    /* With CLAES_UNKNOWN_BYTES there is one read at a time, and offsets rise, though spans make
     * them skip. Otherwise reads come in any order, and none goes past `bytes`. */
    uint64_t bytes;
    bool on_disk; /* A slow read then means that the disk has its fill of readers. */
};

struct claes_sink {
    int (*write)(void *object, size_t buffer, uint64_t place, struct iovec *parts, size_t count);
    void *object;
    bool any_order; /* Else there is one write at a time, in order. */
};

/* Where the host's lanes keep their batches, if the client cares: pinned memory, say. */
struct claes_lender {
    /* Gives room for one or more lanes, and may lower `*bytes` to say how much. Each call gives the
     * same, or NULL if there is none. It is left wiped. */
    uint8_t *(*lend)(void *object, size_t *bytes);
    void *object;
};

/* Device memory that OpenCL shares with a client whose own buffers it cannot reach. Each lane has
 * a pane of it to itself, so several series may use it at once. An engine meets only one. */
enum { CLAES_PANE_BATCHES = 5, CLAES_PANE_BYTES = CLAES_PANE_BATCHES * CLAES_READ_BATCH_BYTES };
enum { CLAES_PANES = 15 };

struct claes_window {
    struct claes_device_buffer memory; /* Of CLAES_PANES panes. */
    atomic_uint taken;                 /* A bit for each. */
    /* A device has hung, and may yet write to it. No later series uses it. */
    atomic_bool spoilt;
};

/* How the client moves text between a pane and its buffers. */
struct claes_copier {
    /* Starts a copy, to the buffer when unsealing and from it when sealing. The part's offset is
     * in the window. */
    int (*copy)(void *object, unsigned pane, const struct claes_span *part);
    /* Waits for the pane's copies. With `wipe`, it then zeroes the pane and waits for that. */
    int (*await)(void *object, unsigned pane, bool wipe);
    void *object;
};

/* The end of a series that has the plaintext, where that is device memory. The source's `read` or
 * the sink's `write` must reach the same memory from the host, unless it is never asked to. */
struct claes_device_end {
    /* Either the spans' buffers, for spans of one row; or a window and its copier. */
    const struct claes_device_buffer *buffers;
    size_t buffer_count;
    struct claes_window *window;
    struct claes_copier copier;
    bool host_stands_in; /* Else the device's failure is the series's. */
    bool few_lanes;      /* The source has threads of its own, which need the CPUs more. */

    struct claes_error failure; /* The outcome: the device's first, or CLAES_OK. */
};

/* Why a series has given CLAES_E_CLIENT or CLAES_E_DATA. Of several, the first in the text counts.
 */
enum claes_series_fault {
    CLAES_SERIES_SOUND,
    CLAES_SERIES_UNREAD,    /* With `system_error`. */
    CLAES_SERIES_UNWRITTEN, /* With `system_error`. */
    CLAES_SERIES_SHRUNK,    /* The source has fewer than its `bytes`. */
    CLAES_SERIES_CANCELLED,
    CLAES_SERIES_TOO_LONG, /* It has more than `most_chunks`. */
    CLAES_SERIES_CUT,      /* It ends where `bad_chunk` should begin. */
    CLAES_SERIES_FORGED,   /* The tag of `bad_chunk` is wrong or incomplete. */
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
    /* If not 0, the source is parts of this many chunks, each numbered from 0 under the next key of
     * `from`. No read crosses from one to another. */
    uint64_t part_chunks;
    uint64_t most_chunks;
    /* For sealing a file in several series: the chunks that came before this one, and whether more
     * follow. Then the source has whole chunks. */
    uint64_t chunks_before;
    bool continues;

    struct claes_source source;
    struct claes_sink sink;
    struct claes_device_end *device; /* Or NULL. The source is then no stream. */
    struct claes_lender lender;      /* Optional. */
    struct claes_pulse *pulse;       /* It counts the bytes of text that are done. */
    unsigned most_lanes;             /* Or 0, for as many as pay. */

    /* For unsealing: the text that is wanted. Only chunks that a span touches are authenticated. A
     * span may go past the end, and then includes the last chunk. For sealing from the device:
     * where all of the text lies. None is all the text, at place 0 of buffer 0. */
    struct claes_spans spans;

    /* The outcome. */
    uint64_t text_bytes; /* Of the whole text if its end was reached, or CLAES_UNKNOWN_BYTES. */
    enum claes_series_fault fault;
    uint64_t bad_chunk;
    int system_error;
    bool hung; /* The device may yet write to `device->buffers`. */
};

#endif
