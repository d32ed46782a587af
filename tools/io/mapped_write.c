#include "tools/io/mapped_write.h"

#include "engine_core/base/util.h"

#include <limits.h>
#include <linux/magic.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#define WINDOW_BYTES ((size_t)4 << 20) /* Mapped pages count as the process's memory. */

static _Thread_local sigjmp_buf *volatile escape;

/* A store to a mapping raises SIGBUS when the file system is full. */
static void on_bus_error(int number)
{
    if (escape != NULL)
        siglongjmp(*escape, 1);
    signal(number, SIG_DFL);
    raise(number);
}

bool io_is_in_memory(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

bool io_mapped_write_prepare(int fd)
{
    return io_is_in_memory(fd) &&
           sigaction(SIGBUS, &(struct sigaction){.sa_handler = on_bus_error}, NULL) == 0;
}

/* Inlined, its variables would count as clobbered by the jump. */
__attribute__((noinline)) static void gather(uint8_t *to, const struct iovec *parts, size_t count)
{
    for (size_t i = 0; i < count; to += parts[i++].iov_len)
        memcpy(to, parts[i].iov_base, parts[i].iov_len);
}

static bool guarded_copy(uint8_t *to, const struct iovec *parts, size_t count)
{
    sigjmp_buf here;

    if (sigsetjmp(here, 0) != 0) {
        escape = NULL;
        return false;
    }
    escape = &here;
    atomic_signal_fence(memory_order_seq_cst);
    gather(to, parts, count);
    atomic_signal_fence(memory_order_seq_cst);
    escape = NULL;
    return true;
}

static bool copy_through_window(int fd, const struct iovec *parts, size_t count, size_t bytes,
                                off_t at)
{
    size_t skipped = (size_t)(at % sysconf(_SC_PAGESIZE));
    uint8_t *window = mmap(NULL, skipped + bytes, PROT_WRITE, MAP_SHARED, fd, at - (off_t)skipped);

    if (window == MAP_FAILED)
        return false;
    sigset_t bus;
    sigset_t before;
    sigemptyset(&bus);
    sigaddset(&bus, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &bus, &before); /* If blocked, it would end the process. */
    bool copied = guarded_copy(window + skipped, parts, count);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    munmap(window, skipped + bytes);
    return copied;
}

bool io_write_at(int fd, const struct iovec *parts, size_t count, off_t at, bool mapped)
{
    for (size_t done = 0; count > 0;) { /* `done` counts from the start of parts[0]. */
        struct iovec rest = {.iov_base = (uint8_t *)parts->iov_base + done,
                             .iov_len = claes_min(parts->iov_len - done, WINDOW_BYTES)};
        const struct iovec *next = rest.iov_len == parts->iov_len ? parts : &rest;
        size_t taken = 1;
        size_t bytes = rest.iov_len;

        while (next == parts && taken < claes_min(count, IOV_MAX) &&
               parts[taken].iov_len <= WINDOW_BYTES - bytes)
            bytes += parts[taken++].iov_len;
        if (bytes > 0 && !(mapped && copy_through_window(fd, next, taken, bytes, at))) {
            ssize_t written = pwritev(fd, next, (int)taken, at); /* It works, or tells why not. */
            if (written <= 0)
                return false;
            bytes = (size_t)written;
        }
        at += (off_t)bytes;
        for (done += bytes; count > 0 && done >= parts->iov_len; count--)
            done -= parts++->iov_len;
    }
    return true;
}
