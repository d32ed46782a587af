/* A series on its way: how lanes get its batches and judge them, and what has gone wrong. */
#ifndef CLAES_BATCHES_H
#define CLAES_BATCHES_H

#include "engine_core/series/series.h"

struct claes_scheduler;
struct claes_turn;

struct claes_batches {
    struct claes_series *series;
    struct claes_scheduler *scheduler;

    pthread_mutex_t taking; /* For these five, and for reading a stream. */
    /* Those that are not yet used up: of the series's own, and of those that say which chunks are
     * wanted, which when sealing is all. */
    struct claes_spans spans, wanted;
    uint64_t next, end; /* Numbers of chunks. */
    uint64_t tickets;

    pthread_mutex_t delivering; /* For these five. */
    uint64_t turn;              /* The ticket that an ordered sink takes next. */
    struct claes_turn *waiting;
    bool writing;
    unsigned other_lanes; /* Running, beside the caller's. */
    pthread_cond_t lane_ended;

    pthread_mutex_t failing;  /* For these two, and for the series's outcome. */
    _Atomic uint64_t stop_at; /* The first chunk that has failed, or UINT64_MAX. */
    struct claes_error error;
};

/* Chunks that are one lane's to do. It must deliver them, if only as an empty batch. */
struct claes_claim {
    uint64_t first, ticket; /* Tickets are in the order of the text. */
    size_t count;
    struct claes_spans spans; /* From the first that wants any of them. */
};

struct claes_batch {
    struct claes_claim claim;
    /* In place, on the text without its tags. The text has room for whole chunks. */
    struct claes_request request;
    struct claes_key key;
    struct claes_hash_key hash_key;
    size_t chunks, bytes;
    uint8_t tags[CLAES_LARGEST_BATCH][CLAES_TAG_BYTES];     /* As the request has made them. */
    uint8_t expected[CLAES_LARGEST_BATCH][CLAES_TAG_BYTES]; /* As they were read. */
};

/* At most how many chunks are left to claim, or UINT64_MAX for a stream that goes on. No lane may
 * be running. */
uint64_t claes_batches_left(const struct claes_batches *batches);

/* Makes up to `most` claims in a row, of up to `size` chunks each, and returns their number. A
 * claim bridges up to `gap` chunks that no span wants. Not for a stream. */
size_t claes_batches_claim(struct claes_batches *batches, size_t size, size_t gap,
                           struct claes_claim claims[], size_t most);

/* Makes the batch of a claim, with its text at `text`. The first reads the text; a batch that has
 * failed is then empty, or is cut before the fault. The second leaves it where it is. */
void claes_batch_read(struct claes_batches *batches, struct claes_batch *batch,
                      struct claes_claim claim, uint8_t *text);
void claes_batch_describe(struct claes_batches *batches, struct claes_batch *batch,
                          struct claes_claim claim, uint8_t *text);

/* Claims and reads the next batch of any source. False if none is left. */
bool claes_batches_take(struct claes_batches *batches, struct claes_batch *batch, size_t size,
                        uint8_t *text);

/* Puts an opened batch under the key that it is to be sealed with. */
void claes_batch_turn_to_sealing(const struct claes_batches *batches, struct claes_batch *batch);

/* For a batch whose request the device has done, and whose text is still the input: false if the
 * device has got a tag wrong. */
bool claes_batch_confirm(const struct claes_batch *batch);

/* For a batch whose request is done: fails the series at the first wanted chunk that is not
 * authentic. */
void claes_batch_judge(struct claes_batches *batches, struct claes_batch *batch);

/* Lays a batch's first `chunks`, with `bytes` of text, side by side with their tags. Returns the
 * number of parts. */
size_t claes_batch_parts(uint8_t *text, size_t bytes, uint8_t (*tags)[CLAES_TAG_BYTES],
                         size_t chunks, struct iovec parts[]);

/* Beats the pulse, and ends the series if that has stopped. */
void claes_batches_beat(struct claes_batches *batches);

/* Both end the series at `chunk`, unless it ends before. */
void claes_batches_fault(struct claes_batches *batches, uint64_t chunk,
                         enum claes_series_fault fault, int system_error);
void claes_batches_fail(struct claes_batches *batches, uint64_t chunk,
                        const struct claes_error *why);

#endif
