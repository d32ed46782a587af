#include "seal/sealing.h"

#include "engine_core/base/util.h"
#include "seal/file.h"
#include "seal/sealing_state.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <string.h>

enum { CHUNK = CLAES_CHUNK_BYTES };

enum claes_seal_status claes_sealing_new(struct claes_sealer *sealer,
                                         const struct claes_secret *secret,
                                         struct claes_sealing **sealing,
                                         struct claes_seal_error *error)
{
    *sealing = NULL;
    enum claes_seal_status status = claes_secret_check(secret, error);
    if (status != CLAES_SEAL_OK)
        return status;
    struct claes_sealing *made = OPENSSL_zalloc(sizeof *made);
    if (made == NULL)
        return claes_cannot(error, "start", "sealing", ENOMEM);
    made->sealer = sealer;
    made->header_bytes = claes_header_bytes(secret);
    status = claes_header_make(secret, made->header, &made->key, error);
    if (status == CLAES_SEAL_OK)
        *sealing = made;
    else
        claes_sealing_free(made);
    return status;
}

enum claes_seal_status claes_sealing_start(struct claes_sealer *sealer,
                                           const struct claes_secret *secret,
                                           const struct claes_seal_output *out,
                                           struct claes_sealing **sealing,
                                           struct claes_seal_error *error)
{
    enum claes_seal_status status = claes_sealing_new(sealer, secret, sealing, error);
    if (*sealing == NULL)
        return status;
    status = claes_writer_open(&(*sealing)->writer, out, error);
    if (status == CLAES_SEAL_OK) {
        (*sealing)->progress = (struct claes_seal_progress){out->progress, out->object};
    } else {
        claes_sealing_free(*sealing);
        *sealing = NULL;
    }
    return status;
}

static enum claes_seal_status finish_target(struct claes_sealing *sealing,
                                            struct claes_seal_error *error)
{
    return claes_target_finish(sealing->writer.target, sealing->text_bytes, error);
}

enum claes_seal_status
claes_sealing_start_to(struct claes_sealer *sealer, const struct claes_secret *secret,
                       struct claes_target *target, const struct claes_seal_progress *progress,
                       struct claes_sealing **sealing, struct claes_seal_error *error)
{
    enum claes_seal_status status = claes_sealing_new(sealer, secret, sealing, error);
    if (*sealing == NULL)
        return status;
    claes_writer_open_target(&(*sealing)->writer, target, NULL);
    (*sealing)->finish = finish_target;
    if (progress != NULL)
        (*sealing)->progress = *progress;
    return CLAES_SEAL_OK;
}

void claes_sealing_free(struct claes_sealing *sealing)
{
    if (sealing == NULL)
        return;
    if (sealing->release != NULL)
        sealing->release(sealing);
    claes_writer_close(&sealing->writer);
    OPENSSL_clear_free(sealing, sizeof *sealing);
}

struct gathering {
    struct claes_spans spans;
    const struct claes_supply *supply;
};

static int gather(void *object, uint64_t offset, struct iovec *parts, size_t count, size_t *got)
{
    const struct gathering *from = object;
    struct claes_spans spans = from->spans;
    for (const struct claes_span *after = spans.end; after - spans.first > 1;) {
        const struct claes_span *middle = spans.first + (after - spans.first) / 2;
        *(middle->offset <= offset ? &spans.first : &after) = middle;
    }
    int failure = 0;
    for (*got = 0; count > 0; *got += parts++->iov_len, count--) {
        struct claes_cutter cutter = claes_cutter_of(spans, offset + *got, parts->iov_len);
        for (struct claes_span part; failure == 0 && claes_cutter_next(&cutter, &part);)
            failure =
                from->supply->read(from->supply->object, part.buffer, part.place,
                                   (uint8_t *)parts->iov_base + part.offset, (size_t)part.bytes);
    }
    return failure;
}

static int read_memory(void *object, size_t buffer, uint64_t place, void *to, size_t bytes)
{
    memcpy(to, ((const uint8_t *const *)object)[buffer] + place, bytes);
    return 0;
}

struct claes_supply claes_supply_in_memory(const void *const buffers[])
{
    return (struct claes_supply){.read = read_memory, .object = (void *)buffers};
}

static enum claes_seal_status refuse_ended(struct claes_seal_error *error)
{
    return claes_refuse(error, CLAES_SEAL_INVALID, "the sealing has ended, or has failed before");
}

enum claes_seal_status claes_sealing_put(struct claes_sealing *sealing, struct claes_spans spans,
                                         bool last, const struct claes_supply *supply,
                                         struct claes_seal_error *error)
{
    uint64_t bytes = 0;
    for (const struct claes_span *span = spans.first; span < spans.end; bytes += span++->bytes) {
        if (span->offset != bytes || span->rows != 1)
            return claes_refuse(error, CLAES_SEAL_INVALID,
                                "the spans leave a gap at offset %ju of the text",
                                (uintmax_t)bytes);
    }
    if (sealing->state != CLAES_SEALING_OPEN)
        return refuse_ended(error);
    if (sealing->held_bytes != 0 || (!last && bytes % CHUNK != 0))
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "only the last piece may end within a chunk");

    struct claes_sealer *sealer = supply->sealer != NULL ? supply->sealer : sealing->sealer;
    struct claes_seal_progress progress =
        supply->progress != NULL ? *supply->progress : sealing->progress;
    struct claes_writer *writer = &sealing->writer;
    struct gathering from = {spans, supply};
    struct claes_series series = {.to = &sealing->key,
                                  .chunks_before = sealing->text_bytes / CHUNK,
                                  .continues = !last,
                                  .source = {.read = gather, .object = &from, .bytes = bytes},
                                  .device = sealer->host_only || bytes == 0 ? NULL : supply->device,
                                  .lender = supply->lender,
                                  .most_lanes = supply->most_threads,
                                  .spans = spans};
    claes_pulse_start(&writer->pulse, progress.progress, progress.object);
    writer->pulse.bytes = sealing->text_bytes;
    enum claes_seal_status status = CLAES_SEAL_OK;
    if (writer->header_bytes == 0)
        status = claes_writer_put_header(writer, sealing->header, sealing->header_bytes, error);
    if (status == CLAES_SEAL_OK)
        status = claes_chunks_run(sealer, &series, 0, writer, error);
    sealing->text_bytes += bytes;
    /* To try again would use the same nonces on what may be other text. */
    if (status != CLAES_SEAL_OK || last)
        sealing->state = status == CLAES_SEAL_OK ? CLAES_SEALING_ENDED : CLAES_SEALING_OVER;
    return status;
}

/* Seals what is held, and then `bytes` of `data`. */
static enum claes_seal_status put_held(struct claes_sealing *sealing, const void *data,
                                       size_t bytes, bool last, struct claes_seal_error *error)
{
    size_t held = sealing->held_bytes;
    const struct claes_span spans[] = {{0, held, .buffer = 0, .rows = 1},
                                       {held, bytes, .buffer = 1, .rows = 1}};
    const void *const buffers[] = {sealing->held, data};
    struct claes_supply supply = claes_supply_in_memory(buffers);
    sealing->held_bytes = 0;
    return claes_sealing_put(sealing,
                             (struct claes_spans){spans + (held == 0), spans + 1 + (bytes != 0)},
                             last, &supply, error);
}

enum claes_seal_status claes_sealing_write(struct claes_sealing *sealing, const void *data,
                                           size_t bytes, struct claes_seal_error *error)
{
    if (sealing->state != CLAES_SEALING_OPEN)
        return refuse_ended(error);
    size_t kept = claes_min(bytes, (sealing->held_bytes + bytes % CHUNK) % CHUNK);
    enum claes_seal_status status =
        kept < bytes ? put_held(sealing, data, bytes - kept, false, error) : CLAES_SEAL_OK;
    if (kept > 0)
        memcpy(sealing->held + sealing->held_bytes, (const uint8_t *)data + (bytes - kept), kept);
    sealing->held_bytes += kept;
    return status;
}

enum claes_seal_status claes_sealing_finish(struct claes_sealing *sealing,
                                            struct claes_seal_error *error)
{
    enum claes_seal_status status = sealing->state == CLAES_SEALING_ENDED
                                        ? CLAES_SEAL_OK
                                        : put_held(sealing, NULL, 0, true, error);
    sealing->state = CLAES_SEALING_OVER;
    return status == CLAES_SEAL_OK && sealing->finish != NULL ? sealing->finish(sealing, error)
                                                              : status;
}

enum claes_seal_status claes_sealing_put_all(struct claes_sealing *sealing, uint64_t place,
                                             uint64_t bytes, const struct claes_supply *supply,
                                             struct claes_seal_error *error)
{
    struct claes_span all = {.bytes = bytes, .place = place, .rows = 1};
    enum claes_seal_status status = claes_sealing_put(
        sealing, (struct claes_spans){&all, &all + (bytes != 0)}, true, supply, error);
    return status == CLAES_SEAL_OK ? claes_sealing_finish(sealing, error) : status;
}

static int read_input(void *object, size_t buffer, uint64_t place, void *to, size_t bytes)
{
    const struct claes_seal_input *input = object;
    (void)buffer;
    return input->read(input->object, place, &(struct iovec){to, bytes}, 1);
}

enum claes_seal_status claes_seal_from(struct claes_sealer *sealer,
                                       const struct claes_secret *secret,
                                       const struct claes_seal_input *in,
                                       const struct claes_seal_output *out,
                                       struct claes_seal_error *error)
{
    struct claes_sealing *sealing = NULL;
    enum claes_seal_status status = claes_input_check(in, error);
    if (status == CLAES_SEAL_OK)
        status = claes_sealing_start(sealer, secret, out, &sealing, error);
    if (sealing != NULL)
        status = claes_sealing_put_all(
            sealing, 0, in->bytes, &(struct claes_supply){.read = read_input, .object = (void *)in},
            error);
    claes_sealing_free(sealing);
    return status;
}
