#include "seal/folder/staging.h"

#include "engine_core/base/util.h"
#include "seal/descriptor.h"
#include "seal/folder/manifest.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static const char hidden[] = ".claes-unfinished", lost[] = "lost+found";

/* Past this many small files, one sync of the file system is quicker than one for each. */
enum { MOST_SYNCS = 256, SMALL_BYTES = 1 << 20 };

enum claes_seal_status claes_staging_plan(struct claes_staging *staging, const char *target,
                                          struct claes_seal_error *error)
{
    struct stat status;
    char copy[PATH_MAX];
    *staging =
        (struct claes_staging){.mode = 0777, .fd = -1, .inside = lstat(target, &status) == 0};
    if (!staging->inside && (errno != ENOENT || target[0] == '\0'))
        return claes_cannot(error, "write", target, errno);
    snprintf(copy, sizeof copy, "%s", target);
    const char *home = staging->inside ? target : dirname(copy);
    if (realpath(home, staging->home) == NULL || stat(staging->home, &status) != 0)
        return claes_cannot(error, "write", target, errno);
    if (!S_ISDIR(status.st_mode))
        return claes_refuse(error, CLAES_SEAL_INVALID, "%.350s is not a folder", home);
    if (faccessat(AT_FDCWD, staging->home, W_OK | X_OK, AT_EACCESS) != 0)
        return claes_cannot(error, "write", target, errno);
    snprintf(copy, sizeof copy, "%s", target);
    const char *name = staging->inside ? "" : basename(copy);
    if (snprintf(staging->target, PATH_MAX, "%s%s%s", staging->home, staging->inside ? "" : "/",
                 name) >= PATH_MAX ||
        snprintf(staging->path, PATH_MAX, "%s/%s%s%.200s", staging->home, hidden,
                 staging->inside ? "" : "-", name) >= PATH_MAX)
        return claes_cannot(error, "write", target, ENAMETOOLONG);
    return CLAES_SEAL_OK;
}

/* Gives NULL at the end, with errno set after a failure. */
static const char *next_name(DIR *folder)
{
    const struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(folder); // NOLINT(concurrency-mt-unsafe): each stream has one thread.
    } while (entry != NULL &&
             (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    return entry != NULL ? entry->d_name : NULL;
}

bool claes_staging_target_is_empty(const struct claes_staging *staging, bool but_parts)
{
    if (!staging->inside)
        return true;
    DIR *folder = opendir(staging->target);
    if (folder == NULL)
        return false;
    uint64_t id;
    const char *name;
    but_parts &= access(staging->path, F_OK) == 0;
    while ((name = next_name(folder)) != NULL &&
           (strcmp(name, hidden) == 0 || strcmp(name, lost) == 0 ||
            (but_parts && claes_is_part_name(name, &id))))
        continue;
    bool empty = name == NULL && errno == 0;
    closedir(folder);
    return empty;
}

/* Removes the files in `place`, which is "" for the top, and adds its folders to the list. */
static int remove_files(int top, const char *place, struct claes_manifest *folders)
{
    char path[PATH_MAX + NAME_MAX + 1];
    struct stat outer, inner;
    int fd =
        openat(top, *place != '\0' ? place : ".", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno;
    bool mounted =
        fstat(top, &outer) != 0 || fstat(fd, &inner) != 0 || outer.st_dev != inner.st_dev;
    DIR *folder = mounted ? NULL : fdopendir(fd);
    if (folder == NULL) {
        close(fd);
        return mounted ? EBUSY : ENOMEM;
    }
    int failure = 0;
    for (const char *name; failure == 0 && (name = next_name(folder)) != NULL;) {
        if (unlinkat(fd, name, 0) == 0 || (failure = errno) != EISDIR)
            continue;
        snprintf(path, sizeof path, "%s%s%s", place, *place != '\0' ? "/" : "", name);
        failure =
            claes_manifest_add(folders, (struct claes_entry){.name = path}, NULL) == CLAES_SEAL_OK
                ? 0
                : ENOMEM;
    }
    failure = failure != 0 ? failure : errno;
    closedir(folder);
    return failure;
}

/* It goes by relative names, as the longest fit in no absolute path, and with one descriptor
 * however deep they are. Returns 0 or an errno value. */
static int make_empty(int top)
{
    struct claes_manifest folders = {.count = 0};
    int failure = remove_files(top, "", &folders);
    for (size_t i = 0; i < folders.count && failure == 0; i++)
        failure = remove_files(top, folders.entries[i].name, &folders);
    for (size_t i = folders.count; i > 0 && failure == 0; i--)
        failure = unlinkat(top, folders.entries[i - 1].name, AT_REMOVEDIR) == 0 ? 0 : errno;
    claes_manifest_clear(&folders);
    return failure;
}

enum claes_seal_status claes_staging_open(struct claes_staging *staging, bool own,
                                          struct claes_seal_error *error)
{
    struct stat held, named;
    if (staging->fd >= 0)
        return CLAES_SEAL_OK;
    if (own && mkdir(staging->path, staging->inside ? 0700 : staging->mode) != 0 && errno != EEXIST)
        return claes_cannot(error, "write", staging->target, errno);
    int fd = open(staging->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return claes_cannot(error, "open", staging->path, errno);
    enum claes_seal_status status = CLAES_SEAL_OK;
    /* The last holder may have renamed it between the open and the lock. */
    if (own &&
        ((flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) || fstat(fd, &held) != 0 ||
         lstat(staging->path, &named) != 0 || !claes_same_file(&held, &named)))
        status =
            claes_refuse_for(error, EBUSY, "another program is writing %.350s", staging->target);
    else if (own && held.st_uid != geteuid() && stat(staging->home, &named) == 0 &&
             (named.st_mode & S_ISVTX) != 0)
        status = claes_refuse_for(error, EPERM, "%.350s is another user's", staging->path);
    else if (own && ((errno = make_empty(fd)) != 0 ||
                     ((held.st_mode & 0077 & ~staging->mode) != 0 &&
                      fchmod(fd, held.st_mode & (staging->mode | 07700)) != 0)))
        status = claes_cannot(error, "clear", staging->path, errno);
    if (status != CLAES_SEAL_OK) {
        close(fd);
        return status;
    }
    staging->fd = fd;
    staging->owned = own;
    return CLAES_SEAL_OK;
}

/* Some file systems sync no folder. */
static int sync_fd(int fd)
{
    return fsync(fd) == 0 || errno == EINVAL ? 0 : errno;
}

int claes_staging_sync_file(struct claes_staging *staging, int fd, uint64_t bytes)
{
    if (bytes >= SMALL_BYTES || ++staging->small_files <= MOST_SYNCS)
        return sync_fd(fd);
    /* A network file system reports its write errors at a close. */
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) == 0 ? 0 : errno;
}

int claes_staging_sync(struct claes_staging *staging)
{
    if (staging->small_files > MOST_SYNCS)
        return syncfs(staging->fd) == 0 ? 0 : errno;
    return sync_fd(staging->fd);
}

static int move_up(const struct claes_staging *staging, int home, const char *last)
{
    struct stat status;
    /* A folder may skip names while others leave it, so it is read until it has none to move. */
    for (bool moved = true; moved;) {
        DIR *folder = opendir(staging->path);
        if (folder == NULL)
            return errno;
        int failure = 0;
        moved = false;
        for (const char *name; failure == 0 && (name = next_name(folder)) != NULL;) {
            if (last != NULL && strcmp(name, last) == 0)
                continue;
            moved = true;
            /* A copy of one file system may bring an empty lost+found to another, which has its
             * own. */
            if (fstatat(home, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
                failure = renameat(staging->fd, name, home, name) == 0 ? 0 : errno;
            else if (strcmp(name, lost) != 0 || unlinkat(staging->fd, name, AT_REMOVEDIR) != 0)
                failure = EEXIST;
        }
        failure = failure != 0 ? failure : errno;
        closedir(folder);
        if (failure != 0)
            return failure;
    }
    int failure = last != NULL ? sync_fd(home) : 0;
    return failure == 0 && last != NULL && renameat(staging->fd, last, home, last) != 0 ? errno
                                                                                        : failure;
}

enum claes_seal_status claes_staging_publish(struct claes_staging *staging, const char *last,
                                             struct claes_seal_error *error)
{
    int home = open(staging->home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int failure = home < 0 ? errno : claes_staging_sync(staging);
    if (failure == 0 && staging->inside)
        failure = move_up(staging, home, last);
    else if (failure == 0 &&
             rename(staging->path, staging->target) != 0) /* It replaces no files. */
        failure = errno;
    staging->published = failure == 0;
    if (failure == 0)
        failure = sync_fd(home);
    if (home >= 0)
        close(home);
    if (failure == 0)
        return CLAES_SEAL_OK;
    enum claes_seal_status status = claes_cannot(error, "write", staging->target, failure);
    if (staging->published)
        claes_add(error, ". It holds the result, which may not be on the disk");
    return status;
}

void claes_staging_take_back(const struct claes_staging *staging, const char *name)
{
    char path[PATH_MAX + NAME_MAX + 1];
    struct stat status;
    snprintf(path, sizeof path, "%s/%s", staging->target, name);
    if (strcmp(name, lost) != 0 && fstatat(staging->fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 &&
        errno == ENOENT)
        (void)renameat(AT_FDCWD, path, staging->fd, name);
}

void claes_staging_sweep(const struct claes_staging *staging, uint64_t id, bool of_it)
{
    DIR *folder = opendir(staging->target);
    if (folder == NULL)
        return;
    uint64_t found;
    for (const char *name; (name = next_name(folder)) != NULL;) {
        if (claes_is_part_name(name, &found) && (found == id) == of_it)
            unlinkat(dirfd(folder), name, 0);
    }
    closedir(folder);
}

void claes_staging_close(struct claes_staging *staging)
{
    if (staging->owned && (staging->inside || !staging->published) &&
        make_empty(staging->fd) == 0 && (staging->published || !staging->marks_parts))
        rmdir(staging->path);
    if (staging->fd >= 0)
        close(staging->fd);
}
