#include "engine_core/series/batches.h"

#include "engine_core/base/util.h"
#include "engine_core/modes/counter.h"
#include "engine_core/schedule/scheduler.h"

#include <openssl/crypto.h>
#include <string.h>

enum { CHUNK = CLAES_CHUNK_BYTES, TAG = CLAES_TAG_BYTES };

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void stop(struct claes_batches *batches, uint64_t chunk, const struct claes_error *why,
                 enum claes_series_fault fault, int system_error)
{
    pthread_mutex_lock(&batches->failing);
    if (chunk < batches->stop_at) {
        batches->stop_at = batches->series->bad_chunk = chunk;
        batches->series->fault = fault;
        batches->series->system_error = system_error;
        batches->error = *why;
    }
    pthread_mutex_unlock(&batches->failing);
}

void claes_batches_fault(struct claes_batches *batches, uint64_t chunk,
                         enum claes_series_fault fault, int system_error)
{
    static const struct claes_error client = {CLAES_E_CLIENT, "the input or output has failed"};
    static const struct claes_error data = {CLAES_E_DATA, "the input is refused"};
    if (batches->series->pulse->stopped) /* That fails the reads and writes that wait. */
        fault = CLAES_SERIES_CANCELLED;
    stop(batches, chunk, fault >= CLAES_SERIES_TOO_LONG ? &data : &client, fault, system_error);
}

void claes_batches_fail(struct claes_batches *batches, uint64_t chunk,
                        const struct claes_error *why)
{
    stop(batches, chunk, why, CLAES_SERIES_SOUND, 0);
}

void claes_batches_beat(struct claes_batches *batches)
{
    if (!claes_pulse_beat(batches->series->pulse))
        claes_batches_fault(batches, 0, CLAES_SERIES_CANCELLED, 0);
}

static bool is_stream(const struct claes_batches *batches)
{
    return batches->series->source.bytes == CLAES_UNKNOWN_BYTES;
}

/* The first chunk from `chunk` on that the spans want. With none it is past any series's end. */
static uint64_t next_wanted(struct claes_spans *spans, uint64_t chunk)
{
    return claes_spans_seek(spans, chunk * CHUNK) / CHUNK;
}

uint64_t claes_batches_left(const struct claes_batches *batches)
{
    uint64_t count = 0, next = batches->next, end = least(batches->end, batches->stop_at);
    if (is_stream(batches) && end == UINT64_MAX)
        return UINT64_MAX;
    for (const struct claes_span *span = batches->wanted.first; span < batches->wanted.end;
         span++) {
        uint64_t first = span->offset / CHUNK > next ? span->offset / CHUNK : next;
        uint64_t after = least((claes_span_end(span) - 1) / CHUNK + 1, end);
        if (after > first) {
            count += after - first;
            next = after;
        }
    }
    return count;
}

/* Under `taking`. */
static bool claim_next(struct claes_batches *batches, size_t size, size_t gap,
                       struct claes_claim *claim)
{
    uint64_t first = next_wanted(&batches->wanted, batches->next), last = first;
    uint64_t limit = least(first + size, least(batches->end, batches->stop_at));
    uint64_t part = batches->series->part_chunks;
    if (part != 0)
        limit = least(limit, first - first % part + part);
    if (batches->wanted.first == batches->wanted.end || first >= limit)
        return false;
    struct claes_spans ahead = batches->wanted;
    for (uint64_t next; (next = next_wanted(&ahead, last + 1)) < limit && next - last - 1 <= gap;)
        last = next;
    batches->next = last + 1;
    (void)next_wanted(&batches->spans, first);
    *claim = (struct claes_claim){first, batches->tickets++, (size_t)(batches->next - first),
                                  batches->spans};
    return true;
}

size_t claes_batches_claim(struct claes_batches *batches, size_t size, size_t gap,
                           struct claes_claim claims[], size_t most)
{
    size_t count = 0;
    pthread_mutex_lock(&batches->taking);
    while (count < most && claim_next(batches, size, gap, &claims[count]))
        count++;
    pthread_mutex_unlock(&batches->taking);
    return count;
}

size_t claes_batch_parts(uint8_t *text, size_t bytes, uint8_t (*tags)[TAG], size_t chunks,
                         struct iovec parts[])
{
    size_t count = 0;
    for (size_t i = 0; i < chunks; i++) {
        if (bytes > i * CHUNK)
            parts[count++] = (struct iovec){text + i * CHUNK, claes_min(bytes - i * CHUNK, CHUNK)};
        parts[count++] = (struct iovec){tags[i], TAG};
    }
    return count;
}

/* The bytes that a chunk takes in the source. */
static size_t step_of(const struct claes_series *series)
{
    return series->from != NULL ? CLAES_SEALED_CHUNK_BYTES : CHUNK;
}

static size_t source_bytes(const struct claes_series *series, struct claes_claim claim)
{
    size_t step = step_of(series);
    return (size_t)least(claim.count * step, series->source.bytes - claim.first * step);
}

static void put_under(const struct claes_batches *batches, struct claes_batch *batch,
                      const struct claes_chunk_key *key, const struct claes_mode *mode)
{
    struct claes_request *request = &batch->request;
    request->algorithm = claes_chunks_algorithm(key->key_bytes);
    request->routine = batches->scheduler->routines[request->algorithm->id];
    request->routine->expand(&batch->key, key->key, key->key_bytes, false);
    request->routine->gcm->expand(&batch->hash_key, &batch->key);
    request->mode = mode;
    request->key = &batch->key;
    request->hash_key = &batch->hash_key;
    request->counter = claes_counter_from(key->nonce, CLAES_NONCE_BYTES, CLAES_MAX_BLOCK);
}

static void begin_batch(const struct claes_batches *batches, struct claes_batch *batch,
                        struct claes_claim claim, uint8_t *text)
{
    const struct claes_series *series = batches->series;
    struct claes_request *request = &batch->request;
    uint64_t part = series->part_chunks != 0 ? claim.first / series->part_chunks : 0;
    *request = (struct claes_request){.first_chunk = series->chunks_before + claim.first -
                                                     part * series->part_chunks};
    if (series->from != NULL)
        put_under(batches, batch, &series->from[part], &claes_chunks_decrypt);
    else
        put_under(batches, batch, series->to, &claes_chunks_encrypt);
    request->in = request->out = text;
    request->tags = batch->tags[0];
    batch->claim = claim;
    batch->chunks = batch->bytes = 0;
}

/* Adds the last chunk, of which the source has `rest` bytes. Its tag lies where a full one's text
 * would. */
static void add_last(struct claes_batches *batches, struct claes_batch *batch, size_t rest)
{
    uint64_t number = batch->claim.first + batch->chunks;
    if (batches->series->from != NULL) {
        if (rest < TAG) {
            claes_batches_fault(batches, number, rest == 0 ? CLAES_SERIES_CUT : CLAES_SERIES_FORGED,
                                0);
            return;
        }
        rest -= TAG;
        uint8_t *tag = batch->expected[batch->chunks];
        size_t astray = claes_min(TAG, CHUNK - rest);
        memmove(tag + astray, tag, TAG - astray);
        memcpy(tag, batch->request.out + batch->bytes + rest, astray);
    }
    batch->chunks++;
    batch->bytes += rest;
    batches->series->text_bytes = number * CHUNK + rest;
}

/* For a batch of which the source has `got` bytes. */
static void measure(struct claes_batches *batches, struct claes_batch *batch, size_t got)
{
    const struct claes_series *series = batches->series;
    struct claes_request *request = &batch->request;
    batch->chunks = got / step_of(series);
    batch->bytes = batch->chunks * CHUNK;
    if (batch->chunks < batch->claim.count)
        add_last(batches, batch, got % step_of(series));
    if (request->first_chunk + batch->chunks > series->most_chunks)
        claes_batches_fault(batches, series->most_chunks - series->chunks_before,
                            CLAES_SERIES_TOO_LONG, 0);
    request->padding = -batch->bytes % CLAES_MAX_BLOCK;
    request->bytes = batch->bytes + request->padding;
    memset(request->out + batch->bytes, 0, request->padding);
}

void claes_batch_describe(struct claes_batches *batches, struct claes_batch *batch,
                          struct claes_claim claim, uint8_t *text)
{
    begin_batch(batches, batch, claim, text);
    measure(batches, batch, source_bytes(batches->series, claim));
}

void claes_batch_read(struct claes_batches *batches, struct claes_batch *batch,
                      struct claes_claim claim, uint8_t *text)
{
    const struct claes_series *series = batches->series;
    size_t wanted = source_bytes(series, claim), used = 0, all = 1, got = 0;
    struct iovec parts[2 * CLAES_LARGEST_BATCH];
    begin_batch(batches, batch, claim, text);
    parts[0] = (struct iovec){text, wanted};
    if (series->from != NULL)
        all = claes_batch_parts(text, claim.count * CHUNK, batch->expected, claim.count, parts);
    for (size_t left = wanted; left > 0 && used < all; left -= parts[used++].iov_len)
        parts[used].iov_len = claes_min(parts[used].iov_len, left);

    int error = used > 0 ? series->source.read(series->source.object, claim.first * step_of(series),
                                               parts, used, &got)
                         : 0;
    if (error != 0 || (got < wanted && !is_stream(batches)))
        claes_batches_fault(batches, claim.first,
                            error != 0 ? CLAES_SERIES_UNREAD : CLAES_SERIES_SHRUNK, error);
    else
        measure(batches, batch, got);
}

bool claes_batches_take(struct claes_batches *batches, struct claes_batch *batch, size_t size,
                        uint8_t *text)
{
    struct claes_claim claim;
    for (struct timespec until = claes_time_in(CLAES_PULSE_SECONDS);
         pthread_mutex_timedlock(&batches->taking, &until) != 0;
         until = claes_time_in(CLAES_PULSE_SECONDS))
        claes_batches_beat(batches);
    bool claimed = claim_next(batches, size, 0, &claim);
    if (!is_stream(batches))
        pthread_mutex_unlock(&batches->taking);
    if (claimed)
        claes_batch_read(batches, batch, claim, text);
    if (is_stream(batches)) {
        if (claimed && batch->bytes < claim.count * CHUNK)
            batches->end = claim.first + batch->chunks;
        pthread_mutex_unlock(&batches->taking);
    }
    return claimed;
}

void claes_batch_turn_to_sealing(const struct claes_batches *batches, struct claes_batch *batch)
{
    put_under(batches, batch, batches->series->to, &claes_chunks_encrypt);
    memset(batch->request.out + batch->bytes, 0, batch->request.padding);
}

/* The first of `count` chunks that is wanted and whose tag differs, or `count`. */
static size_t first_difference(const struct claes_batch *batch, size_t count)
{
    struct claes_spans spans = batch->claim.spans;
    size_t i = 0;
    for (uint64_t chunk = batch->claim.first; i < count; i++, chunk++) {
        if (CRYPTO_memcmp(batch->tags[i], batch->expected[i], TAG) != 0 &&
            next_wanted(&spans, chunk) == chunk)
            break;
    }
    return i;
}

bool claes_batch_confirm(const struct claes_batch *batch)
{
    size_t count = (batch->bytes + CHUNK - 1) / CHUNK;
    size_t i =
        batch->request.mode == &claes_chunks_decrypt ? first_difference(batch, count) : count;
    if (i == count)
        return true;
    uint8_t tag[TAG];
    claes_chunk_tag(&batch->request, i, batch->request.in + i * CHUNK,
                    claes_min(batch->bytes - i * CHUNK, CHUNK), tag);
    bool same = CRYPTO_memcmp(tag, batch->tags[i], TAG) == 0;
    explicit_bzero(tag, TAG);
    return same;
}

void claes_batch_judge(struct claes_batches *batches, struct claes_batch *batch)
{
    size_t last = batch->bytes / CHUNK;
    if (batch->bytes % CHUNK == 0 && last < batch->chunks)
        claes_chunk_tag(&batch->request, last, batch->request.in, 0, batch->tags[last]);
    if (batch->request.mode == &claes_chunks_encrypt)
        return;
    size_t bad = first_difference(batch, batch->chunks);
    if (bad < batch->chunks)
        claes_batches_fault(batches, batch->claim.first + bad, CLAES_SERIES_FORGED, 0);
}
