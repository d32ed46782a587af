#include "tools/io/input.h"

#include "engine_core/base/util.h"
#include "tools/common/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define GATHER_SECONDS 0.1 /* How long a slow stream's bytes wait for a batch to fill. */

enum { POLL_MS = 50, PIPE_BYTES = 1 << 20 };

static bool unreadable(const struct io_input *input, int error)
{
    claes_complain("cannot read %s: %s", input->name, strerror(error));
    return false;
}

void io_reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
}

bool io_is_named(const char *path)
{
    return path != NULL && strcmp(path, "-") != 0;
}

bool io_input_open(struct io_input *input, const char *path)
{
    *input = (struct io_input){.fd = STDIN_FILENO, .name = "standard input"};
    if (io_is_named(path)) {
        input->name = path;
        input->fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    }
    if (input->fd < 0 || fstat(input->fd, &input->status) != 0)
        return unreadable(input, errno);
    if (S_ISDIR(input->status.st_mode))
        return unreadable(input, EISDIR);
    if (S_ISFIFO(input->status.st_mode) && fcntl(input->fd, F_GETPIPE_SZ) < PIPE_BYTES)
        (void)fcntl(input->fd, F_SETPIPE_SZ, PIPE_BYTES);
    if (S_ISBLK(input->status.st_mode))
        (void)ioctl(input->fd, BLKGETSIZE64, &input->status.st_size);
    input->seekable = input->status.st_size > 0 && lseek(input->fd, 0, SEEK_CUR) >= 0;
    return true;
}

void io_input_close(struct io_input *input)
{
    if (input->fd > STDIN_FILENO)
        close(input->fd);
    OPENSSL_cleanse(input->held, sizeof input->held);
}

bool io_input_is_at(const struct io_input *input, const char *path)
{
    struct stat status;

    return io_is_named(path) && stat(path, &status) == 0 &&
           claes_same_file(&status, &input->status);
}

uint64_t io_input_remaining(const struct io_input *input)
{
    off_t at = input->seekable ? lseek(input->fd, 0, SEEK_CUR) : -1;

    return at >= 0 && at < input->status.st_size ? (uint64_t)(input->status.st_size - at) : 0;
}

void io_input_set_filter(struct io_input *input, struct io_filter *filter)
{
    input->filter = filter;
    input->seekable = false;
}

/* Waits a moment for the descriptor, and adds what it has to the batch. */
static bool read_some(struct io_input *input, struct io_batch *batch, size_t room)
{
    struct pollfd wanted = {.fd = input->fd, .events = POLLIN};

    if (TEMP_FAILURE_RETRY(poll(&wanted, 1, POLL_MS)) == 0)
        return true;
    ssize_t got = read(input->fd, batch->data + batch->bytes, room - batch->bytes);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN || unreadable(input, errno);
    batch->bytes += (size_t)got;
    batch->last = got == 0;
    input->bytes_read += (size_t)got;
    return true;
}

static bool filter_some(struct io_input *input, struct io_batch *batch, size_t room)
{
    struct io_filter *filter = input->filter;

    if (filter->taken == filter->ready_bytes && !filter->ended) {
        struct io_batch raw = {.data = filter->raw};

        filter->taken = filter->ready_bytes = 0;
        if (!read_some(input, &raw, sizeof filter->raw) ||
            ((raw.bytes > 0 || raw.last) && !filter->convert(filter, raw.bytes, input->name)))
            return false;
        filter->ended = raw.last;
    }
    size_t bytes = claes_min(filter->ready_bytes - filter->taken, room - batch->bytes);
    memcpy(batch->data + batch->bytes, filter->ready + filter->taken, bytes);
    filter->taken += bytes;
    batch->bytes += bytes;
    batch->last = filter->ended && bytes == 0;
    return true;
}

/* Fills an empty batch until it holds `room` bytes, the input ends, or time is up and it holds over
 * a block. Without `stop` there is no time limit. */
static bool fill(struct io_input *input, struct io_batch *batch, size_t room,
                 const atomic_bool *stop)
{
    double deadline = claes_now() + GATHER_SECONDS;

    batch->bytes = claes_min(input->held_bytes, room);
    memcpy(batch->data, input->held, batch->bytes);
    input->held_bytes -= batch->bytes;
    memmove(input->held, input->held + batch->bytes, input->held_bytes);

    while (batch->bytes < room && !batch->last) {
        if (stop != NULL && *stop)
            return false;
        if (stop != NULL && batch->bytes > CLAES_MAX_BLOCK && claes_now() > deadline)
            break;
        if (!(input->filter != NULL ? filter_some : read_some)(input, batch, room))
            return false;
    }
    return true;
}

bool io_input_read_header(struct io_input *input, uint8_t *header, size_t bytes, size_t *got)
{
    struct io_batch batch = {.data = header};
    bool ok = fill(input, &batch, bytes, NULL);

    *got = batch.bytes;
    return ok;
}

bool io_input_peek(struct io_input *input, uint8_t *start, size_t bytes, size_t *got)
{
    if (!io_input_read_header(input, start, bytes, got))
        return false;
    if (input->seekable) { /* Held bytes would keep its reads from running side by side. */
        input->bytes_read -= *got;
        return lseek(input->fd, -(off_t)*got, SEEK_CUR) >= 0 || unreadable(input, errno);
    }
    memcpy(input->held, start, *got);
    input->held_bytes = *got;
    return true;
}

bool io_input_claim(struct io_input *input, struct io_batch *batch, size_t room,
                    const atomic_bool *stop)
{
    *batch = (struct io_batch){.data = batch->data, .unread_at = -1};

    /* The end of a file is read as a pipe is, to find the last batch. */
    if (input->held_bytes == 0 && io_input_remaining(input) > room) {
        off_t end = lseek(input->fd, (off_t)room, SEEK_CUR);
        if (end < 0)
            return unreadable(input, errno);
        batch->unread_at = end - (off_t)room;
        batch->bytes = room;
        input->bytes_read += room;
        return true;
    }

    if (!fill(input, batch, room, stop))
        return false;
    if (batch->last)
        return true;
    input->held_bytes = (batch->bytes - 1) % CLAES_MAX_BLOCK + 1;
    batch->bytes -= input->held_bytes;
    memcpy(input->held, batch->data + batch->bytes, input->held_bytes);
    return true;
}

bool io_input_fetch(const struct io_input *input, const struct io_batch *batch, atomic_bool *stop)
{
    for (size_t done = 0; batch->unread_at >= 0 && done < batch->bytes;) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(input->fd, batch->data + done, batch->bytes - done,
                                               batch->unread_at + (off_t)done));
        if (got <= 0) {
            if (atomic_exchange(stop, true))
                return false;
            if (got < 0)
                return unreadable(input, errno);
            claes_complain(
                "%s changed while it was being read; try again when nothing writes to it",
                input->name);
            return false;
        }
        done += (size_t)got;
    }
    return true;
}
