#include "seal/replacement.h"

#include "seal/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { COPY_BYTES = 1 << 30 }; /* For one call: a 32-bit ssize_t holds it. */

int claes_replacement_open(struct claes_replacement *file, const char *folder, const char *name,
                           mode_t mode)
{
    uint64_t unique = 0;
    *file = (struct claes_replacement){.fd = -1,
                                       .folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (file->folder < 0 || getentropy(&unique, sizeof unique) != 0)
        return errno;
    if (snprintf(file->name, sizeof file->name, "%s", name) >= (int)sizeof file->name)
        return ENAMETOOLONG;
    snprintf(file->hidden_name, sizeof file->hidden_name, ".claes-%016" PRIx64, unique);
    file->fd = claes_open_unnamed(folder, mode);
    if (file->fd < 0) {
        file->fd =
            openat(file->folder, file->hidden_name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
        file->is_hidden = file->fd >= 0;
    }
    return file->fd >= 0 ? 0 : errno;
}

static int link_as(const struct claes_replacement *file, const char *name)
{
    return linkat(AT_FDCWD, claes_descriptor_path(file->fd).text, file->folder, name,
                  AT_SYMLINK_FOLLOW) == 0
               ? 0
               : errno;
}

static int hide(struct claes_replacement *file)
{
    int failure = file->is_hidden ? 0 : link_as(file, file->hidden_name);
    file->is_hidden = failure == 0;
    return failure;
}

int claes_replacement_rename(struct claes_replacement *file, bool only_new)
{
    int folder = file->folder;
    if (!file->is_hidden) { /* A free name is taken in one step, so a kill leaves nothing. */
        int failure = link_as(file, file->name);
        if (failure != EEXIST || only_new || (failure = hide(file)) != 0)
            return failure;
    }
    if (renameat2(folder, file->hidden_name, folder, file->name, only_new ? RENAME_NOREPLACE : 0) ==
        0) {
        file->is_hidden = false;
        return 0;
    }
    /* NFS has links in place of that flag. */
    return only_new && errno == EINVAL &&
                   linkat(folder, file->hidden_name, folder, file->name, 0) == 0
               ? 0
               : errno;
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
static int reserve_room(int fd, off_t size)
{
    struct stat before;
    if (fstat(fd, &before) != 0)
        return errno;
    if (size == 0 || fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) == 0 || errno == EOPNOTSUPP)
        return 0;
    int failure = errno;
    release_room(fd);
    (void)futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim});
    return failure;
}

int claes_replacement_copy(struct claes_replacement *file, int old, bool *kept)
{
    off_t size = lseek(file->fd, 0, SEEK_END), done = 0;
    *kept = false;
    /* The hidden name is on the disk first, so that the result outlives a crash during the copy. */
    int failure = size < 0 ? errno : hide(file);
    if (failure != 0 || (failure = claes_replacement_sync_name(file)) != 0 ||
        (failure = reserve_room(old, size)) != 0)
        return failure;
    errno = EIO;
    while (done < size && sendfile(old, file->fd, &done, COPY_BYTES) > 0)
        continue;
    if (done == size && ftruncate(old, size) == 0 && fsync(old) == 0) {
        file->is_hidden = unlinkat(file->folder, file->hidden_name, 0) != 0;
        return 0;
    }
    failure = errno;
    file->is_hidden = false;
    *kept = true;
    release_room(old);
    return failure;
}

int claes_replacement_sync_name(const struct claes_replacement *file)
{
    /* A drop box may be written but not opened, and some file systems sync no folder. The file's
     * own sync is for its count of links. */
    int folder = openat(file->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = folder < 0 ? syncfs(file->fd) == 0
                             : fsync(file->fd) == 0 && (fsync(folder) == 0 || errno == EINVAL);
    int failure = synced ? 0 : errno;
    if (folder >= 0)
        close(folder);
    return failure;
}

void claes_replacement_close(struct claes_replacement *file)
{
    if (file->fd >= 0)
        close(file->fd);
    if (file->is_hidden)
        unlinkat(file->folder, file->hidden_name, 0);
    if (file->folder >= 0)
        close(file->folder);
}
