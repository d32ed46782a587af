#include "tools/io/mapped_write.h"

#include "engine_core/base/util.h"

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

bool io_mapped_write_prepare(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC &&
           sigaction(SIGBUS, &(struct sigaction){.sa_handler = on_bus_error}, NULL) == 0;
}

static bool guarded_copy(uint8_t *to, const uint8_t *from, size_t bytes)
{
    sigjmp_buf here;

    if (sigsetjmp(here, 1) != 0) {
        escape = NULL;
        return false;
    }
    escape = &here;
    atomic_signal_fence(memory_order_seq_cst);
    memcpy(to, from, bytes);
    atomic_signal_fence(memory_order_seq_cst);
    escape = NULL;
    return true;
}

static bool copy_through_window(int fd, const uint8_t *data, size_t bytes, off_t at)
{
    size_t skipped = (size_t)(at % sysconf(_SC_PAGESIZE));
    uint8_t *window = mmap(NULL, skipped + bytes, PROT_WRITE, MAP_SHARED, fd, at - (off_t)skipped);

    if (window == MAP_FAILED)
        return false;
    bool copied = guarded_copy(window + skipped, data, bytes);
    munmap(window, skipped + bytes);
    return copied;
}

bool io_mapped_write(int fd, const uint8_t *data, size_t bytes, off_t at)
{
    while (bytes > 0) {
        size_t part = claes_min(bytes, WINDOW_BYTES);
        if (!copy_through_window(fd, data, part, at)) {
            ssize_t written = pwrite(fd, data, part, at); /* It works, or tells why not. */
            if (written <= 0)
                return false;
            part = (size_t)written;
        }
        data += part;
        bytes -= part;
        at += (off_t)part;
    }
    return true;
}
