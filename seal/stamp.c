#include "seal/stamp.h"

#include "engine_core/base/cancel.h"
#include "seal/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_TICK_MS = 10 };

static bool same_time(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

/* Files get their times from a clock that moves in ticks, so a change within the tick of the last
 * one would leave no trace. */
static void outwait_tick(struct timespec changed)
{
    struct timespec now;
    for (int waited = 0; waited <= LONGEST_TICK_MS; waited++) {
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
        if (now.tv_sec != changed.tv_sec || now.tv_nsec > changed.tv_nsec)
            return;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

/* A write sets the times first, and holds the file's lock until it ends. This seek needs the lock.
 */
static void outwait_write(int fd)
{
    off_t position = lseek(fd, 0, SEEK_CUR);
    if (position >= 0 && lseek(fd, position, SEEK_DATA) > position)
        (void)lseek(fd, position, SEEK_SET);
}

enum claes_seal_status claes_stamp_take(struct claes_stamp *stamp, int fd,
                                        struct claes_seal_error *error)
{
    stamp->fd = fd;
    if (fstat(fd, &stamp->status) != 0)
        return claes_cannot(error, "read", "the input", errno);
    if (S_ISREG(stamp->status.st_mode) && stamp->status.st_blocks > 0) {
        int cancel_state = claes_cancel_hold();
        outwait_tick(stamp->status.st_ctim);
        outwait_write(fd);
        claes_cancel_resume(cancel_state);
    }
    return CLAES_SEAL_OK;
}

enum claes_seal_status claes_stamp_check(const struct claes_stamp *stamp,
                                         struct claes_seal_error *error)
{
    const struct stat *then = &stamp->status;
    struct stat now;
    if (!S_ISREG(then->st_mode))
        return CLAES_SEAL_OK;
    if (fstat(stamp->fd, &now) != 0)
        return claes_cannot(error, "read", "the input", errno);
    /* A writer can set the first time back, but not the second. Gaining or losing a name moves the
     * second too, and does no harm. */
    if (now.st_size == then->st_size && same_time(now.st_mtim, then->st_mtim) &&
        (same_time(now.st_ctim, then->st_ctim) || now.st_nlink != then->st_nlink))
        return CLAES_SEAL_OK;
    return claes_refuse_for(error, ESTALE,
                            "the input %s while it was being read. Try again when nothing writes "
                            "to it, or pipe it in to take it as it comes",
                            now.st_size < then->st_size ? "was truncated" : "changed");
}

/* A file that has a writer takes no read lease. Nor do most on a network file system. */
bool claes_stamp_has_writer(const struct claes_stamp *stamp)
{
    struct statfs system;
    if (fstatfs(stamp->fd, &system) != 0)
        return false;
    uint32_t kind = (uint32_t)system.f_type;
    if (kind == NFS_SUPER_MAGIC || kind == 0xff534d42U || kind == 0xfe534d42U) /* SMB 1 and 2. */
        return false;
    int fd = open(claes_descriptor_path(stamp->fd).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    /* A broken lease sends a signal, and this one is ignored by default. */
    bool has =
        fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
    (void)fcntl(fd, F_SETLEASE, F_UNLCK);
    close(fd);
    return has;
}
