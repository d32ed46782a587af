#include "seal/descriptor.h"

#include "engine_core/base/cancel.h"
#include "engine_core/base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { WRITE_BACK_BYTES = 8 << 20 };

/* Drops `bytes` from the front of the parts, and then any empty parts. */
static void advance(struct iovec **parts, size_t *count, size_t bytes)
{
    for (; *count > 0 && bytes >= (*parts)->iov_len; ++*parts, --*count)
        bytes -= (*parts)->iov_len;
    if (*count > 0) {
        (*parts)->iov_base = (uint8_t *)(*parts)->iov_base + bytes;
        (*parts)->iov_len -= bytes;
    }
}

static bool is_blocking(int fd)
{
    return (fcntl(fd, F_GETFL) & O_NONBLOCK) == 0;
}

/* A blocking socket's owner may have set a timeout. */
static double deadline_of(int fd, bool writing)
{
    struct timeval limit = {0};
    if (is_blocking(fd))
        (void)getsockopt(fd, SOL_SOCKET, writing ? SO_SNDTIMEO : SO_RCVTIMEO, &limit,
                         &(socklen_t){sizeof limit});
    double seconds = (double)limit.tv_sec + (double)limit.tv_usec / 1e6;
    return seconds > 0 ? claes_now() + seconds : INFINITY;
}

static int await(const struct claes_descriptor *descriptor, bool writing)
{
    struct pollfd wanted = {.fd = descriptor->fd, .events = writing ? POLLOUT : POLLIN};
    if (poll(&wanted, 1, 0) > 0)
        return 0;
    double deadline = deadline_of(descriptor->fd, writing);
    for (;;) {
        int ready = poll(&wanted, 1, (int)(CLAES_PULSE_SECONDS * 1000));
        if (ready < 0 && errno != EINTR)
            return errno;
        if (descriptor->pulse != NULL && !claes_pulse_beat(descriptor->pulse))
            return ECANCELED;
        if (ready > 0)
            return 0;
        if (claes_now() > deadline)
            return EAGAIN;
    }
}

/* For a descriptor that poll has found ready, which promises room for PIPE_BUF bytes. */
static ssize_t write_without_waiting(int fd, const struct iovec *parts, int count)
{
    if (!is_blocking(fd))
        return writev(fd, parts, count);
    ssize_t bytes = pwritev2(fd, parts, count, -1, RWF_NOWAIT);
    if (bytes >= 0 || (errno != EOPNOTSUPP && errno != EAGAIN))
        return bytes;
    return write(fd, parts->iov_base, claes_min(parts->iov_len, PIPE_BUF));
}

/* One system call. With `watched`, it does not block. */
static ssize_t move_some(int fd, bool writing, bool watched, uint64_t at, const struct iovec *parts,
                         int count)
{
    if (writing)
        return watched ? write_without_waiting(fd, parts, count) : writev(fd, parts, count);
    return at == CLAES_AT_POSITION ? readv(fd, parts, count) : preadv(fd, parts, count, (off_t)at);
}

static int move_all(const struct claes_descriptor *descriptor, bool writing, uint64_t at,
                    struct iovec *parts, size_t count, size_t *done)
{
    int fd = descriptor->fd, failure = 0;
    bool watched = descriptor->pulse != NULL && descriptor->pulse->progress != NULL &&
                   (S_ISFIFO(descriptor->type) || S_ISSOCK(descriptor->type) ||
                    (S_ISCHR(descriptor->type) && isatty(fd)));
    int cancel_state = claes_cancel_hold();
    *done = 0;
    advance(&parts, &count, 0);
    while (count > 0 && failure == 0 && !(watched && (failure = await(descriptor, writing)) != 0)) {
        ssize_t bytes = move_some(fd, writing, watched, at == CLAES_AT_POSITION ? at : at + *done,
                                  parts, (int)claes_min(count, IOV_MAX));
        if (bytes > 0) {
            *done += (size_t)bytes;
            advance(&parts, &count, (size_t)bytes);
        } else if (bytes == 0) {
            failure = writing ? ENOSPC : 0;
            break;
        } else if (errno == EAGAIN) { /* From a blocking socket, this is its timeout. */
            failure = is_blocking(fd) ? EAGAIN : await(descriptor, writing);
        } else if (errno != EINTR) {
            failure = errno;
        }
    }
    claes_cancel_resume(cancel_state);
    return failure;
}

int claes_descriptor_read(const struct claes_descriptor *from, uint64_t at, struct iovec *parts,
                          size_t count, size_t *got)
{
    return move_all(from, false, at, parts, count, got);
}

int claes_descriptor_write(struct claes_descriptor *to, struct iovec *parts, size_t count)
{
    size_t done = 0;
    int failure = move_all(to, true, CLAES_AT_POSITION, parts, count, &done);
    to->unsent_bytes += done;
    if (to->write_back && to->unsent_bytes >= WRITE_BACK_BYTES) {
        /* Only whole pages, as the next write may have to wait for one that is on its way. */
        off_t end = lseek(to->fd, 0, SEEK_CUR) / WRITE_BACK_BYTES * WRITE_BACK_BYTES;
        int cancel_state = claes_cancel_hold();
        (void)sync_file_range(to->fd, 0, end, SYNC_FILE_RANGE_WRITE);
        claes_cancel_resume(cancel_state);
        to->unsent_bytes = 0;
    }
    return failure;
}

struct claes_descriptor_path claes_descriptor_path(int fd)
{
    struct claes_descriptor_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

/* A file without a name can get one only through /proc. */
int claes_open_unnamed(const char *folder, mode_t mode)
{
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (fd < 0 || access(claes_descriptor_path(fd).text, F_OK) == 0)
        return fd;
    close(fd);
    return -1;
}
