/* Preloaded, this reports the calls that change a disk on standard error, as lines of "call: NAME".
 * Call number NTH_CALL, from 1, raises the signal NTH_SIGNAL first, or fails with NTH_ERROR. Syncs
 * are only reported. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#pragma GCC visibility push(default)

static int number(const char *variable)
{
    const char *text = getenv(variable);
    return text != NULL ? (int)strtol(text, NULL, 10) : 0;
}

static bool fails(const char *call)
{
    static atomic_int calls;

    dprintf(STDERR_FILENO, "call: %s\n", call);
    if (++calls != number("NTH_CALL"))
        return false;
    if (number("NTH_SIGNAL") != 0)
        raise(number("NTH_SIGNAL"));
    errno = number("NTH_ERROR");
    return errno != 0;
}

ssize_t writev(int fd, const struct iovec *iovec, int count)
{
    return fails("write") ? -1 : syscall(SYS_writev, fd, iovec, count);
}

int fsync(int fd)
{
    struct stat status;
    return fstat(fd, &status) != 0 || fails(S_ISDIR(status.st_mode) ? "folder" : "data") ? -1 : 0;
}

int syncfs(int fd)
{
    (void)fd;
    return fails("all") ? -1 : 0;
}

int mkdirat(int fd, const char *path, mode_t mode)
{
    return fails("mkdir") ? -1 : (int)syscall(SYS_mkdirat, fd, path, mode);
}

int mkdir(const char *path, mode_t mode)
{
    return mkdirat(AT_FDCWD, path, mode);
}

int linkat(int fromfd, const char *from, int tofd, const char *to, int flags)
{
    return fails("link") ? -1 : (int)syscall(SYS_linkat, fromfd, from, tofd, to, flags);
}

int renameat(int oldfd, const char *old, int newfd, const char *new)
{
    return fails(strcmp(new, "manifest") == 0 ? "manifest" : "rename")
               ? -1
               : (int)syscall(SYS_renameat2, oldfd, old, newfd, new, 0);
}

int rename(const char *old, const char *new)
{
    return renameat(AT_FDCWD, old, AT_FDCWD, new);
}

int unlinkat(int fd, const char *name, int flag)
{
    return fails("remove") ? -1 : (int)syscall(SYS_unlinkat, fd, name, flag);
}

int rmdir(const char *path)
{
    return unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}
