#include "engine_core/schedule/batches.h"

#include "engine_core/base/util.h"

#include <openssl/crypto.h>
#include <string.h>

enum { MESSAGE = CLAES_MESSAGE_BYTES, TAG = CLAES_TAG_BYTES };

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t greatest(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void stop(struct claes_batches *batches, uint64_t message, const struct claes_error *why,
                 enum claes_series_fault fault, int system_error)
{
    pthread_mutex_lock(&batches->failing);
    if (message < batches->stop_at) {
        batches->stop_at = batches->series->bad_message = message;
        batches->series->fault = fault;
        batches->series->system_error = system_error;
        batches->error = *why;
    }
    pthread_mutex_unlock(&batches->failing);
}

void claes_batches_fault(struct claes_batches *batches, uint64_t message,
                         enum claes_series_fault fault, int system_error)
{
    static const struct claes_error client = {CLAES_E_CLIENT, "the input or output has failed"};
    static const struct claes_error data = {CLAES_E_DATA, "the input is refused"};
    if (batches->series->pulse->stopped) /* That fails the reads and writes that wait. */
        fault = CLAES_SERIES_CANCELLED;
    stop(batches, message, fault >= CLAES_SERIES_TOO_LONG ? &data : &client, fault, system_error);
}

void claes_batches_fail(struct claes_batches *batches, uint64_t message,
                        const struct claes_error *why)
{
    stop(batches, message, why, CLAES_SERIES_SOUND, 0);
}

static uint64_t first_of(const struct claes_span *span)
{
    return span->offset / MESSAGE;
}

static uint64_t end_of(const struct claes_span *span)
{
    return (span->offset + span->bytes - 1) / MESSAGE + 1;
}

uint64_t claes_batches_messages(const struct claes_batches *batches)
{
    if (batches->series->source.bytes == CLAES_UNKNOWN_BYTES)
        return UINT64_MAX;
    uint64_t count = 0, next = 0;
    for (const struct claes_span *span = batches->spans;
         span < batches->spans + batches->span_count; span++) {
        uint64_t first = greatest(next, first_of(span));
        next = greatest(first, least(end_of(span), batches->end));
        count += next - first;
    }
    return count;
}

/* Takes the next run of messages that spans touch. Returns their number. */
static size_t claim(struct claes_batches *batches, struct claes_batch *batch)
{
    const struct claes_span *spans = batches->spans;
    while (batches->span < batches->span_count && end_of(&spans[batches->span]) <= batches->next)
        batches->span++;
    if (batches->span == batches->span_count)
        return 0;
    uint64_t first = greatest(batches->next, first_of(&spans[batches->span]));
    uint64_t limit = least(first + batches->size, least(batches->end, batches->stop_at));
    if (first >= limit)
        return 0;
    uint64_t end = first;
    for (size_t i = batches->span;
         i < batches->span_count && first_of(&spans[i]) <= end && end < limit; i++)
        end = end_of(&spans[i]);
    batches->next = least(end, limit);
    batch->request.first_message = first;
    batch->ticket = batches->tickets++;
    batch->span = batches->span;
    return (size_t)(batches->next - first);
}

size_t claes_batch_parts(uint8_t *text, size_t bytes, uint8_t (*tags)[TAG], size_t messages,
                         struct iovec parts[])
{
    size_t count = 0;
    for (size_t i = 0; i < messages; i++) {
        if (bytes > i * MESSAGE)
            parts[count++] =
                (struct iovec){text + i * MESSAGE, claes_min(bytes - i * MESSAGE, MESSAGE)};
        parts[count++] = (struct iovec){tags[i], TAG};
    }
    return count;
}

/* Reads up to `count` messages of `step` bytes, and gives the bytes that there were. */
static bool read_messages(struct claes_batches *batches, struct claes_batch *batch, size_t count,
                          size_t step, size_t *got)
{
    const struct claes_source *source = &batches->series->source;
    uint64_t first = batch->request.first_message;
    size_t wanted = (size_t)least(count * step, source->bytes - first * step);
    struct iovec parts[2 * CLAES_LARGEST_BATCH];
    size_t used = 0, all = 1;
    parts[0] = (struct iovec){batch->request.out, wanted};
    if (batches->series->from != NULL)
        all = claes_batch_parts(batch->request.out, count * MESSAGE, batch->expected, count, parts);
    for (size_t left = wanted; left > 0 && used < all; left -= parts[used++].iov_len)
        parts[used].iov_len = claes_min(parts[used].iov_len, left);

    *got = 0;
    int error = used > 0 ? source->read(source->object, first * step, parts, used, got) : 0;
    bool shrunk = *got < wanted && source->bytes != CLAES_UNKNOWN_BYTES;
    if (error != 0 || shrunk)
        claes_batches_fault(batches, first, error != 0 ? CLAES_SERIES_UNREAD : CLAES_SERIES_SHRUNK,
                            error);
    return error == 0 && !shrunk;
}

/* Adds the last message, of which `rest` bytes were read. Its tag lies where a full one's text
 * would. */
static void add_last(struct claes_batches *batches, struct claes_batch *batch, size_t rest)
{
    uint64_t number = batch->request.first_message + batch->messages;
    if (batches->series->from != NULL) {
        if (rest < TAG) {
            claes_batches_fault(batches, number, rest == 0 ? CLAES_SERIES_CUT : CLAES_SERIES_FORGED,
                                0);
            return;
        }
        rest -= TAG;
        uint8_t *tag = batch->expected[batch->messages];
        size_t astray = claes_min(TAG, MESSAGE - rest);
        memmove(tag + astray, tag, TAG - astray);
        memcpy(tag, batch->request.out + batch->bytes + rest, astray);
    }
    batch->messages++;
    batch->bytes += rest;
    batches->series->text_bytes = number * MESSAGE + rest;
}

bool claes_batches_take(struct claes_batches *batches, struct claes_batch *batch, uint8_t *text)
{
    struct claes_request *request = &batch->request;
    bool stream = batches->series->source.bytes == CLAES_UNKNOWN_BYTES;
    size_t step = batches->series->from == NULL ? MESSAGE : MESSAGE + TAG, got = 0;
    *request = batches->series->from != NULL ? batches->opening : batches->sealing;
    request->in = request->out = text;
    request->tags = batch->tags[0];

    for (struct timespec until = claes_time_in(CLAES_PULSE_SECONDS);
         pthread_mutex_timedlock(&batches->taking, &until) != 0;
         until = claes_time_in(CLAES_PULSE_SECONDS))
        claes_batches_beat(batches);
    size_t count = claim(batches, batch);
    if (!stream)
        pthread_mutex_unlock(&batches->taking);
    bool read = count > 0 && read_messages(batches, batch, count, step, &got);
    batch->messages = read ? got / step : 0;
    bool ends = read && batch->messages < count;
    if (stream && ends)
        batches->end = request->first_message + batch->messages + 1;
    if (stream)
        pthread_mutex_unlock(&batches->taking);

    batch->bytes = batch->messages * MESSAGE;
    if (ends)
        add_last(batches, batch, got % step);
    if (request->first_message + batch->messages > batches->series->most_messages)
        claes_batches_fault(batches, batches->series->most_messages, CLAES_SERIES_TOO_LONG, 0);
    request->padding = -batch->bytes % CLAES_MAX_BLOCK;
    request->bytes = batch->bytes + request->padding;
    memset(text + batch->bytes, 0, request->padding);
    return count > 0;
}

void claes_batches_turn_to_sealing(const struct claes_batches *batches, struct claes_batch *batch)
{
    struct claes_request opened = batch->request;
    struct claes_request *request = &batch->request;
    *request = batches->sealing;
    request->first_message = opened.first_message;
    request->in = request->out = opened.out;
    request->tags = opened.tags;
    request->bytes = opened.bytes;
    request->padding = opened.padding;
    memset(request->out + batch->bytes, 0, request->padding);
    explicit_bzero(&opened, sizeof opened);
}

void claes_batches_beat(struct claes_batches *batches)
{
    if (!claes_pulse_beat(batches->series->pulse))
        claes_batches_fault(batches, 0, CLAES_SERIES_CANCELLED, 0);
}

/* The first of `count` messages whose tag differs, or `count`. */
static size_t first_difference(const struct claes_batch *batch, size_t count)
{
    size_t i = 0;
    while (i < count && CRYPTO_memcmp(batch->tags[i], batch->expected[i], TAG) == 0)
        i++;
    return i;
}

bool claes_batch_confirm(const struct claes_batch *batch)
{
    size_t count = (batch->bytes + MESSAGE - 1) / MESSAGE;
    size_t i =
        batch->request.mode == &claes_messages_decrypt ? first_difference(batch, count) : count;
    if (i == count)
        return true;
    uint8_t tag[TAG];
    claes_message_tag(&batch->request, i, batch->request.in + i * MESSAGE,
                      claes_min(batch->bytes - i * MESSAGE, MESSAGE), tag);
    bool same = CRYPTO_memcmp(tag, batch->tags[i], TAG) == 0;
    explicit_bzero(tag, TAG);
    return same;
}

void claes_batches_judge(struct claes_batches *batches, struct claes_batch *batch)
{
    size_t last = batch->bytes / MESSAGE;
    if (batch->bytes % MESSAGE == 0 && last < batch->messages)
        claes_message_tag(&batch->request, last, batch->request.in, 0, batch->tags[last]);
    if (batch->request.mode == &claes_messages_encrypt)
        return;
    size_t bad = first_difference(batch, batch->messages);
    if (bad < batch->messages)
        claes_batches_fault(batches, batch->request.first_message + bad, CLAES_SERIES_FORGED, 0);
}
