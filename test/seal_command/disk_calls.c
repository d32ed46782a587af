/* Preloaded, this reports on standard error the calls that put a file on the disk, as lines of
 * "disk: CALL". The one that DISK_FAILS names fails: data, folder or owner. */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC visibility push(default)

static void report(const char *call)
{
    dprintf(STDERR_FILENO, "disk: %s\n", call);
}

static bool fails(const char *call, int failure)
{
    const char *chosen = getenv("DISK_FAILS");

    if (chosen == NULL || strcmp(chosen, call) != 0)
        return false;
    errno = failure;
    return true;
}

int fchown(int fd, uid_t owner, gid_t group)
{
    return fails("owner", EPERM) ? -1 : fchownat(fd, "", owner, group, AT_EMPTY_PATH);
}

int fsync(int fd)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return -1;
    const char *call = S_ISDIR(status.st_mode) ? "folder" : "data";
    report(call);
    return fails(call, EIO) ? -1 : (int)syscall(SYS_fsync, fd);
}

int linkat(int fromfd, const char *from, int tofd, const char *to, int flags)
{
    report("name");
    return (int)syscall(SYS_linkat, fromfd, from, tofd, to, flags);
}

int renameat2(int oldfd, const char *old, int newfd, const char *new, unsigned flags)
{
    report("name");
    return (int)syscall(SYS_renameat2, oldfd, old, newfd, new, flags);
}

int sync_file_range(int fd, off64_t offset, off64_t count, unsigned flags)
{
    (void)fd, (void)offset, (void)count, (void)flags;
    report("early");
    return 0;
}
