#include "tools/io/output.h"

#include "engine_core/base/util.h"
#include "tools/common/messages.h"
#include "tools/io/mapped_write.h"
#include "tools/io/replacement.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MOST_LINKS = 40, LEAST_MAPPED_BYTES = 1 << 20, LEAST_MAPPING_CORES = 4 };

static bool unwritable(struct io_output *output, int error)
{
    bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;

    if (!atomic_exchange(&output->failed, true))
        claes_complain("cannot write %s: %s%s", output->name, strerror(error),
                       full ? ". Make room for the whole result, or write it elsewhere" : "");
    return false;
}

/* /dev/stdout and /dev/fd/N lead to such links, which stand for an open file, not for a name. */
static bool is_descriptor_link(const char *path)
{
    struct statfs system;
    int link = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    if (link < 0)
        return false;
    bool in_proc = fstatfs(link, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
    close(link);
    return in_proc;
}

/* Sets output->path to where the name leads. realpath would refuse a link to a file yet to be. */
static bool follow_links(struct io_output *output)
{
    char *path = output->path;
    char target[PATH_MAX];

    snprintf(path, PATH_MAX, "%s", output->name); /* open has refused a longer one. */
    for (int links = 0; links <= MOST_LINKS; links++) {
        if (is_descriptor_link(path)) {
            path[0] = '\0';
            return true;
        }
        ssize_t length = readlink(path, target, sizeof target);
        if (length <= 0)
            return true;
        const char *slash = strrchr(path, '/');
        size_t kept = target[0] == '/' || slash == NULL ? 0 : (size_t)(slash + 1 - path);
        if (kept + (size_t)length >= PATH_MAX)
            return unwritable(output, ENAMETOOLONG);
        memcpy(path + kept, target, (size_t)length);
        path[kept + (size_t)length] = '\0';
    }
    return unwritable(output, ELOOP);
}

/* A terminal or a socket may be both, as its two directions are separate. */
static bool is_input(const struct stat *status, const struct io_input *input)
{
    if (S_ISBLK(status->st_mode))
        return S_ISBLK(input->status.st_mode) && status->st_rdev == input->status.st_rdev;
    return (S_ISREG(status->st_mode) || S_ISFIFO(status->st_mode)) &&
           status->st_dev == input->status.st_dev && status->st_ino == input->status.st_ino;
}

static bool refuse_own_input(struct io_output *output)
{
    claes_complain("%s is also the input; only a regular file, named with -out, can be both",
                   output->name);
    return false;
}

static bool begin_replacement(struct io_output *output)
{
    const char *cure = "";

    if (output->replaces_input) /* The shell's > would empty the input before it is read. */
        cure = ". Write the result to another folder";
    else if (output->fd >= 0)
        cure = ". To write straight over the old file, use > in place of -out";
    output->old = output->fd;
    output->fd = io_replacement_open(output->path, output->old, cure);
    return output->fd >= 0;
}

bool io_output_open(struct io_output *output, const char *path, const struct io_input *input)
{
    bool named = path != NULL && strcmp(path, "-") != 0;
    struct stat status;

    signal(SIGXFSZ, SIG_IGN); /* A file size limit then shows as an error, like a full disk. */
    *output = (struct io_output){.fd = STDOUT_FILENO, .name = "standard output", .old = -1};
    if (named) {
        /* Opening it changes nothing, and has the kernel check the permissions and the links. */
        output->name = path;
        output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        if (output->fd < 0 && errno == ENOENT && path[0] != '\0' && path[strlen(path) - 1] != '/')
            return follow_links(output) && begin_replacement(output);
    }
    if (output->fd < 0 || fstat(output->fd, &status) != 0)
        return unwritable(output, errno);

    bool is_file = named && S_ISREG(status.st_mode);
    output->replaces_input = is_input(&status, input);
    if (is_file && !follow_links(output))
        return false;
    if (output->path[0] != '\0')
        return begin_replacement(output);
    if (output->replaces_input)
        return refuse_own_input(output);
    return !is_file || ftruncate(output->fd, 0) == 0 || unwritable(output, errno);
}

bool io_output_write(struct io_output *output, const uint8_t *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(output->fd, data + done, bytes - done);
        if (written > 0)
            done += (size_t)written;
        else if (written < 0 && errno == EAGAIN)
            (void)poll(&(struct pollfd){.fd = output->fd, .events = POLLOUT}, 1, -1);
        else if (written == 0 || errno != EINTR)
            return unwritable(output, written == 0 ? ENOSPC : errno);
    }
    output->bytes_written += bytes;
    return true;
}

bool io_output_write_parts(struct io_output *output, const struct iovec *parts, size_t count)
{
    ssize_t written = writev(output->fd, parts, (int)claes_min(count, IOV_MAX));
    size_t done = written > 0 ? (size_t)written : 0;

    output->bytes_written += done;
    for (size_t i = 0; i < count; i++) { /* Writes what is left, or tells why not. */
        size_t skipped = claes_min(done, parts[i].iov_len);
        done -= skipped;
        if (!io_output_write(output, (const uint8_t *)parts[i].iov_base + skipped,
                             parts[i].iov_len - skipped))
            return false;
    }
    return true;
}

void io_output_share(struct io_output *output, size_t cores)
{
    output->mapped = cores >= LEAST_MAPPING_CORES && output->path[0] != '\0' &&
                     io_mapped_write_prepare(output->fd);
}

bool io_output_claim(struct io_output *output, const uint8_t *data, size_t bytes,
                     off_t *unwritten_at)
{
    *unwritten_at = -1;
    if (!output->mapped || bytes < LEAST_MAPPED_BYTES)
        return io_output_write(output, data, bytes);

    off_t end = lseek(output->fd, (off_t)bytes, SEEK_CUR);
    if (end < 0 || ftruncate(output->fd, end) != 0)
        return unwritable(output, errno);
    *unwritten_at = end - (off_t)bytes;
    output->bytes_written += bytes;
    return true;
}

bool io_output_fill(struct io_output *output, const uint8_t *data, size_t bytes, off_t unwritten_at)
{
    struct iovec part = {.iov_base = (void *)data, .iov_len = bytes};

    return unwritten_at < 0 || io_write_at(output->fd, &part, 1, unwritten_at, true) ||
           unwritable(output, errno);
}

bool io_output_can_place(const struct io_output *output)
{
    return output->path[0] != '\0' && io_is_in_memory(output->fd);
}

bool io_output_place(struct io_output *output, const struct iovec *parts, size_t count, uint64_t at)
{
    static pthread_mutex_t growing = PTHREAD_MUTEX_INITIALIZER;
    static _Thread_local bool counted;
    uint64_t end = at;
    int error = 0;

    for (size_t i = 0; i < count; i++)
        end += parts[i].iov_len;
    pthread_mutex_lock(&growing);
    if (!counted && !output->mapped)
        io_output_share(output, ++output->writers);
    counted = true;
    if (end > output->bytes_written) {
        error = ftruncate(output->fd, (off_t)end) == 0 ? 0 : errno;
        output->bytes_written = end;
    }
    bool mapped = output->mapped;
    pthread_mutex_unlock(&growing);

    if (error == 0 && !io_write_at(output->fd, parts, count, (off_t)at, mapped))
        error = errno;
    return error == 0 || unwritable(output, error);
}

bool io_output_commit(const struct io_output *output)
{
    return output->path[0] == '\0' || io_replacement_commit(output->fd, output->path, output->old);
}

void io_output_close(struct io_output *output)
{
    if (output->old >= 0)
        close(output->old);
    if (output->fd >= 0 && output->path[0] != '\0')
        io_replacement_close(output->fd);
    else if (output->fd > STDERR_FILENO)
        close(output->fd);
}
