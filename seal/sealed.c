#include "seal/sealed.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <string.h>

static enum claes_seal_status open_file(struct claes_sealer *sealer,
                                        const struct claes_secret *secret,
                                        struct claes_reader reader, struct claes_sealed **file,
                                        struct claes_seal_error *error)
{
    struct claes_sealed *made = OPENSSL_malloc(sizeof *made);
    if (made == NULL)
        return claes_cannot(error, "open", "the input", ENOMEM);
    made->message = (struct claes_message){.sealer = sealer, .reader = reader};
    enum claes_seal_status status = claes_message_open(&made->message, secret, error);
    if (status == CLAES_SEAL_OK)
        status = claes_message_check_end(&made->message, error);
    if (status == CLAES_SEAL_OK)
        *file = made;
    else
        claes_sealed_close(made);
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
    return open_file(sealer, secret, reader, file, error);
}

enum claes_seal_status claes_sealed_open_memory(struct claes_sealer *sealer,
                                                const struct claes_secret *secret, const void *in,
                                                size_t in_bytes, struct claes_sealed **file,
                                                struct claes_seal_error *error)
{
    *file = NULL;
    if (in == NULL && in_bytes != 0)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the input is NULL");
    return open_file(sealer, secret, claes_reader_of_memory(in, in_bytes), file, error);
}

void claes_sealed_close(struct claes_sealed *file)
{
    if (file != NULL)
        claes_message_clear(&file->message);
    OPENSSL_free(file);
}

uint64_t claes_sealed_size(const struct claes_sealed *file)
{
    return claes_message_claimed_size(&file->message);
}

enum claes_seal_status claes_spans_check(const struct claes_seal_span spans[], size_t count,
                                         struct claes_span_end end, struct claes_seal_error *error)
{
    uint64_t reached = 0;
    for (size_t i = 0; i < count; i++) {
        const struct claes_seal_span *span = &spans[i];
        const char *fault = NULL;
        if (span->bytes == 0)
            continue;
        if (span->bytes > INT64_MAX || span->offset > INT64_MAX - span->bytes ||
            span->place > INT64_MAX - span->bytes)
            fault = "ends beyond 2^63";
        else if (span->offset < reached)
            fault = "begins before the end of an earlier one";
        else if (span->buffer >= end.buffer_count)
            fault = "names a buffer that was not given";
        else if (end.buffers != NULL && span->place + span->bytes > end.buffers[span->buffer].bytes)
            fault = "does not fit its buffer";
        if (fault != NULL)
            return claes_refuse(error, CLAES_SEAL_INVALID, "span %zu %s", i, fault);
        reached = span->offset + span->bytes;
    }
    return CLAES_SEAL_OK;
}

enum claes_seal_status claes_spans_unseal(struct claes_sealed *file,
                                          const struct claes_seal_span spans[], size_t count,
                                          struct claes_span_end end, struct claes_seal_error *error)
{
    struct claes_span *filled = OPENSSL_malloc((count + 1) * sizeof *filled);
    if (filled == NULL)
        return claes_cannot(error, "list", "the spans", ENOMEM);
    struct claes_series series = {.from = &file->message.key, .spans = filled};
    enum claes_seal_status status = CLAES_SEAL_OK;
    for (size_t i = 0; i < count && status == CLAES_SEAL_OK; i++) {
        const struct claes_seal_span *span = &spans[i];
        status = claes_range_check((struct claes_seal_range){span->offset, span->bytes},
                                   claes_sealed_size(file), error);
        if (span->bytes != 0)
            filled[series.span_count++] = (struct claes_span){.offset = span->offset,
                                                              .bytes = span->bytes,
                                                              .buffer = span->buffer,
                                                              .place = span->place};
    }
    if (status == CLAES_SEAL_OK && series.span_count != 0) {
        if (end.out != NULL) {
            struct claes_writer writer;
            status = claes_writer_open(&writer, end.out, error);
            if (status == CLAES_SEAL_OK) {
                status = claes_message_process(&file->message, &series, &writer, error);
                claes_writer_close(&writer);
            }
        } else {
            struct claes_pulse pulse;
            claes_pulse_start(&pulse, end.progress.progress, end.progress.object);
            series.pulse = &pulse;
            series.buffers = end.buffers;
            series.buffer_count = end.buffer_count;
            status = claes_message_process(&file->message, &series, NULL, error);
        }
    }
    OPENSSL_free(filled);
    return status;
}

enum claes_seal_status claes_sealed_deliver(struct claes_sealed *file,
                                            const struct claes_seal_span spans[], size_t span_count,
                                            const struct claes_seal_output *out,
                                            struct claes_seal_error *error)
{
    struct claes_span_end end = {.out = out, .buffer_count = SIZE_MAX};
    if (out == NULL || out->write == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the output has no `write` function");
    enum claes_seal_status status = claes_spans_check(spans, span_count, end, error);
    return status != CLAES_SEAL_OK ? status
                                   : claes_spans_unseal(file, spans, span_count, end, error);
}

enum claes_seal_status claes_sealed_scatter(struct claes_sealed *file,
                                            const struct claes_seal_span spans[], size_t span_count,
                                            void *const buffers[], size_t buffer_count,
                                            struct claes_seal_error *error)
{
    struct claes_seal_output out = claes_output_to_memory(buffers);
    struct claes_span_end end = {.out = &out, .buffer_count = buffer_count};
    enum claes_seal_status status = claes_spans_check(spans, span_count, end, error);
    if (status != CLAES_SEAL_OK)
        return status;
    for (size_t i = 0; i < span_count; i++) {
        if (spans[i].bytes == 0)
            continue;
        if (buffers[spans[i].buffer] == NULL)
            return claes_refuse(error, CLAES_SEAL_INVALID, "buffer %zu is NULL", spans[i].buffer);
        if (spans[i].place + spans[i].bytes > PTRDIFF_MAX)
            return claes_refuse(error, CLAES_SEAL_INVALID, "span %zu does not fit its buffer", i);
    }
    status = claes_spans_unseal(file, spans, span_count, end, error);
    for (size_t i = 0; i < span_count && status != CLAES_SEAL_OK; i++) {
        if (spans[i].bytes != 0)
            explicit_bzero((uint8_t *)buffers[spans[i].buffer] + spans[i].place,
                           (size_t)spans[i].bytes);
    }
    return status;
}

enum claes_seal_status claes_sealed_read(struct claes_sealed *file, struct claes_seal_range range,
                                         void *out, struct claes_seal_error *error)
{
    struct claes_seal_span span = {.offset = range.offset, .bytes = range.bytes};
    return claes_sealed_scatter(file, &span, 1, &out, 1, error);
}
