#include "seal/writer.h"

#include "engine_core/base/cancel.h"
#include "seal/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

/* Joins the range with its neighbours, so there is at most one more than there are open gaps. */
static int note_written(struct claes_writer *writer, struct claes_seal_range range)
{
    pthread_mutex_lock(&writer->lock);
    for (size_t i = writer->written_count; i-- > 0;) {
        struct claes_seal_range other = writer->written[i];
        if (other.offset + other.bytes == range.offset)
            range.offset = other.offset;
        else if (range.offset + range.bytes != other.offset)
            continue;
        range.bytes += other.bytes;
        writer->written[i] = writer->written[--writer->written_count];
    }
    struct claes_seal_range *written =
        OPENSSL_realloc(writer->written, (writer->written_count + 1) * sizeof range);
    if (written != NULL) {
        written[writer->written_count++] = range;
        writer->written = written;
    }
    pthread_mutex_unlock(&writer->lock);
    return written != NULL ? 0 : ENOMEM;
}

static int write_parts(void *object, size_t buffer, uint64_t place, struct iovec *parts,
                       size_t count)
{
    struct claes_writer *writer = object;
    const struct claes_seal_output *out = writer->out;
    place += writer->header_bytes;
    if (out->write != NULL)
        return out->write(out->object, buffer, place, parts, count);

    struct claes_seal_range done = {.offset = place};
    claes_advance_parts(&parts, &count, 0);
    while (count > 0) {
        ssize_t bytes = writer->positioned ? pwritev(out->fd, parts, (int)count,
                                                     (off_t)(writer->start + place + done.bytes))
                                           : writev(out->fd, parts, (int)count);
        if (bytes <= 0) {
            int failure = bytes == 0 ? ENOSPC : claes_await_retry(out->fd, POLLOUT);
            if (failure != 0)
                return failure;
            continue;
        }
        done.bytes += (size_t)bytes;
        claes_advance_parts(&parts, &count, (size_t)bytes);
    }
    return writer->positioned && done.bytes != 0 ? note_written(writer, done) : 0;
}

enum claes_seal_status claes_writer_open(struct claes_writer *writer,
                                         const struct claes_seal_output *out,
                                         struct claes_seal_error *error)
{
    *writer = (struct claes_writer){.out = out, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (out == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the output is NULL");
    if (out->room != NULL && out->room_bytes < CLAES_SEAL_ROOM)
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "the output's room has %zu bytes, and needs %d", out->room_bytes,
                            CLAES_SEAL_ROOM);
    if (out->write != NULL)
        return CLAES_SEAL_OK;

    struct stat status;
    int flags = fcntl(out->fd, F_GETFL);
    if (flags < 0 || fstat(out->fd, &status) != 0)
        return claes_cannot(error, "write", "the output", errno);
    /* Under O_APPEND, pwritev ignores its offset. And only at a file's end can the gaps that a
     * failure leaves be cut off. */
    writer->positioned = S_ISREG(status.st_mode) && (flags & O_APPEND) == 0 &&
                         lseek(out->fd, 0, SEEK_CUR) == status.st_size;
    writer->start = (uint64_t)status.st_size;
    return CLAES_SEAL_OK;
}

enum claes_seal_status claes_writer_put_header(struct claes_writer *writer, uint8_t *header,
                                               size_t bytes, struct claes_seal_error *error)
{
    struct iovec part = {.iov_base = header, .iov_len = bytes};
    int cancel_state = claes_cancel_hold();
    int failure = write_parts(writer, 0, 0, &part, 1);
    claes_cancel_resume(cancel_state);
    writer->header_bytes = bytes;
    return failure == 0 ? CLAES_SEAL_OK : claes_cannot(error, "write", "the output", failure);
}

struct claes_sink claes_writer_sink(struct claes_writer *writer)
{
    const struct claes_seal_output *out = writer->out;
    return (struct claes_sink){
        .write = write_parts,
        .object = writer,
        .any_order = out->write != NULL ? out->any_order : writer->positioned,
        .room = out->room,
        .room_bytes = out->room_bytes,
        .progress = out->progress,
        .progress_object = out->object,
    };
}

void claes_writer_close(struct claes_writer *writer, bool failed)
{
    const struct claes_seal_output *out = writer->out;
    if (out->room != NULL)
        explicit_bzero(out->room, out->room_bytes);
    if (writer->positioned) {
        off_t end = (off_t)writer->start;
        for (size_t i = 0; i < writer->written_count; i++) {
            if (writer->written[i].offset == 0)
                end += (off_t)writer->written[i].bytes;
        }
        if (!failed || ftruncate(out->fd, end) == 0)
            (void)lseek(out->fd, end, SEEK_SET);
    }
    OPENSSL_free(writer->written);
    pthread_mutex_destroy(&writer->lock);
}
