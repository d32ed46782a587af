/* Verifying, unsealing and resealing all of an open folder. */
#include "engine_core/base/cancel.h"
#include "seal/access.h"
#include "seal/folder/crew.h"
#include "seal/folder/feed.h"
#include "seal/folder/writer.h"
#include "seal/open_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct unsealing {
    struct claes_folder *folder;
    struct claes_staging *staging; /* NULL for verifying. */
    mode_t mode;                   /* Of a file that is neither private nor executable. */
};

static mode_t with_execution(mode_t mode)
{
    return mode | (mode & 0444) >> 2;
}

static mode_t mode_of(const struct unsealing *job, const struct claes_entry *entry)
{
    mode_t mode = (entry->flags & CLAES_ENTRY_PRIVATE) != 0 ? job->mode & 0700 : job->mode;
    return (entry->flags & (CLAES_ENTRY_FOLDER | CLAES_ENTRY_EXECUTABLE)) != 0
               ? with_execution(mode)
               : mode;
}

/* What is made from the folder is no more open than it and its manifest are. */
static mode_t mode_within(const struct claes_folder *folder, const char *home)
{
    struct stat status;
    mode_t mode = claes_mode_within(folder->manifest_fd, home);
    if (folder->shelf.fd >= 0 && fstat(folder->shelf.fd, &status) == 0)
        mode &= 0600 | (status.st_mode & 0011) * 6;
    return mode;
}

static enum claes_seal_status unseal_entry(void *object, size_t task,
                                           const struct claes_seal_progress *progress,
                                           struct claes_seal_error *error)
{
    const struct unsealing *job = object;
    const struct claes_entry *entry = &job->folder->manifest.entries[task];
    struct claes_sealed *file;
    if ((entry->flags & CLAES_ENTRY_FOLDER) != 0)
        return CLAES_SEAL_OK;
    enum claes_seal_status status = claes_folder_open_file(job->folder, entry->name, &file, error);
    if (status != CLAES_SEAL_OK)
        return status;
    struct claes_writer writer;
    int fd = -1, failure;
    if (job->staging == NULL)
        claes_writer_open_nowhere(&writer, progress);
    else if ((fd = openat(job->staging->fd, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          mode_of(job, entry))) >= 0)
        claes_writer_open_file(&writer, fd, entry->name, progress);
    else
        status = claes_cannot(error, "write", entry->name, errno);
    struct claes_span all = {.bytes = entry->bytes, .rows = 1};
    if (status == CLAES_SEAL_OK && entry->bytes > 0)
        status = file->run(file, file->sealer, &(struct claes_series){.spans = {&all, &all + 1}},
                           &writer, error);
    if (status == CLAES_SEAL_OK && fd >= 0 &&
        (failure = claes_staging_sync_file(job->staging, fd, entry->bytes)) != 0)
        status = claes_cannot(error, "write", entry->name, failure);
    if (fd >= 0)
        close(fd);
    claes_sealed_close(file);
    return status;
}

static enum claes_seal_status unseal_files(struct unsealing *job,
                                           const struct claes_folder_progress *progress,
                                           struct claes_seal_error *error)
{
    const struct claes_manifest *manifest = &job->folder->manifest;
    struct claes_work work = {unseal_entry, job, manifest->count, .progress = progress};
    for (size_t i = 0; i < manifest->count; i++)
        work.bytes += manifest->entries[i].bytes;
    return claes_crew_run(job->folder->sealer, work, error);
}

enum claes_seal_status claes_folder_verify(struct claes_folder *folder,
                                           const struct claes_folder_progress *progress,
                                           struct claes_seal_error *error)
{
    return unseal_files(&(struct unsealing){.folder = folder}, progress, error);
}

/* Makes the folders, or once they are filled, syncs them. */
static enum claes_seal_status tend_folders(const struct unsealing *job, bool filled,
                                           struct claes_seal_error *error)
{
    const struct claes_manifest *manifest = &job->folder->manifest;
    for (size_t i = 0; i < manifest->count; i++) {
        const struct claes_entry *entry = &manifest->entries[i];
        if ((entry->flags & CLAES_ENTRY_FOLDER) == 0)
            continue;
        int result = filled
                         ? openat(job->staging->fd, entry->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                         : mkdirat(job->staging->fd, entry->name, mode_of(job, entry));
        int failure = result < 0 ? errno : 0;
        if (filled && failure == 0) {
            failure = claes_staging_sync_file(job->staging, result, 0);
            close(result);
        }
        if (failure != 0)
            return claes_cannot(error, "write", entry->name, failure);
    }
    return CLAES_SEAL_OK;
}

static enum claes_seal_status check_empty(const struct claes_staging *staging,
                                          struct claes_seal_error *error)
{
    if (claes_staging_target_is_empty(staging, false))
        return CLAES_SEAL_OK;
    bool left = staging->fd < 0 && access(staging->path, F_OK) == 0;
    return claes_refuse(error, CLAES_SEAL_INVALID,
                        "%.350s has files%s: unseal to a new or empty folder", staging->target,
                        left ? ", perhaps only some, from a run that has not finished" : "");
}

static enum claes_seal_status publish(const struct unsealing *job, struct claes_seal_error *error)
{
    const struct claes_manifest *manifest = &job->folder->manifest;
    struct claes_staging *staging = job->staging;
    enum claes_seal_status status = check_empty(staging, error);
    if (status != CLAES_SEAL_OK)
        return status;
    status = claes_staging_publish(staging, NULL, error);
    for (size_t i = 0; staging->inside && !staging->published && i < manifest->count; i++) {
        if (strchr(manifest->entries[i].name, '/') == NULL)
            claes_staging_take_back(staging, manifest->entries[i].name);
    }
    return status;
}

enum claes_seal_status claes_folder_unseal(struct claes_folder *folder, const char *path,
                                           const struct claes_folder_progress *progress,
                                           struct claes_seal_error *error)
{
    struct claes_staging staging;
    struct unsealing job = {folder, &staging, .mode = 0};
    int cancel_state = claes_cancel_hold();
    enum claes_seal_status status = claes_staging_plan(&staging, path, error);
    if (status == CLAES_SEAL_OK)
        status = check_empty(&staging, error);
    if (status == CLAES_SEAL_OK) {
        job.mode = mode_within(folder, staging.home);
        staging.mode = with_execution(job.mode);
        status = claes_staging_open(&staging, true, error);
    }
    if (status == CLAES_SEAL_OK)
        status = tend_folders(&job, false, error);
    if (status == CLAES_SEAL_OK)
        status = unseal_files(&job, progress, error);
    if (status == CLAES_SEAL_OK)
        status = tend_folders(&job, true, error);
    if (status == CLAES_SEAL_OK)
        status = publish(&job, error);
    claes_staging_close(&staging);
    claes_cancel_resume(cancel_state);
    return status;
}

struct old_file {
    struct claes_sealed *file;
    struct claes_seal_error error; /* Its status is CLAES_SEAL_OK unless a read has failed. */
};

static int read_old(void *object, size_t buffer, uint64_t place, void *to, size_t bytes)
{
    struct old_file *old = object;
    (void)buffer;
    return claes_sealed_read(old->file, (struct claes_seal_range){place, bytes}, to, &old->error) ==
                   CLAES_SEAL_OK
               ? 0
               : EIO;
}

static enum claes_seal_status reseal_range(void *object, size_t index,
                                           struct claes_seal_range range,
                                           struct claes_sealing *sealing,
                                           struct claes_supply supply,
                                           struct claes_seal_error *error)
{
    struct claes_folder *folder = object;
    struct old_file old = {.file = NULL};
    supply.read = read_old;
    supply.object = &old;
    enum claes_seal_status status =
        claes_folder_open_file(folder, folder->manifest.entries[index].name, &old.file, error);
    if (status == CLAES_SEAL_OK)
        status = claes_sealing_put_all(sealing, range.offset, range.bytes, &supply, error);
    claes_sealed_close(old.file);
    if (old.error.status == CLAES_SEAL_OK)
        return status;
    *error = old.error;
    return error->status;
}

enum claes_seal_status claes_folder_reseal(struct claes_folder *folder,
                                           const struct claes_secret *new_secret, const char *path,
                                           const struct claes_folder_progress *progress,
                                           struct claes_seal_error *error)
{
    struct claes_folder_writer *writer;
    if (path == NULL && folder->path == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "a folder in a store cannot be resealed in place");
    enum claes_seal_status status =
        claes_folder_writer_new(folder->sealer, new_secret, path != NULL ? path : folder->path,
                                folder, path == NULL, &writer, error);
    if (status == CLAES_SEAL_OK && path != NULL) {
        writer->staging.mode = with_execution(mode_within(folder, writer->staging.home));
        status = claes_folder_feed(
            writer, (struct claes_feed){&folder->manifest, reseal_range, folder, progress}, error);
    }
    if (status == CLAES_SEAL_OK)
        status = claes_folder_commit(writer, error);
    claes_folder_writer_close(writer);
    return status;
}
