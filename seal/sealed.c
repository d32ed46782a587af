/* Random access to a sealed file: spans of it, into host or device memory. */
#include "seal/message.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

struct claes_sealed {
    struct claes_message message;
};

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

/* Where spans go: to `out`, or else to `buffers`. */
struct target {
    const struct claes_seal_output *out;
    const struct claes_device_buffer *buffers; /* If given, spans must fit their `bytes`. */
    size_t buffer_count;
};

/* All that can be CLAES_SEAL_INVALID, so that after any later failure the spans can be wiped. */
static enum claes_seal_status check_spans(const struct claes_seal_span spans[], size_t count,
                                          struct target target, struct claes_seal_error *error)
{
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        const struct claes_seal_span *span = &spans[i];
        const char *fault = NULL;
        if (span->bytes == 0)
            continue;
        if (span->bytes > INT64_MAX || span->offset > INT64_MAX - span->bytes ||
            span->place > INT64_MAX - span->bytes)
            fault = "ends beyond 2^63";
        else if (span->offset < end)
            fault = "begins before the end of an earlier one";
        else if (span->buffer >= target.buffer_count)
            fault = "names a buffer that was not given";
        else if (target.buffers != NULL &&
                 span->place + span->bytes > target.buffers[span->buffer].bytes)
            fault = "does not fit its buffer";
        if (fault != NULL)
            return claes_refuse(error, CLAES_SEAL_INVALID, "span %zu %s", i, fault);
        end = span->offset + span->bytes;
    }
    return CLAES_SEAL_OK;
}

static enum claes_seal_status unseal_spans(struct claes_sealed *file,
                                           const struct claes_seal_span spans[], size_t count,
                                           struct target target, struct claes_seal_error *error)
{
    struct claes_span *filled = OPENSSL_malloc((count + 1) * sizeof *filled);
    if (filled == NULL)
        return claes_cannot(error, "list", "the spans", ENOMEM);
    struct claes_series series = {.spans = filled};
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
        if (target.out != NULL) {
            status = claes_message_deliver(&file->message, &series, target.out, error);
        } else {
            series.buffers = target.buffers;
            series.buffer_count = target.buffer_count;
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
    struct target target = {.out = out, .buffer_count = SIZE_MAX};
    if (out == NULL || out->write == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the output has no `write` function");
    enum claes_seal_status status = check_spans(spans, span_count, target, error);
    return status != CLAES_SEAL_OK ? status : unseal_spans(file, spans, span_count, target, error);
}

enum claes_seal_status claes_sealed_scatter(struct claes_sealed *file,
                                            const struct claes_seal_span spans[], size_t span_count,
                                            void *const buffers[], size_t buffer_count,
                                            struct claes_seal_error *error)
{
    struct claes_seal_output out = claes_output_to_memory(buffers);
    struct target target = {.out = &out, .buffer_count = buffer_count};
    enum claes_seal_status status = check_spans(spans, span_count, target, error);
    if (status != CLAES_SEAL_OK)
        return status;
    for (size_t i = 0; i < span_count; i++) {
        if (spans[i].bytes != 0 &&
            (buffers[spans[i].buffer] == NULL || spans[i].place + spans[i].bytes > PTRDIFF_MAX))
            return claes_refuse(error, CLAES_SEAL_INVALID, "span %zu does not fit its buffer", i);
    }
    status = unseal_spans(file, spans, span_count, target, error);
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

struct upload {
    void *queue;
    void *const *buffers;
    atomic_bool failed;
    struct claes_error err; /* Of the first failure. */
};

static int upload_parts(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                        size_t count)
{
    struct upload *upload = object;
    struct claes_error err;
    for (size_t i = 0; i < count; place += parts[i++].iov_len) {
        if (parts[i].iov_len != 0 &&
            claes_foreign_write(upload->queue, upload->buffers[buffer], place, parts[i].iov_base,
                                parts[i].iov_len, &err) != CLAES_OK) {
            if (!atomic_exchange(&upload->failed, true))
                upload->err = err;
            return EIO;
        }
    }
    return 0;
}

static enum claes_seal_status fill_opencl(struct claes_sealed *file,
                                          const struct claes_seal_span spans[], size_t span_count,
                                          void *const buffers[], struct target target,
                                          struct claes_seal_error *error)
{
    const struct claes_sealer *sealer = file->message.sealer;
    struct upload upload = {.queue = sealer->queue, .buffers = buffers};
    struct claes_seal_output out = {.write = upload_parts, .any_order = true, .object = &upload};
    if (claes_foreign_finish(sealer->queue, &upload.err) != CLAES_OK)
        return claes_pass_on(error, &upload.err);
    if (!sealer->host_only)
        return unseal_spans(file, spans, span_count, target, error);

    target.out = &out;
    enum claes_seal_status status = unseal_spans(file, spans, span_count, target, error);
    if (upload.failed ||
        (status == CLAES_SEAL_OK && claes_foreign_finish(sealer->queue, &upload.err) != CLAES_OK))
        return claes_refuse(error, CLAES_SEAL_DEVICE, "%s", upload.err.text);
    return status;
}

static void wipe_opencl(void *queue, const struct claes_seal_span spans[], size_t span_count,
                        void *const buffers[], struct claes_seal_error *error)
{
    struct claes_error err;
    bool wiped = true;
    for (size_t i = 0; i < span_count; i++) {
        if (spans[i].bytes != 0)
            wiped &= claes_foreign_write(queue, buffers[spans[i].buffer], spans[i].place, NULL,
                                         (size_t)spans[i].bytes, &err) == CLAES_OK;
    }
    wiped &= claes_foreign_finish(queue, &err) == CLAES_OK;
    if (!wiped && error != NULL) {
        size_t used = strlen(error->text);
        snprintf(error->text + used, sizeof error->text - used,
                 "; the buffers could not be wiped either");
    }
}

enum claes_seal_status claes_sealed_to_opencl(struct claes_sealed *file,
                                              const struct claes_seal_span spans[],
                                              size_t span_count, void *const buffers[],
                                              size_t buffer_count, struct claes_seal_error *error)
{
    const struct claes_sealer *sealer = file->message.sealer;
    if (sealer->queue == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the sealer was not made for a queue");
    struct claes_device_buffer *sized = OPENSSL_malloc((buffer_count + 1) * sizeof *sized);
    struct target target = {.buffers = sized, .buffer_count = buffer_count};
    if (sized == NULL)
        return claes_cannot(error, "list", "the buffers", ENOMEM);

    enum claes_seal_status status = CLAES_SEAL_OK;
    for (size_t i = 0; i < buffer_count && status == CLAES_SEAL_OK; i++) {
        struct claes_error err;
        sized[i] = (struct claes_device_buffer){.handle = buffers[i], .fd = -1};
        if (buffers[i] == NULL)
            status = claes_refuse(error, CLAES_SEAL_INVALID, "buffer %zu is NULL", i);
        else if (claes_foreign_size(&sealer->wanted, buffers[i], &sized[i].bytes, &err) != CLAES_OK)
            status = claes_refuse(error, CLAES_SEAL_INVALID, "buffer %zu: %s", i, err.text);
    }
    if (status == CLAES_SEAL_OK)
        status = check_spans(spans, span_count, target, error);
    if (status == CLAES_SEAL_OK) {
        status = fill_opencl(file, spans, span_count, buffers, target, error);
        if (status != CLAES_SEAL_OK && status != CLAES_SEAL_HUNG)
            wipe_opencl(sealer->queue, spans, span_count, buffers, error);
    }
    OPENSSL_free(sized);
    return status;
}

enum claes_seal_status claes_sealed_to_shared(struct claes_sealed *file,
                                              const struct claes_seal_span spans[],
                                              size_t span_count,
                                              const struct claes_shared_memory buffers[],
                                              size_t buffer_count, struct claes_seal_error *error)
{
    const struct claes_sealer *sealer = file->message.sealer;
    if (sealer->wanted.kind != CLAES_DEVICE_UUID)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the sealer was not made for a UUID");
    struct claes_device_buffer *shared = OPENSSL_malloc((buffer_count + 1) * sizeof *shared);
    struct target target = {.buffers = shared, .buffer_count = buffer_count};
    if (shared == NULL)
        return claes_cannot(error, "list", "the buffers", ENOMEM);
    for (size_t i = 0; i < buffer_count; i++)
        shared[i] = (struct claes_device_buffer){.fd = buffers[i].fd, .bytes = buffers[i].bytes};

    enum claes_seal_status status = check_spans(spans, span_count, target, error);
    if (status == CLAES_SEAL_OK)
        status = sealer->host_only
                     ? claes_refuse(error, CLAES_SEAL_HOST_ONLY,
                                    "CLAES_ROUTE=host or CLAES_DEVICE=none rules the device out")
                     : unseal_spans(file, spans, span_count, target, error);
    OPENSSL_free(shared);
    return status;
}
