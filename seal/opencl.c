/* Sealed files to and from a client's OpenCL buffers, and into shared device memory. */
#include "engine_core/base/cancel.h"
#include "seal/sealer.h"
#include "seal/sealing.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>

/* A client's buffers and spans. */
struct client {
    const struct claes_sealer *sealer;
    uint64_t size; /* Of the text. */
    struct claes_device_buffer *buffers;
    struct claes_spans spans;
    atomic_bool failed;     /* The host's way to the buffers has. */
    struct claes_error err; /* Of its first failure. */
};

/* Of `handles` and `shared`, one is NULL. Close it after a failure too. */
static enum claes_seal_status open_client(struct client *client,
                                          const struct claes_seal_span spans[], size_t span_count,
                                          void *const handles[],
                                          const struct claes_shared_memory shared[], size_t count,
                                          struct claes_seal_error *error)
{
    client->buffers = OPENSSL_malloc((count + 1) * sizeof *client->buffers);
    if (client->buffers == NULL)
        return claes_cannot(error, "list", "the buffers", ENOMEM);
    for (size_t i = 0; i < count; i++) {
        struct claes_device_buffer *buffer = &client->buffers[i];
        if (handles == NULL) {
            *buffer = (struct claes_device_buffer){.fd = shared[i].fd, .bytes = shared[i].bytes};
            if (fcntl(buffer->fd, F_GETFD) < 0)
                return claes_refuse(error, CLAES_SEAL_INVALID, "buffer %zu has no open descriptor",
                                    i);
            continue;
        }
        *buffer = (struct claes_device_buffer){.handle = handles[i], .fd = -1};
        if (handles[i] == NULL)
            return claes_refuse(error, CLAES_SEAL_INVALID, "buffer %zu is NULL", i);
        if (claes_foreign_size(&client->sealer->wanted, handles[i], &buffer->bytes, &client->err) !=
            CLAES_OK)
            return claes_refuse(error, CLAES_SEAL_INVALID, "buffer %zu: %s", i, client->err.text);
    }
    return claes_spans_import(client->size, spans, span_count, client->buffers, count,
                              &client->spans, error);
}

static void close_client(struct client *client)
{
    OPENSSL_free((void *)client->spans.first);
    OPENSSL_free(client->buffers);
}

static int note_failure(struct client *client, const struct claes_error *err)
{
    if (!atomic_exchange(&client->failed, true))
        client->err = *err;
    return EIO;
}

static int upload(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                  size_t count)
{
    struct client *client = object;
    struct claes_error err;
    for (size_t i = 0; i < count; place += parts[i++].iov_len) {
        if (claes_foreign_write(client->sealer->queue, client->buffers[buffer].handle, place,
                                parts[i].iov_base, parts[i].iov_len, &err) != CLAES_OK)
            return note_failure(client, &err);
    }
    return 0;
}

static int download(void *object, size_t buffer, uint64_t place, void *to, size_t bytes)
{
    struct client *client = object;
    struct claes_error err;
    return claes_foreign_read(client->sealer->queue, client->buffers[buffer].handle, place, to,
                              bytes, &err) == CLAES_OK
               ? 0
               : note_failure(client, &err);
}

static void wipe(const struct client *client, struct claes_seal_error *error)
{
    struct claes_error err;
    bool wiped = true;
    for (const struct claes_span *span = client->spans.first; span < client->spans.end; span++)
        wiped &= claes_foreign_write(client->sealer->queue, client->buffers[span->buffer].handle,
                                     span->place, NULL, (size_t)span->bytes, &err) == CLAES_OK;
    if (!wiped)
        claes_add(error, "; the buffers could not be wiped either");
}

static enum claes_seal_status fill_or_wipe(struct claes_sealed *sealed, struct client *client,
                                           size_t buffer_count, struct claes_seal_error *error)
{
    struct claes_device_end end = {.buffers = client->buffers, .buffer_count = buffer_count};
    struct claes_delivery delivery = {.out = {.write = upload, .any_order = true, .object = client},
                                      .device = &end};
    client->failed = claes_foreign_finish(client->sealer->queue, &client->err) != CLAES_OK;
    enum claes_seal_status status =
        client->failed ? CLAES_SEAL_DEVICE
                       : claes_spans_unseal(sealed, client->spans, &delivery, error);
    if (client->failed)
        status = claes_pass_on(error, &client->err);
    if (status == CLAES_SEAL_OK || status == CLAES_SEAL_HUNG)
        return status;
    /* After a hang in its start, or in another call, a wipe might never end. */
    if (claes_engine_device_hung(client->sealer->engine))
        return claes_refuse(error, CLAES_SEAL_HUNG, "the device has hung");
    wipe(client, error);
    return status;
}

enum claes_seal_status claes_sealed_to_opencl(struct claes_sealed *file,
                                              const struct claes_seal_span spans[],
                                              size_t span_count, void *const buffers[],
                                              size_t buffer_count, struct claes_seal_error *error)
{
    struct client client = {.sealer = claes_sealed_sealer(file), .size = claes_sealed_size(file)};
    if (client.sealer->queue == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the sealer was not made for a queue");
    int cancel_state = claes_cancel_hold();
    enum claes_seal_status status =
        open_client(&client, spans, span_count, buffers, NULL, buffer_count, error);
    if (status == CLAES_SEAL_OK)
        status = fill_or_wipe(file, &client, buffer_count, error);
    claes_cancel_resume(cancel_state);
    close_client(&client);
    return status;
}

static enum claes_seal_status seal_buffers(struct claes_sealing *sealing, struct client *client,
                                           size_t buffer_count, struct claes_seal_error *error)
{
    struct claes_device_end end = {.buffers = client->buffers,
                                   .buffer_count = buffer_count,
                                   .host_stands_in = claes_sealer_falls_back(client->sealer)};
    struct claes_supply supply = {.read = download, .object = client, .device = &end};
    if (claes_foreign_finish(client->sealer->queue, &client->err) != CLAES_OK)
        return claes_pass_on(error, &client->err);
    enum claes_seal_status status = claes_sealing_put(sealing, client->spans, true, &supply, error);
    return client->failed ? claes_pass_on(error, &client->err) : status;
}

enum claes_seal_status claes_seal_opencl(struct claes_sealer *sealer,
                                         const struct claes_secret *secret,
                                         const struct claes_seal_span spans[], size_t span_count,
                                         void *const buffers[], size_t buffer_count,
                                         const struct claes_seal_output *out,
                                         struct claes_seal_error *error)
{
    struct client client = {.sealer = sealer, .size = UINT64_MAX};
    struct claes_sealing *sealing = NULL;
    if (sealer->queue == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the sealer was not made for a queue");
    int cancel_state = claes_cancel_hold();
    enum claes_seal_status status =
        open_client(&client, spans, span_count, buffers, NULL, buffer_count, error);
    if (status == CLAES_SEAL_OK)
        status = claes_sealing_start(sealer, secret, out, &sealing, error);
    if (status == CLAES_SEAL_OK)
        status = seal_buffers(sealing, &client, buffer_count, error);
    claes_sealing_free(sealing);
    claes_cancel_resume(cancel_state);
    close_client(&client);
    return status;
}

enum claes_seal_status claes_sealed_to_shared(struct claes_sealed *file,
                                              const struct claes_seal_span spans[],
                                              size_t span_count,
                                              const struct claes_shared_memory buffers[],
                                              size_t buffer_count, struct claes_seal_error *error)
{
    struct client client = {.sealer = claes_sealed_sealer(file), .size = claes_sealed_size(file)};
    if (client.sealer->wanted.kind != CLAES_DEVICE_UUID)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the sealer was not made for a UUID");
    enum claes_seal_status status =
        open_client(&client, spans, span_count, NULL, buffers, buffer_count, error);
    struct claes_device_end end = {.buffers = client.buffers, .buffer_count = buffer_count};
    if (status == CLAES_SEAL_OK)
        status =
            claes_spans_unseal(file, client.spans, &(struct claes_delivery){.device = &end}, error);
    close_client(&client);
    return status;
}
