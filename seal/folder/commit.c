/* How a folder's writer ends: by a commit, or by a report to the writer that it has joined. */
#include "engine_core/base/cancel.h"
#include "engine_core/base/util.h"
#include "seal/access.h"
#include "seal/folder/joining.h"
#include "seal/folder/writer.h"
#include "seal/sealing_state.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <unistd.h>

/* Leaves the staging folder with the parts of the named files, and the manifest with their facts.
 */
static enum claes_seal_status gather(struct claes_folder_writer *writer,
                                     struct claes_seal_error *error)
{
    if (writer->ended)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the folder's writer has ended");
    writer->ended = true;
    enum claes_seal_status status = CLAES_SEAL_OK;
    for (size_t i = 0; i < writer->manifest.count; i++) {
        struct claes_entry *entry = &writer->manifest.entries[i];
        if ((entry->flags & CLAES_ENTRY_FOLDER) != 0)
            continue;
        const struct claes_new_file *file = &writer->files[entry->id];
        entry->bytes = file->bytes;
        entry->part_bytes = file->part_bytes;
        entry->id += writer->first_id;
        if (file->finished == 0 ||
            (size_t)__builtin_popcountll(file->finished) != claes_part_count(entry))
            return claes_refuse(error, CLAES_SEAL_INVALID, "%.350s is not finished", entry->name);
    }
    for (size_t i = 0; i < writer->others.count && status == CLAES_SEAL_OK; i++)
        status = claes_manifest_add(&writer->manifest, writer->others.entries[i], error);
    if (status == CLAES_SEAL_OK)
        status = claes_manifest_settle(&writer->manifest, error);
    if (status == CLAES_SEAL_OK)
        status = claes_staging_open(&writer->staging, true, error);
    for (size_t i = 0; i < writer->unnamed_count && status == CLAES_SEAL_OK; i++)
        status = claes_folder_link_part(writer, &writer->unnamed[i], error);
    for (size_t i = 0; i < writer->file_count && status == CLAES_SEAL_OK; i++) {
        for (size_t part = 0; !writer->files[i].named && part < CLAES_MOST_PARTS; part++) {
            if ((writer->files[i].started >> part & 1) != 0)
                unlinkat(writer->staging.fd,
                         claes_part_name(writer->manifest.id, writer->first_id + i, part).text, 0);
        }
    }
    return status;
}

/* Another process may have written to some other file system, or have cleared the staging folder.
 */
static enum claes_seal_status check_parts(const struct claes_folder_writer *writer,
                                          struct claes_seal_error *error)
{
    const struct claes_manifest *manifest = &writer->manifest;
    for (size_t i = 0; i < manifest->count; i++) {
        const struct claes_entry *entry = &manifest->entries[i];
        for (size_t part = 0; part < claes_part_count(entry); part++) {
            struct claes_part_name name = claes_part_name(manifest->id, entry->id, part);
            if (faccessat(writer->staging.fd, name.text, F_OK, 0) != 0)
                return claes_refuse_for(error, errno, "a part of %.200s has not arrived in %.200s",
                                        entry->name, writer->staging.path);
        }
    }
    return CLAES_SEAL_OK;
}

/* Under the staging folder's lock, which any other writer needs too. */
static enum claes_seal_status check_target(const struct claes_folder_writer *writer,
                                           struct claes_seal_error *error)
{
    char path[PATH_MAX + sizeof CLAES_MANIFEST_NAME];
    struct stat then, now;
    snprintf(path, sizeof path, "%s/%s", writer->staging.target, CLAES_MANIFEST_NAME);
    bool same = writer->old_manifest < 0
                    ? lstat(path, &now) != 0
                    : stat(path, &now) == 0 && fstat(writer->old_manifest, &then) == 0 &&
                          claes_same_file(&then, &now);
    return same ? CLAES_SEAL_OK
                : claes_refuse_for(error, ESTALE, "another program has written %.350s meanwhile",
                                   writer->staging.target);
}

static enum claes_seal_status write_manifest(struct claes_folder_writer *writer,
                                             struct claes_seal_error *error)
{
    const char *target = writer->staging.target;
    struct claes_sealing *sealing = writer->manifest_sealing;
    bool replaces = writer->old_manifest >= 0;
    int fd =
        openat(writer->staging.fd, CLAES_MANIFEST_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
               replaces ? 0600 : writer->staging.mode & 0666);
    if (fd < 0)
        return claes_cannot(error, "write", target, errno);
    if (replaces)
        (void)claes_take_identity(fd, writer->old_manifest);
    uint8_t *text;
    size_t bytes;
    claes_writer_open_file(&sealing->writer, fd, target, NULL);
    enum claes_seal_status status = claes_manifest_encode(
        writer->kept != NULL ? writer->kept : &writer->manifest, &text, &bytes, error);
    if (status == CLAES_SEAL_OK)
        status = claes_sealing_write(sealing, text, bytes, error);
    if (status == CLAES_SEAL_OK)
        status = claes_sealing_finish(sealing, error);
    if (status == CLAES_SEAL_OK && fsync(fd) != 0)
        status = claes_cannot(error, "write", target, errno);
    OPENSSL_clear_free(text, bytes);
    close(fd);
    return status;
}

static enum claes_seal_status commit(struct claes_folder_writer *writer,
                                     struct claes_seal_error *error)
{
    struct claes_staging *staging = &writer->staging;
    if (writer->manifest_sealing == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "a writer that has joined another does not commit");
    enum claes_seal_status status = gather(writer, error);
    /* As from a mount point with nothing mounted. */
    if (status == CLAES_SEAL_OK && writer->replaces_entries && writer->kept == NULL &&
        writer->manifest.count == 0)
        status = claes_refuse(
            error, CLAES_SEAL_INVALID,
            "there is nothing to seal, so %.350s keeps its files. To empty it, remove it first",
            staging->target);
    if (status == CLAES_SEAL_OK)
        status = check_parts(writer, error);
    if (status == CLAES_SEAL_OK)
        status = write_manifest(writer, error);
    if (status == CLAES_SEAL_OK)
        status = check_target(writer, error);
    if (status != CLAES_SEAL_OK)
        return status;
    status = claes_staging_publish(staging, CLAES_MANIFEST_NAME, error);
    /* While the disk may hold either manifest, the parts of both stay. */
    if (writer->kept == NULL && staging->inside && (status == CLAES_SEAL_OK || !staging->published))
        claes_staging_sweep(staging, writer->manifest.id, status != CLAES_SEAL_OK);
    return status;
}

static int lock(struct claes_folder_writer *writer)
{
    int cancel_state = claes_cancel_hold();
    pthread_mutex_lock(&writer->lock);
    return cancel_state;
}

static enum claes_seal_status unlock(struct claes_folder_writer *writer, int cancel_state,
                                     enum claes_seal_status status)
{
    pthread_mutex_unlock(&writer->lock);
    claes_cancel_resume(cancel_state);
    return status;
}

enum claes_seal_status claes_folder_commit(struct claes_folder_writer *writer,
                                           struct claes_seal_error *error)
{
    int cancel_state = lock(writer);
    return unlock(writer, cancel_state, commit(writer, error));
}

enum claes_seal_status claes_folder_invite(struct claes_folder_writer *writer, uint8_t **note,
                                           size_t *bytes, struct claes_seal_error *error)
{
    int cancel_state = lock(writer);
    struct claes_manifest empty = writer->manifest;
    empty.count = 0;
    enum claes_seal_status status = claes_staging_open(&writer->staging, true, error);
    if (status == CLAES_SEAL_OK)
        status = claes_manifest_encode(&empty, note, bytes, error);
    OPENSSL_cleanse(&empty, sizeof empty);
    return unlock(writer, cancel_state, status);
}

enum claes_seal_status claes_folder_join(struct claes_sealer *sealer, const char *path,
                                         const uint8_t *note, size_t bytes,
                                         struct claes_folder_writer **writer,
                                         struct claes_seal_error *error)
{
    struct claes_folder_writer *made = claes_folder_writer_blank(sealer);
    *writer = NULL;
    if (made == NULL)
        return claes_cannot(error, "write", path, ENOMEM);
    int cancel_state = claes_cancel_hold();
    enum claes_seal_status status = claes_manifest_parse(&made->manifest, note, bytes, error);
    if (status == CLAES_SEAL_OK && made->manifest.count != 0)
        status = claes_refuse(error, CLAES_SEAL_INVALID, "the note is no invitation");
    if (status == CLAES_SEAL_OK)
        status = claes_staging_plan(&made->staging, path, error);
    if (status == CLAES_SEAL_OK &&
        (status = claes_staging_open(&made->staging, false, error)) != CLAES_SEAL_OK)
        claes_add(error, ". All processes must share the target's file system");
    claes_cancel_resume(cancel_state);
    if (status == CLAES_SEAL_OK)
        *writer = made;
    else
        claes_folder_writer_close(made);
    return status;
}

enum claes_seal_status claes_folder_report(struct claes_folder_writer *writer, uint8_t **note,
                                           size_t *bytes, struct claes_seal_error *error)
{
    int cancel_state = lock(writer), failure;
    enum claes_seal_status status = gather(writer, error);
    if (status == CLAES_SEAL_OK && (failure = claes_staging_sync(&writer->staging)) != 0)
        status = claes_cannot(error, "write", writer->staging.target, failure);
    if (status == CLAES_SEAL_OK)
        status = claes_manifest_encode(&writer->manifest, note, bytes, error);
    return unlock(writer, cancel_state, status);
}

enum claes_seal_status claes_folder_merge(struct claes_folder_writer *writer, const uint8_t *note,
                                          size_t bytes, struct claes_seal_error *error)
{
    struct claes_manifest report = {.count = 0};
    int cancel_state = lock(writer);
    enum claes_seal_status status = claes_manifest_parse(&report, note, bytes, error);
    if (status == CLAES_SEAL_OK &&
        (report.id != writer->manifest.id ||
         CRYPTO_memcmp(report.key, writer->manifest.key, sizeof report.key) != 0))
        status = claes_refuse(error, CLAES_SEAL_INVALID, "the report is about another sealing");
    for (size_t i = 0; i < report.count && status == CLAES_SEAL_OK; i++)
        status = claes_manifest_add(&writer->others, report.entries[i], error);
    claes_manifest_clear(&report);
    return unlock(writer, cancel_state, status);
}
