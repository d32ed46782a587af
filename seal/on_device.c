/* Spans of a sealed file, into a client's OpenCL buffers or shared device memory. */
#include "engine_core/base/cancel.h"
#include "seal/sealed.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdatomic.h>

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
        if (claes_foreign_write(upload->queue, upload->buffers[buffer], place, parts[i].iov_base,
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
                                          void *const buffers[], struct claes_span_end end,
                                          struct claes_seal_error *error)
{
    const struct claes_sealer *sealer = file->message.sealer;
    struct upload upload = {.queue = sealer->queue, .buffers = buffers};
    struct claes_seal_output out = {.write = upload_parts, .any_order = true, .object = &upload};
    if (claes_foreign_finish(sealer->queue, &upload.err) != CLAES_OK)
        return claes_pass_on(error, &upload.err);
    if (!sealer->host_only)
        return claes_spans_unseal(file, spans, span_count, end, error);

    end.out = &out;
    enum claes_seal_status status = claes_spans_unseal(file, spans, span_count, end, error);
    return upload.failed ? claes_pass_on(error, &upload.err) : status;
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
    if (!wiped)
        claes_add(error, "; the buffers could not be wiped either");
}

static enum claes_seal_status fill_or_wipe(struct claes_sealed *file,
                                           const struct claes_seal_span spans[], size_t span_count,
                                           void *const buffers[], struct claes_span_end end,
                                           struct claes_seal_error *error)
{
    const struct claes_sealer *sealer = file->message.sealer;
    enum claes_seal_status status = fill_opencl(file, spans, span_count, buffers, end, error);
    if (status == CLAES_SEAL_OK || status == CLAES_SEAL_HUNG)
        return status;
    /* After a hang in its start, or in another call, a wipe might never end. */
    if (claes_engine_device_hung(sealer->engine))
        return claes_refuse(error, CLAES_SEAL_HUNG, "the device has hung");
    wipe_opencl(sealer->queue, spans, span_count, buffers, error);
    return status;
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
    struct claes_span_end end = {.buffers = sized, .buffer_count = buffer_count};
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
        status = claes_spans_check(spans, span_count, end, error);
    if (status == CLAES_SEAL_OK) {
        int cancel_state = claes_cancel_hold();
        status = fill_or_wipe(file, spans, span_count, buffers, end, error);
        claes_cancel_resume(cancel_state);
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
    return claes_sealed_to_shared_watched(file, spans, span_count, buffers, buffer_count,
                                          &(struct claes_seal_progress){0}, error);
}

enum claes_seal_status
claes_sealed_to_shared_watched(struct claes_sealed *file, const struct claes_seal_span spans[],
                               size_t span_count, const struct claes_shared_memory buffers[],
                               size_t buffer_count, const struct claes_seal_progress *progress,
                               struct claes_seal_error *error)
{
    const struct claes_sealer *sealer = file->message.sealer;
    if (sealer->wanted.kind != CLAES_DEVICE_UUID)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the sealer was not made for a UUID");
    struct claes_device_buffer *shared = OPENSSL_malloc((buffer_count + 1) * sizeof *shared);
    struct claes_span_end end = {
        .buffers = shared, .buffer_count = buffer_count, .progress = *progress};
    if (shared == NULL)
        return claes_cannot(error, "list", "the buffers", ENOMEM);

    enum claes_seal_status status = CLAES_SEAL_OK;
    for (size_t i = 0; i < buffer_count && status == CLAES_SEAL_OK; i++) {
        shared[i] = (struct claes_device_buffer){.fd = buffers[i].fd, .bytes = buffers[i].bytes};
        if (fcntl(buffers[i].fd, F_GETFD) < 0)
            status =
                claes_refuse(error, CLAES_SEAL_INVALID, "buffer %zu has no open descriptor", i);
    }
    if (status == CLAES_SEAL_OK)
        status = claes_spans_check(spans, span_count, end, error);
    if (status == CLAES_SEAL_OK)
        status = sealer->host_only
                     ? claes_refuse(error, CLAES_SEAL_HOST_ONLY,
                                    "CLAES_ROUTE=host or CLAES_DEVICE=none rules the device out")
                     : claes_spans_unseal(file, spans, span_count, end, error);
    OPENSSL_free(shared);
    return status;
}
