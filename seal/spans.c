#include "seal/spans.h"

#include "seal/open_file.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <string.h>

struct single {
    struct claes_sealed sealed; /* First, as its functions get that. */
    struct claes_file file;
};

static enum claes_seal_status run_single(struct claes_sealed *sealed, struct claes_sealer *sealer,
                                         struct claes_series *series, struct claes_writer *writer,
                                         struct claes_seal_error *error)
{
    struct claes_file *file = &((struct single *)sealed)->file;
    series->from = &file->key;
    series->source = claes_reader_source(&file->reader);
    return claes_chunks_run(sealer, series, file->header_bytes, writer, error);
}

static void free_single(struct claes_sealed *sealed)
{
    claes_file_clear(&((struct single *)sealed)->file);
    OPENSSL_free(sealed);
}

enum claes_seal_status claes_sealed_open_reader(struct claes_sealer *sealer,
                                                const struct claes_secret *secret,
                                                struct claes_reader reader,
                                                struct claes_sealed **sealed,
                                                struct claes_seal_error *error)
{
    struct single *made = OPENSSL_malloc(sizeof *made);
    if (made == NULL)
        return claes_cannot(error, "open", "the input", ENOMEM);
    made->file = (struct claes_file){.sealer = sealer, .reader = reader};
    enum claes_seal_status status = claes_file_open(&made->file, secret, error);
    if (status == CLAES_SEAL_OK)
        status = claes_file_check_end(&made->file, error);
    made->sealed = (struct claes_sealed){sealer, claes_file_claimed_size(&made->file), run_single,
                                         free_single};
    if (status == CLAES_SEAL_OK)
        *sealed = &made->sealed;
    else
        free_single(&made->sealed);
    return status;
}

enum claes_seal_status claes_sealed_open_fd(struct claes_sealer *sealer,
                                            const struct claes_secret *secret, int fd,
                                            struct claes_sealed **file,
                                            struct claes_seal_error *error)
{
    struct claes_reader reader;
    *file = NULL;
    int failure = claes_reader_of_fd(&reader, fd, false);
    if (failure != 0)
        return claes_cannot(error, "read", "the input", failure);
    if (reader.bytes == CLAES_UNKNOWN_BYTES)
        return claes_cannot(error, "seek in", "the input", ESPIPE);
    return claes_sealed_open_reader(sealer, secret, reader, file, error);
}

enum claes_seal_status claes_sealed_open_memory(struct claes_sealer *sealer,
                                                const struct claes_secret *secret, const void *in,
                                                size_t in_bytes, struct claes_sealed **file,
                                                struct claes_seal_error *error)
{
    *file = NULL;
    if (in == NULL && in_bytes != 0)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the input is NULL");
    return claes_sealed_open_reader(sealer, secret, claes_reader_of_memory(in, in_bytes), file,
                                    error);
}

enum claes_seal_status claes_sealed_open_input(struct claes_sealer *sealer,
                                               const struct claes_secret *secret,
                                               const struct claes_seal_input *in,
                                               struct claes_sealed **file,
                                               struct claes_seal_error *error)
{
    *file = NULL;
    enum claes_seal_status status = claes_input_check(in, error);
    return status == CLAES_SEAL_OK
               ? claes_sealed_open_reader(sealer, secret, claes_reader_of_input(in), file, error)
               : status;
}

void claes_sealed_close(struct claes_sealed *file)
{
    if (file != NULL)
        file->free(file);
}

uint64_t claes_sealed_size(const struct claes_sealed *file)
{
    return file->size;
}

struct claes_sealer *claes_sealed_sealer(const struct claes_sealed *sealed)
{
    return sealed->sealer;
}

bool claes_sealer_host_only(const struct claes_sealer *sealer)
{
    return sealer->host_only;
}

/* `reached` is where the span before ends. */
static const char *fault_of(const struct claes_span *span, uint64_t reached, size_t buffer_count)
{
    uint64_t total = 0, last_row = 0;
    if (span->bytes == 0 || span->rows == 0 || (span->rows > 1 && span->stride <= span->bytes))
        return "is empty, or its rows touch";
    if (__builtin_mul_overflow(span->rows, span->bytes, &total) || total > INT64_MAX ||
        __builtin_mul_overflow(span->rows - 1, span->stride, &last_row) ||
        last_row > INT64_MAX - span->bytes || span->offset > INT64_MAX - span->bytes - last_row ||
        span->place > INT64_MAX - total)
        return "ends beyond 2^63";
    if (span->offset < reached)
        return "begins before the end of an earlier one";
    return span->buffer >= buffer_count ? "names a buffer that was not given" : NULL;
}

enum claes_seal_status claes_spans_check(struct claes_spans spans, size_t buffer_count,
                                         struct claes_seal_error *error)
{
    for (const struct claes_span *span = spans.first; span < spans.end; span++) {
        const char *fault =
            fault_of(span, span > spans.first ? claes_span_end(span - 1) : 0, buffer_count);
        if (fault != NULL)
            return claes_refuse(error, CLAES_SEAL_INVALID, "span %td %s", span - spans.first,
                                fault);
    }
    return CLAES_SEAL_OK;
}

enum claes_seal_status claes_spans_import(uint64_t size, const struct claes_seal_span spans[],
                                          size_t count, const struct claes_device_buffer buffers[],
                                          size_t buffer_count, struct claes_spans *list,
                                          struct claes_seal_error *error)
{
    struct claes_span *first = OPENSSL_malloc((count + 1) * sizeof *first), *next = first;
    *list = (struct claes_spans){first, first};
    if (first == NULL)
        return claes_cannot(error, "list", "the spans", ENOMEM);
    for (size_t i = 0; i < count; i++) {
        const struct claes_seal_span *span = &spans[i];
        if (span->bytes == 0 && span->offset > size)
            return claes_range_check((struct claes_seal_range){span->offset, 0}, size, error);
        if (span->bytes == 0)
            continue;
        *next =
            (struct claes_span){span->offset, span->bytes, span->buffer, span->place, .rows = 1};
        const char *fault =
            fault_of(next, next > first ? claes_span_end(next - 1) : 0, buffer_count);
        if (fault == NULL && buffers != NULL &&
            span->place + span->bytes > buffers[span->buffer].bytes)
            fault = "does not fit its buffer";
        if (fault != NULL)
            return claes_refuse(error, CLAES_SEAL_INVALID, "span %zu %s", i, fault);
        list->end = ++next;
    }
    return CLAES_SEAL_OK;
}

enum claes_seal_status claes_spans_unseal(struct claes_sealed *sealed, struct claes_spans spans,
                                          const struct claes_delivery *delivery,
                                          struct claes_seal_error *error)
{
    struct claes_sealer *sealer = delivery->sealer != NULL ? delivery->sealer : sealed->sealer;
    if (sealer->host_only && delivery->out.write == NULL)
        return claes_refuse(error, CLAES_SEAL_HOST_ONLY,
                            "CLAES_ROUTE=host or CLAES_DEVICE=none rules the device out");
    for (const struct claes_span *span = spans.first; span < spans.end; span++) {
        struct claes_seal_range range = {span->offset, claes_span_end(span) - span->offset};
        if (claes_range_check(range, claes_sealed_size(sealed), error) != CLAES_SEAL_OK)
            return CLAES_SEAL_RANGE;
    }
    struct claes_series series = {.device = sealer->host_only ? NULL : delivery->device,
                                  .lender = delivery->lender,
                                  .spans = spans};
    struct claes_writer writer;
    claes_writer_open_function(&writer, &delivery->out, delivery->progress);
    enum claes_seal_status status = spans.first == spans.end
                                        ? CLAES_SEAL_OK
                                        : sealed->run(sealed, sealer, &series, &writer, error);
    claes_writer_close(&writer);
    return status;
}

enum claes_seal_status claes_sealed_deliver(struct claes_sealed *file,
                                            const struct claes_seal_span spans[], size_t span_count,
                                            const struct claes_seal_output *out,
                                            struct claes_seal_error *error)
{
    struct claes_spans list = {NULL, NULL};
    if (out == NULL || out->write == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the output has no `write` function");
    enum claes_seal_status status = claes_output_check(out, error);
    if (status == CLAES_SEAL_OK)
        status = claes_spans_import(claes_sealed_size(file), spans, span_count, NULL, SIZE_MAX,
                                    &list, error);
    if (status == CLAES_SEAL_OK)
        status = claes_spans_unseal(file, list, &(struct claes_delivery){.out = *out}, error);
    OPENSSL_free((void *)list.first);
    return status;
}

enum claes_seal_status claes_spans_scatter(struct claes_sealed *sealed, struct claes_spans spans,
                                           void *const buffers[],
                                           const struct claes_seal_progress *progress,
                                           struct claes_seal_error *error)
{
    for (const struct claes_span *span = spans.first; span < spans.end; span++) {
        if (buffers[span->buffer] == NULL)
            return claes_refuse(error, CLAES_SEAL_INVALID, "buffer %zu is NULL", span->buffer);
        if (span->place + span->rows * span->bytes > PTRDIFF_MAX)
            return claes_refuse(error, CLAES_SEAL_INVALID, "a span does not fit buffer %zu",
                                span->buffer);
    }
    struct claes_delivery delivery = {.out = claes_output_to_memory(buffers), .progress = progress};
    enum claes_seal_status status = claes_spans_unseal(sealed, spans, &delivery, error);
    for (const struct claes_span *span = spans.first; span < spans.end && status != CLAES_SEAL_OK;
         span++)
        explicit_bzero((uint8_t *)buffers[span->buffer] + span->place,
                       (size_t)(span->rows * span->bytes));
    return status;
}

enum claes_seal_status claes_sealed_scatter(struct claes_sealed *file,
                                            const struct claes_seal_span spans[], size_t span_count,
                                            void *const buffers[], size_t buffer_count,
                                            struct claes_seal_error *error)
{
    struct claes_spans list;
    enum claes_seal_status status = claes_spans_import(claes_sealed_size(file), spans, span_count,
                                                       NULL, buffer_count, &list, error);
    if (status == CLAES_SEAL_OK)
        status = claes_spans_scatter(file, list, buffers, NULL, error);
    OPENSSL_free((void *)list.first);
    return status;
}

enum claes_seal_status claes_sealed_read(struct claes_sealed *file, struct claes_seal_range range,
                                         void *out, struct claes_seal_error *error)
{
    struct claes_seal_span span = {.offset = range.offset, .bytes = range.bytes};
    return claes_sealed_scatter(file, &span, 1, &out, 1, error);
}
