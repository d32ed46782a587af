#include "seal/writer.h"

#include "engine_core/base/cancel.h"

#include <errno.h>
#include <string.h>

_Static_assert((size_t)CLAES_SEAL_ROOM == CLAES_SERIES_ROOM, "a client's room is the lanes'");

static int write_memory(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                        size_t count)
{
    uint8_t *start = ((void *const *)object)[buffer];
    for (size_t i = 0; i < count; place += parts[i++].iov_len) {
        if (parts[i].iov_len != 0)
            memcpy(start + place, parts[i].iov_base, parts[i].iov_len);
    }
    return 0;
}

struct claes_seal_output claes_output_to_memory(void *const buffers[])
{
    return (struct claes_seal_output){
        .write = write_memory, .any_order = true, .object = (void *)buffers};
}

static int write_parts(void *object, size_t buffer, uint64_t place, struct iovec *parts,
                       size_t count)
{
    struct claes_writer *writer = object;
    const struct claes_seal_output *out = &writer->out;
    return out->write != NULL
               ? out->write(out->object, buffer, place + writer->header_bytes, parts, count)
               : claes_descriptor_write(&writer->descriptor, parts, count);
}

enum claes_seal_status claes_output_check(const struct claes_seal_output *out,
                                          struct claes_seal_error *error)
{
    if (out == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the output is NULL");
    if (out->room != NULL && out->room_bytes < CLAES_SEAL_ROOM)
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "the output's room has %zu bytes, and needs %d", out->room_bytes,
                            CLAES_SEAL_ROOM);
    return CLAES_SEAL_OK;
}

void claes_writer_open_function(struct claes_writer *writer, const struct claes_seal_output *out,
                                const struct claes_seal_progress *progress)
{
    *writer = (struct claes_writer){
        .out = *out, .name = "the output", .descriptor = {.fd = -1, .pulse = &writer->pulse}};
    claes_pulse_start(&writer->pulse, progress != NULL ? progress->progress : out->progress,
                      progress != NULL ? progress->object : out->object);
}

enum claes_seal_status claes_writer_open(struct claes_writer *writer,
                                         const struct claes_seal_output *out,
                                         struct claes_seal_error *error)
{
    struct stat status = {0};
    if (claes_output_check(out, error) != CLAES_SEAL_OK)
        return CLAES_SEAL_INVALID;
    claes_writer_open_function(writer, out, NULL);
    if (out->write == NULL && fstat(out->fd, &status) != 0)
        return claes_cannot(error, "write", "the output", errno);
    writer->descriptor.fd = out->fd;
    writer->descriptor.type = status.st_mode & S_IFMT;
    return CLAES_SEAL_OK;
}

void claes_writer_open_file(struct claes_writer *writer, int fd, const char *name,
                            const struct claes_seal_progress *progress)
{
    claes_writer_open_function(writer, &(struct claes_seal_output){.fd = -1}, progress);
    writer->name = name;
    writer->descriptor.fd = fd;
    writer->descriptor.write_back = true;
}

static int discard(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                   size_t count)
{
    (void)object, (void)buffer, (void)place, (void)parts, (void)count;
    return 0;
}

void claes_writer_open_nowhere(struct claes_writer *writer,
                               const struct claes_seal_progress *progress)
{
    claes_writer_open_function(
        writer, &(struct claes_seal_output){.write = discard, .any_order = true}, progress);
}

void claes_writer_open_target(struct claes_writer *writer, struct claes_target *target,
                              const struct claes_seal_progress *progress)
{
    claes_writer_open_function(writer, &(struct claes_seal_output){.fd = -1}, progress);
    writer->target = target;
    writer->descriptor = target->out;
    writer->descriptor.pulse = &writer->pulse;
}

enum claes_seal_status claes_writer_put_header(struct claes_writer *writer, uint8_t *header,
                                               size_t bytes, struct claes_seal_error *error)
{
    struct iovec part = {.iov_base = header, .iov_len = bytes};
    int cancel_state = claes_cancel_hold();
    int failure = write_parts(writer, 0, 0, &part, 1);
    claes_cancel_resume(cancel_state);
    writer->header_bytes = bytes;
    return failure == 0 ? CLAES_SEAL_OK : claes_writer_failed(writer, failure, error);
}

static uint8_t *lend_room(void *object, size_t *bytes)
{
    const struct claes_seal_output *out = object;
    *bytes = out->room_bytes;
    return out->room;
}

void claes_writer_serve(struct claes_writer *writer, struct claes_series *series)
{
    struct claes_seal_output *out = &writer->out;
    /* A file takes one write at a time, and further threads would only spin on its lock. */
    series->sink = (struct claes_sink){
        .write = write_parts, .object = writer, .any_order = out->write != NULL && out->any_order};
    series->pulse = &writer->pulse;
    if (out->room != NULL)
        series->lender = (struct claes_lender){lend_room, out};
}

enum claes_seal_status claes_writer_failed(struct claes_writer *writer, int failure,
                                           struct claes_seal_error *error)
{
    if (writer->pulse.stopped)
        return claes_cancelled(error);
    return writer->target != NULL ? claes_target_unwritable(writer->target, failure, error)
                                  : claes_cannot(error, "write", writer->name, failure);
}

void claes_writer_close(struct claes_writer *writer)
{
    if (writer->out.room != NULL)
        explicit_bzero(writer->out.room, writer->out.room_bytes);
}
