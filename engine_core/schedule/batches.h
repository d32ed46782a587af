/* A series on its way: how lanes get its batches and judge them, and what has gone wrong. */
#ifndef CLAES_BATCHES_H
#define CLAES_BATCHES_H

#include "engine_core/schedule/series.h"

#include <pthread.h>
#include <stdatomic.h>

struct claes_scheduler;

/* In messages. With more, the lanes' slots leave the CPU's caches, which slows the reads. With
 * fewer, the device's copies set the pace, at about 55 us a batch. */
enum { CLAES_LARGEST_BATCH = 160 };

struct claes_batches {
    struct claes_series *series;
    struct claes_scheduler *scheduler;
    struct claes_request opening, sealing; /* What all batches share, under each key. */
    const struct claes_span *spans;
    size_t span_count;
    size_t size; /* The most messages in a batch. */

    pthread_mutex_t taking; /* For these four, and for reading a stream. */
    size_t span;
    uint64_t next, end; /* Numbers of messages. */
    uint64_t tickets;

    pthread_mutex_t failing;  /* For these two, and for the series's outcome. */
    _Atomic uint64_t stop_at; /* The first message that has failed, or UINT64_MAX. */
    struct claes_error error;
};

struct claes_batch {
    /* In place, on the text without its tags. The text has room for whole messages. */
    struct claes_request request;
    uint64_t ticket; /* Batches are numbered in the order of the text. */
    size_t span;     /* The first that wants any of it. */
    size_t messages, bytes;
    uint8_t tags[CLAES_LARGEST_BATCH][CLAES_TAG_BYTES];     /* As the request has made them. */
    uint8_t expected[CLAES_LARGEST_BATCH][CLAES_TAG_BYTES]; /* As they were read. */
};

/* How many messages the series will read, or UINT64_MAX for a stream. */
uint64_t claes_batches_messages(const struct claes_batches *batches);

/* Reads the next batch into `text`. False if none is left. A batch that has failed is empty, or is
 * cut before the fault. */
bool claes_batches_take(struct claes_batches *batches, struct claes_batch *batch, uint8_t *text);

/* Puts an opened batch under the key that it is to be sealed with. */
void claes_batches_turn_to_sealing(const struct claes_batches *batches, struct claes_batch *batch);

/* Beats the pulse, and ends the series if that has stopped. */
void claes_batches_beat(struct claes_batches *batches);

/* For a batch whose request the device has done, and whose text is still the input: false if the
 * device has got a tag wrong. */
bool claes_batch_confirm(const struct claes_batch *batch);

/* For a batch whose request is done: fails the series at the first message that is not authentic.
 */
void claes_batches_judge(struct claes_batches *batches, struct claes_batch *batch);

/* Lays a batch's first `messages`, with `bytes` of text, side by side with their tags. Returns the
 * number of parts. */
size_t claes_batch_parts(uint8_t *text, size_t bytes, uint8_t (*tags)[CLAES_TAG_BYTES],
                         size_t messages, struct iovec parts[]);

/* Both end the series at `message`, unless it ends before. */
void claes_batches_fault(struct claes_batches *batches, uint64_t message,
                         enum claes_series_fault fault, int system_error);
void claes_batches_fail(struct claes_batches *batches, uint64_t message,
                        const struct claes_error *why);

#endif
