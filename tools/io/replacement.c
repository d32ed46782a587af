#include "tools/io/replacement.h"

#include "tools/common/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { COPY_BYTES = 1 << 30 }; /* For one call: a 32-bit ssize_t holds it. */

/* The temporary name. It is global because the signal handler needs it. */
static char hidden_name[PATH_MAX + 32];
static atomic_bool has_hidden_name;

static void remove_and_die(int number)
{
    if (has_hidden_name)
        unlink(hidden_name);
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_fatal_signals(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU};

    for (size_t i = 0; i < sizeof fatal / sizeof fatal[0]; i++) {
        struct sigaction action;
        if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            action = (struct sigaction){.sa_handler = remove_and_die};
            sigaction(fatal[i], &action, NULL);
        }
    }
}

struct descriptor_path {
    char text[32];
};

static struct descriptor_path path_of(int fd)
{
    struct descriptor_path path;

    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

/* A file without a name can get one only through /proc. */
static int open_unnamed(const char *directory, mode_t mode)
{
    int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);

    if (fd < 0 || access(path_of(fd).text, F_OK) == 0)
        return fd;
    close(fd);
    return -1;
}

int io_replacement_open(const char *path, int old, const char *cure)
{
    char copy[PATH_MAX];
    uint64_t unique = 0;
    mode_t mode = old >= 0 ? 0600 : 0666; /* The old file may be private. */

    snprintf(copy, sizeof copy, "%s", path);
    const char *directory = dirname(copy);
    if (getentropy(&unique, sizeof unique) != 0) {
        claes_complain("cannot choose a temporary name: %s", strerror(errno));
        return -1;
    }
    snprintf(hidden_name, sizeof hidden_name, "%s/.claes-%016" PRIx64, directory, unique);

    int fd = open_unnamed(directory, mode);
    if (fd < 0) {
        catch_fatal_signals();
        has_hidden_name = true;
        fd = open(hidden_name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
        has_hidden_name = fd >= 0;
    }
    if (fd < 0)
        claes_complain("cannot create a file in %s: %s%s", directory, strerror(errno), cure);
    return fd;
}

/* The attributes hold the access control list. The security ones vouch for the old contents, but
 * for the SELinux label. */
static bool copy_attributes(int from, int to)
{
    char names[4096];
    char value[4096];
    ssize_t length = flistxattr(from, names, sizeof names);

    if (length < 0)
        return errno == ENOTSUP;
    (void)fremovexattr(to, "system.posix_acl_access"); /* Inherited from the directory. */
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        if (strstr(name, "security.") == name && strcmp(name, "security.selinux") != 0)
            continue;
        ssize_t bytes = fgetxattr(from, name, value, sizeof value);
        if (bytes < 0 || fsetxattr(to, name, value, (size_t)bytes, 0) != 0)
            return false;
    }
    return true;
}

/* Whether `fd` could be made to pass for `old` in everything but its contents. */
static bool take_identity(int fd, int old)
{
    struct stat status;

    return fstat(old, &status) == 0 && status.st_nlink <= 1 &&
           fchown(fd, status.st_uid, status.st_gid) == 0 && copy_attributes(old, fd) &&
           fchmod(fd, status.st_mode & 0777) == 0;
}

static bool cannot_write(const char *path)
{
    claes_complain("cannot write %s: %s", path, strerror(errno));
    return false;
}

/* Frees the room that is reserved but unwritten, in the file's holes and past its end. ext4 and XFS
 * keep it even when the reservation fails. */
static void release_room(int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);
    off_t hole = lseek(fd, 0, SEEK_HOLE);

    if (size < 0 || ftruncate(fd, size) != 0)
        return;
    while (hole >= 0 && hole < size) {
        off_t data = lseek(fd, hole, SEEK_DATA);
        if (data < 0 && errno != ENXIO)
            return;
        off_t end = data < 0 ? size : data;
        if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, hole, end - hole) != 0)
            return;
        hole = lseek(fd, end, SEEK_HOLE);
    }
}

/* A failure leaves the file as it was. */
static bool reserve_room(int fd, const char *path, off_t size)
{
    struct stat before;

    if (fstat(fd, &before) != 0)
        return cannot_write(path);
    if (size == 0 || fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) == 0 || errno == EOPNOTSUPP)
        return true;
    cannot_write(path);
    release_room(fd);
    (void)futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim});
    return false;
}

/* For a file that renaming would change: one with hard links, another user's, or a mount point.
 * The room is reserved first, so that a full disk shows while the old contents are still whole. */
static bool copy_over(int fd, const char *path, int old)
{
    off_t size = lseek(fd, 0, SEEK_END);
    off_t done = 0;

    if (size < 0)
        return cannot_write(path);
    if (!reserve_room(old, path, size))
        return false;
    while (done < size && sendfile(old, fd, &done, COPY_BYTES) > 0)
        continue;
    if (done == size && ftruncate(old, size) == 0 && fsync(old) == 0)
        return true;
    claes_complain("cannot write %s: %s. The complete result is in %s", path, strerror(errno),
                   hidden_name);
    has_hidden_name = false;
    release_room(old);
    return false;
}

static bool put_in_place(int fd, const char *path, int old)
{
    if (!has_hidden_name &&
        linkat(AT_FDCWD, path_of(fd).text, AT_FDCWD, hidden_name, AT_SYMLINK_FOLLOW) != 0)
        return cannot_write(path);
    has_hidden_name = true;
    if ((old < 0 || take_identity(fd, old)) && rename(hidden_name, path) == 0) {
        has_hidden_name = false;
        return true;
    }
    return old >= 0 ? copy_over(fd, path, old) : cannot_write(path);
}

static void remove_hidden_name(void)
{
    if (has_hidden_name)
        unlink(hidden_name);
    has_hidden_name = false;
}

bool io_replacement_commit(int fd, const char *path, int old)
{
    sigset_t all;
    sigset_t before;

    /* Old contents give way only to data that is on the disk. For a new file it is enough to close
     * a descriptor, which is when a network file system reports its write errors. */
    if (old >= 0 ? fsync(fd) != 0 : close(dup(fd)) != 0)
        return cannot_write(path);

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool ok = put_in_place(fd, path, old);
    remove_hidden_name();
    if (!ok)
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ok;
}

void io_replacement_close(int fd)
{
    close(fd);
    remove_hidden_name();
}
