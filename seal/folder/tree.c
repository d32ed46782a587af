/* Sealing what lies under a path. */
#include "engine_core/base/cancel.h"
#include "seal/descriptor.h"
#include "seal/folder/feed.h"
#include "seal/folder/writer.h"
#include "seal/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct tree {
    char root[PATH_MAX];
    int fd;
    struct claes_manifest files; /* Each `id` is the fingerprint that the walk found. */
    uint64_t root_print;
};

/* It changes with a file's contents, and with a folder's names. */
static uint64_t fingerprint(const struct stat *status)
{
    const uint64_t facts[] = {status->st_ino, (uint64_t)status->st_size,
                              (uint64_t)status->st_mtim.tv_sec, (uint64_t)status->st_mtim.tv_nsec};
    uint64_t print = 0;
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++) {
        print = (print ^ facts[i]) * UINT64_C(0x9e3779b97f4a7c15);
        print ^= print >> 29;
    }
    return print;
}

static enum claes_seal_status refuse_changed(const char *name, struct claes_seal_error *error)
{
    return claes_refuse_for(
        error, ESTALE,
        "%.350s changed while the folder was being read. Try again when nothing writes to it",
        name);
}

static enum claes_seal_status note(struct tree *tree, const FTSENT *found,
                                   struct claes_seal_error *error)
{
    const char *name = found->fts_path + strlen(tree->root);
    name += *name == '/';
    if (found->fts_info == FTS_DNR || found->fts_info == FTS_ERR || found->fts_info == FTS_NS)
        return claes_cannot(error, "read", found->fts_path, found->fts_errno);
    struct stat status = *found->fts_statp;
    if (found->fts_info == FTS_DP)
        return CLAES_SEAL_OK;
    if (found->fts_level == FTS_ROOTLEVEL) {
        tree->root_print = fingerprint(&status);
        return CLAES_SEAL_OK;
    }
    const char *kind = NULL;
    if (S_ISLNK(status.st_mode) && fstatat(tree->fd, name, &status, 0) != 0)
        kind = "a link that leads nowhere";
    else if (S_ISDIR(status.st_mode) && found->fts_info != FTS_D)
        kind = "a link to a folder";
    else if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        kind = S_ISFIFO(status.st_mode)   ? "a FIFO"
               : S_ISSOCK(status.st_mode) ? "a socket"
                                          : "a device";
    if (kind != NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "%.350s is %s, which a sealed folder cannot hold", name, kind);

    bool folder = S_ISDIR(status.st_mode);
    unsigned flags = (folder                            ? CLAES_ENTRY_FOLDER
                      : (status.st_mode & S_IXUSR) != 0 ? CLAES_ENTRY_EXECUTABLE
                                                        : 0U) |
                     ((status.st_mode & S_IROTH) == 0 ? CLAES_ENTRY_PRIVATE : 0U);
    return claes_manifest_add(&tree->files,
                              (struct claes_entry){(char *)name, flags,
                                                   .bytes = folder ? 0 : (uint64_t)status.st_size,
                                                   .id = fingerprint(&status)},
                              error);
}

static enum claes_seal_status walk(struct tree *tree, const struct claes_folder_progress *progress,
                                   struct claes_seal_error *error)
{
    FTS *walker = fts_open((char *[]){tree->root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (walker == NULL)
        return claes_cannot(error, "read", tree->root, errno);
    enum claes_seal_status status = CLAES_SEAL_OK;
    for (const FTSENT *found; status == CLAES_SEAL_OK && (found = fts_read(walker)) != NULL;) {
        status = note(tree, found, error);
        if (status == CLAES_SEAL_OK && tree->files.count % 1024 == 1023 && progress != NULL &&
            progress->progress != NULL && !progress->progress(progress->object, 0, 0))
            status = claes_cancelled(error);
    }
    if (status == CLAES_SEAL_OK && errno != 0)
        status = claes_cannot(error, "read", tree->root, errno);
    fts_close(walker);
    return status;
}

struct source {
    struct claes_descriptor descriptor;
    bool failed;
};

static int read_file(void *object, size_t buffer, uint64_t place, void *to, size_t bytes)
{
    struct source *source = object;
    size_t got = 0;
    (void)buffer;
    int failure =
        claes_descriptor_read(&source->descriptor, place, &(struct iovec){to, bytes}, 1, &got);
    source->failed |= failure != 0;
    return failure != 0 || got == bytes ? failure : ENODATA;
}

static enum claes_seal_status seal_range(void *object, size_t index, struct claes_seal_range range,
                                         struct claes_sealing *sealing, struct claes_supply supply,
                                         struct claes_seal_error *error)
{
    const struct tree *tree = object;
    const struct claes_entry *entry = &tree->files.entries[index];
    struct source source = {.descriptor.fd = openat(tree->fd, entry->name,
                                                    O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)};
    if (source.descriptor.fd < 0)
        return claes_cannot(error, "read", entry->name, errno);
    struct claes_stamp stamp;
    supply.read = read_file;
    supply.object = &source;
    enum claes_seal_status status = claes_stamp_take(&stamp, source.descriptor.fd, error);
    bool same = status != CLAES_SEAL_OK || fingerprint(&stamp.status) == entry->id;
    if (status == CLAES_SEAL_OK && same) {
        status = claes_sealing_put_all(sealing, range.offset, range.bytes, &supply, error);
        same = claes_stamp_check(&stamp, NULL) == CLAES_SEAL_OK;
    }
    if (source.failed)
        claes_blame(error, "%.250s", entry->name);
    close(source.descriptor.fd);
    return same ? status : refuse_changed(entry->name, error);
}

/* Otherwise the files might be of different versions of the folder. */
static enum claes_seal_status check_unchanged(const struct tree *tree,
                                              struct claes_seal_error *error)
{
    struct stat now;
    for (size_t i = 0; i < tree->files.count; i++) {
        const struct claes_entry *entry = &tree->files.entries[i];
        if (fstatat(tree->fd, entry->name, &now, 0) != 0 || fingerprint(&now) != entry->id)
            return refuse_changed(entry->name, error);
    }
    return fstat(tree->fd, &now) == 0 && fingerprint(&now) == tree->root_print
               ? CLAES_SEAL_OK
               : refuse_changed(tree->root, error);
}

static bool lies_in(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 &&
           (length == 1 || path[length] == '/' || path[length] == '\0');
}

static enum claes_seal_status add_tree(struct claes_folder_writer *writer, struct tree *tree,
                                       const struct claes_folder_progress *progress,
                                       struct claes_seal_error *error)
{
    struct stat root;
    if (lies_in(writer->staging.home, tree->root))
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "%.350s is, or lies in, the folder that is to be sealed",
                            writer->staging.target);
    if (fstat(tree->fd, &root) != 0)
        return claes_cannot(error, "read", tree->root, errno);
    enum claes_seal_status status = walk(tree, progress, error);
    /* Unsealing goes by the sealed folder's mode, so a private folder stays so. */
    pthread_mutex_lock(&writer->lock);
    if (writer->manifest.count == 0 && writer->file_count == 0)
        writer->staging.mode = (root.st_mode & 0777) | 0700;
    pthread_mutex_unlock(&writer->lock);
    if (status == CLAES_SEAL_OK)
        status = claes_folder_feed(
            writer, (struct claes_feed){&tree->files, seal_range, tree, progress}, error);
    return status == CLAES_SEAL_OK ? check_unchanged(tree, error) : status;
}

enum claes_seal_status claes_folder_add_tree(struct claes_folder_writer *writer, const char *path,
                                             const struct claes_folder_progress *progress,
                                             struct claes_seal_error *error)
{
    struct tree tree = {.fd = -1};
    int cancel_state = claes_cancel_hold();
    if (realpath(path, tree.root) != NULL)
        tree.fd = open(tree.root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    enum claes_seal_status status = tree.fd >= 0 ? add_tree(writer, &tree, progress, error)
                                                 : claes_cannot(error, "read", path, errno);
    if (tree.fd >= 0)
        close(tree.fd);
    claes_cancel_resume(cancel_state);
    claes_manifest_clear(&tree.files);
    /* What it has added may be a mix, and must not be committed. */
    pthread_mutex_lock(&writer->lock);
    writer->ended |= status != CLAES_SEAL_OK;
    pthread_mutex_unlock(&writer->lock);
    return status;
}
