#include "seal/folder/writer.h"

#include "engine_core/base/cancel.h"
#include "seal/sealing_state.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* One inode takes about 2 GB/s, so a large file has a part for each lane that can seal it. */
enum {
    USUAL_PARTS = CLAES_PANES,
    PART_STEP = 4 * CLAES_READ_BATCH_BYTES,
    LEAST_PART = 2 * PART_STEP
};
#define ENDLESS_PART (UINT64_C(1) << 52)

struct claes_folder_writer *claes_folder_writer_blank(struct claes_sealer *sealer)
{
    struct claes_folder_writer *made = OPENSSL_zalloc(sizeof *made);
    if (made == NULL || getentropy(&made->first_id, sizeof made->first_id) != 0) {
        OPENSSL_free(made);
        return NULL;
    }
    struct rlimit limit;
    made->most_unnamed =
        getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur / 5 < CLAES_MOST_UNNAMED
            ? (size_t)limit.rlim_cur / 5
            : CLAES_MOST_UNNAMED;
    made->sealer = sealer;
    made->old_manifest = made->staging.fd = -1;
    pthread_mutex_init(&made->lock, NULL);
    return made;
}

/* Sets `old_manifest`, if the target is a sealed folder that may be replaced. */
static enum claes_seal_status meet_target(struct claes_folder_writer *writer,
                                          const struct claes_secret *secret,
                                          const struct claes_folder *known,
                                          struct claes_seal_error *error)
{
    const char *target = writer->staging.target;
    struct claes_folder *opened = NULL;
    enum claes_seal_status status = CLAES_SEAL_OK;
    if (known == NULL || known->path == NULL || strcmp(known->path, target) != 0) {
        if (claes_staging_target_is_empty(&writer->staging, true)) {
            writer->staging.marks_parts = !claes_staging_target_is_empty(&writer->staging, false);
            return CLAES_SEAL_OK;
        }
        status = claes_folder_open(writer->sealer, secret, target, &opened, error);
        known = opened;
    }
    if (status != CLAES_SEAL_OK)
        claes_blame(error,
                    "%.200s stays as it is, since only a sealed folder that the same secret opens "
                    "is replaced",
                    target);
    else if ((writer->old_manifest = fcntl(known->manifest_fd, F_DUPFD_CLOEXEC, 0)) < 0)
        status = claes_cannot(error, "write", target, errno);
    else
        writer->replaces_entries = known->manifest.count != 0;
    claes_folder_close(opened);
    return status;
}

static enum claes_seal_status start_manifest(struct claes_folder_writer *writer,
                                             const struct claes_secret *secret,
                                             struct claes_seal_error *error)
{
    struct claes_manifest *manifest = &writer->manifest;
    manifest->key_bytes = secret->key != NULL ? secret->key_bytes : sizeof manifest->key;
    return getentropy(manifest->key, manifest->key_bytes) == 0 &&
                   getentropy(&manifest->id, sizeof manifest->id) == 0
               ? CLAES_SEAL_OK
               : claes_cannot(error, "draw", "a data key", errno);
}

enum claes_seal_status claes_folder_writer_new(struct claes_sealer *sealer,
                                               const struct claes_secret *secret, const char *path,
                                               const struct claes_folder *known, bool keeps_parts,
                                               struct claes_folder_writer **writer,
                                               struct claes_seal_error *error)
{
    struct claes_folder_writer *made = claes_folder_writer_blank(sealer);
    *writer = NULL;
    if (made == NULL)
        return claes_cannot(error, "write", path, ENOMEM);
    made->kept = keeps_parts ? &known->manifest : NULL;
    int cancel_state = claes_cancel_hold();
    enum claes_seal_status status = claes_staging_plan(&made->staging, path, error);
    if (status == CLAES_SEAL_OK)
        status = claes_sealing_new(sealer, secret, &made->manifest_sealing, error);
    if (status == CLAES_SEAL_OK)
        status = meet_target(made, secret, known, error);
    if (status == CLAES_SEAL_OK && !keeps_parts)
        status = start_manifest(made, secret, error);
    claes_cancel_resume(cancel_state);
    if (status == CLAES_SEAL_OK)
        *writer = made;
    else
        claes_folder_writer_close(made);
    return status;
}

enum claes_seal_status claes_folder_writer_open(struct claes_sealer *sealer,
                                                const struct claes_secret *secret, const char *path,
                                                struct claes_folder_writer **writer,
                                                struct claes_seal_error *error)
{
    return claes_folder_writer_new(sealer, secret, path, NULL, false, writer, error);
}

void claes_folder_writer_close(struct claes_folder_writer *writer)
{
    if (writer == NULL)
        return;
    int cancel_state = claes_cancel_hold();
    for (size_t i = 0; i < writer->unnamed_count; i++)
        close(writer->unnamed[i].fd);
    if (writer->old_manifest >= 0)
        close(writer->old_manifest);
    claes_staging_close(&writer->staging);
    claes_cancel_resume(cancel_state);
    claes_sealing_free(writer->manifest_sealing);
    claes_manifest_clear(&writer->manifest);
    claes_manifest_clear(&writer->others);
    pthread_mutex_destroy(&writer->lock);
    OPENSSL_free(writer->files);
    OPENSSL_free(writer);
}

/* Under the lock. */
static bool grow(struct claes_folder_writer *writer)
{
    if (writer->file_count < writer->file_room)
        return true;
    size_t room = 2 * writer->file_room + 16;
    struct claes_new_file *files = OPENSSL_realloc(writer->files, room * sizeof *files);
    if (files != NULL) {
        writer->files = files;
        writer->file_room = room;
    }
    return files != NULL;
}

enum claes_seal_status claes_folder_new_file(struct claes_folder_writer *writer, uint64_t bytes,
                                             struct claes_folder_file *file,
                                             struct claes_seal_error *error)
{
    *file = (struct claes_folder_file){.parts = 1, .part_bytes = ENDLESS_PART};
    if (bytes != CLAES_SIZE_UNKNOWN) {
        if (bytes >= ENDLESS_PART)
            return claes_refuse(error, CLAES_SEAL_LIMIT, "a sealed file holds less than 4 PiB");
        uint64_t even = (bytes / USUAL_PARTS / PART_STEP + 1) * PART_STEP;
        file->part_bytes = even > LEAST_PART ? even : LEAST_PART;
        file->parts =
            claes_part_count(&(struct claes_entry){.bytes = bytes, .part_bytes = file->part_bytes});
    }
    pthread_mutex_lock(&writer->lock);
    bool grown = grow(writer);
    if (grown) {
        file->number = writer->file_count++;
        writer->files[file->number] =
            (struct claes_new_file){.bytes = bytes, .part_bytes = file->part_bytes};
    }
    pthread_mutex_unlock(&writer->lock);
    return grown ? CLAES_SEAL_OK : claes_cannot(error, "list", "the files", ENOMEM);
}

/* Under the lock. */
static enum claes_seal_status check_file(const struct claes_folder_writer *writer,
                                         const struct claes_folder_file *file,
                                         struct claes_seal_error *error)
{
    if (writer->ended)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the folder's writer has ended");
    return file == NULL || file->number < writer->file_count
               ? CLAES_SEAL_OK
               : claes_refuse(error, CLAES_SEAL_INVALID, "the folder has no such file");
}

enum claes_seal_status claes_folder_name(struct claes_folder_writer *writer, const char *name,
                                         unsigned flags, const struct claes_folder_file *file,
                                         struct claes_seal_error *error)
{
    flags = file != NULL ? flags & ~(unsigned)CLAES_ENTRY_FOLDER : flags | CLAES_ENTRY_FOLDER;
    pthread_mutex_lock(&writer->lock);
    enum claes_seal_status status = check_file(writer, file, error);
    if (status == CLAES_SEAL_OK && file != NULL && writer->files[file->number].dropped)
        status = claes_refuse(error, CLAES_SEAL_INVALID, "a dropped file cannot be named");
    if (status == CLAES_SEAL_OK)
        status = claes_manifest_add(
            &writer->manifest,
            (struct claes_entry){(char *)name, flags, .id = file != NULL ? file->number : 0},
            error);
    if (status == CLAES_SEAL_OK && file != NULL)
        writer->files[file->number].named = true;
    pthread_mutex_unlock(&writer->lock);
    return status;
}

/* Under the lock: describes a file, which must be finished. */
static enum claes_seal_status find_finished(const struct claes_folder_writer *writer,
                                            const struct claes_folder_file *file,
                                            struct claes_entry *entry,
                                            struct claes_seal_error *error)
{
    enum claes_seal_status status = check_file(writer, file, error);
    if (status != CLAES_SEAL_OK)
        return status;
    if (file == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "no file is given");
    const struct claes_new_file *found = &writer->files[file->number];
    entry->bytes = found->bytes;
    entry->part_bytes = found->part_bytes;
    entry->id = writer->first_id + file->number;
    return found->finished != 0 && !found->dropped &&
                   (size_t)__builtin_popcountll(found->finished) == claes_part_count(entry)
               ? CLAES_SEAL_OK
               : claes_refuse(error, CLAES_SEAL_INVALID, "the file is not finished, or is dropped");
}

/* Under the lock. NULL if the part has a name. */
static struct claes_unnamed_part *find_unnamed(struct claes_folder_writer *writer,
                                               struct claes_part_name name)
{
    for (size_t i = 0; i < writer->unnamed_count; i++) {
        if (strcmp(writer->unnamed[i].name.text, name.text) == 0)
            return &writer->unnamed[i];
    }
    return NULL;
}

enum claes_seal_status claes_folder_read_back(struct claes_folder_writer *writer,
                                              const struct claes_folder_file *file,
                                              const char *name, struct claes_sealed **sealed,
                                              struct claes_seal_error *error)
{
    struct claes_entry entry = {.name = (char *)name};
    *sealed = NULL;
    int cancel_state = claes_cancel_hold();
    pthread_mutex_lock(&writer->lock);
    enum claes_seal_status status = find_finished(writer, file, &entry, error);
    if (status == CLAES_SEAL_OK) {
        int unnamed[CLAES_MOST_PARTS];
        for (size_t part = 0; part < claes_part_count(&entry); part++) {
            const struct claes_unnamed_part *found =
                find_unnamed(writer, claes_part_name(writer->manifest.id, entry.id, part));
            unnamed[part] = found != NULL ? found->fd : -1;
        }
        struct claes_folder staged = {
            writer->sealer, {.fd = writer->staging.fd}, .manifest = writer->manifest};
        status = claes_folder_open_entry(&staged, &entry, unnamed, sealed, error);
        OPENSSL_cleanse(&staged, sizeof staged);
    }
    pthread_mutex_unlock(&writer->lock);
    claes_cancel_resume(cancel_state);
    return status;
}

enum claes_seal_status claes_folder_drop(struct claes_folder_writer *writer,
                                         const struct claes_folder_file *file,
                                         struct claes_seal_error *error)
{
    struct claes_entry entry = {0};
    int cancel_state = claes_cancel_hold();
    pthread_mutex_lock(&writer->lock);
    enum claes_seal_status status = find_finished(writer, file, &entry, error);
    if (status == CLAES_SEAL_OK && writer->files[file->number].named)
        status = claes_refuse(error, CLAES_SEAL_INVALID, "a file with a name cannot be dropped");
    for (size_t part = 0; status == CLAES_SEAL_OK && part < claes_part_count(&entry); part++) {
        struct claes_part_name name = claes_part_name(writer->manifest.id, entry.id, part);
        struct claes_unnamed_part *found = find_unnamed(writer, name);
        if (found != NULL) {
            close(found->fd);
            *found = writer->unnamed[--writer->unnamed_count];
        } else {
            unlinkat(writer->staging.fd, name.text, 0); /* The commit tries again. */
        }
        writer->files[file->number].dropped = true;
    }
    pthread_mutex_unlock(&writer->lock);
    claes_cancel_resume(cancel_state);
    return status;
}

/* What a part's sealing has beside itself. */
struct part {
    struct claes_folder_writer *writer;
    size_t file, number;
    struct claes_unnamed_part place; /* Its `fd` is -1 once the writer has taken that. */
    bool unnamed;
};

enum claes_seal_status claes_folder_link_part(struct claes_folder_writer *writer,
                                              const struct claes_unnamed_part *part,
                                              struct claes_seal_error *error)
{
    enum claes_seal_status status = claes_staging_open(&writer->staging, true, error);
    if (status == CLAES_SEAL_OK &&
        linkat(AT_FDCWD, claes_descriptor_path(part->fd).text, writer->staging.fd, part->name.text,
               AT_SYMLINK_FOLLOW) != 0)
        status = claes_cannot(error, "write", writer->staging.target, errno);
    return status;
}

/* Under the lock. */
static enum claes_seal_status keep_part(struct part *part, uint64_t bytes,
                                        struct claes_seal_error *error)
{
    struct claes_folder_writer *writer = part->writer;
    struct claes_new_file *file = &writer->files[part->file];
    if (file->bytes == CLAES_SIZE_UNKNOWN)
        file->bytes = bytes;
    uint64_t due = claes_part_size(
        &(struct claes_entry){.bytes = file->bytes, .part_bytes = file->part_bytes}, part->number);
    enum claes_seal_status status = check_file(writer, NULL, error);
    if (status == CLAES_SEAL_OK && bytes != due)
        status = claes_refuse(error, CLAES_SEAL_INVALID, "a part has %ju bytes, not %ju",
                              (uintmax_t)bytes, (uintmax_t)due);
    if (status == CLAES_SEAL_OK && part->unnamed && writer->unnamed_count == writer->most_unnamed) {
        status = claes_folder_link_part(writer, &part->place, error);
    } else if (status == CLAES_SEAL_OK && part->unnamed) {
        writer->unnamed[writer->unnamed_count++] = part->place;
        part->place.fd = -1;
    }
    if (status == CLAES_SEAL_OK)
        file->finished |= UINT64_C(1) << part->number;
    return status;
}

static enum claes_seal_status finish_part(struct claes_sealing *sealing,
                                          struct claes_seal_error *error)
{
    struct part *part = sealing->owner;
    struct claes_folder_writer *writer = part->writer;
    int cancel_state = claes_cancel_hold();
    int failure = claes_staging_sync_file(&writer->staging, part->place.fd, sealing->text_bytes);
    pthread_mutex_lock(&writer->lock);
    enum claes_seal_status status =
        failure == 0 ? keep_part(part, sealing->text_bytes, error)
                     : claes_cannot(error, "write", writer->staging.target, failure);
    pthread_mutex_unlock(&writer->lock);
    claes_cancel_resume(cancel_state);
    return status;
}

static void release_part(struct claes_sealing *sealing)
{
    struct part *part = sealing->owner;
    int cancel_state = claes_cancel_hold();
    if (part->place.fd >= 0)
        close(part->place.fd);
    claes_cancel_resume(cancel_state);
    OPENSSL_free(part);
}

static enum claes_seal_status create_part(struct part *part, const struct claes_folder_file *file,
                                          struct claes_seal_error *error)
{
    struct claes_folder_writer *writer = part->writer;
    pthread_mutex_lock(&writer->lock);
    enum claes_seal_status status = check_file(writer, file, error);
    uint64_t bit = part->number < CLAES_MOST_PARTS ? UINT64_C(1) << part->number : 0;
    if (status == CLAES_SEAL_OK &&
        (part->number >= file->parts || (~writer->files[file->number].started & bit) == 0))
        status = claes_refuse(error, CLAES_SEAL_INVALID,
                              "the file has no such part, or that has been started");
    if (status == CLAES_SEAL_OK) {
        writer->files[file->number].started |= bit;
        if (writer->staging.fd < 0)
            part->place.fd = claes_open_unnamed(writer->staging.home, 0666);
        part->unnamed = part->place.fd >= 0;
        if (!part->unnamed)
            status = claes_staging_open(&writer->staging, true, error);
    }
    pthread_mutex_unlock(&writer->lock);
    if (status == CLAES_SEAL_OK && !part->unnamed &&
        (part->place.fd = openat(writer->staging.fd, part->place.name.text,
                                 O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0)
        status = claes_cannot(error, "write", writer->staging.target, errno);
    return status;
}

enum claes_seal_status claes_folder_start_part(struct claes_folder_writer *writer,
                                               const struct claes_folder_file *file, size_t part,
                                               struct claes_sealing **sealing,
                                               struct claes_seal_error *error)
{
    struct claes_part_name name =
        claes_part_name(writer->manifest.id, writer->first_id + file->number, part);
    struct claes_secret secret = claes_part_secret(&writer->manifest, &name);
    enum claes_seal_status status = claes_sealing_new(writer->sealer, &secret, sealing, error);
    if (status != CLAES_SEAL_OK)
        return status;
    struct part *made = OPENSSL_malloc(sizeof *made);
    if (made == NULL) {
        status = claes_cannot(error, "write", writer->staging.target, ENOMEM);
    } else {
        *made = (struct part){writer, file->number, part, .place = {-1, name}};
        (*sealing)->owner = made;
        (*sealing)->finish = finish_part;
        (*sealing)->release = release_part;
        int cancel_state = claes_cancel_hold();
        status = create_part(made, file, error);
        claes_cancel_resume(cancel_state);
        claes_writer_open_file(&(*sealing)->writer, made->place.fd, writer->staging.target, NULL);
    }
    if (status != CLAES_SEAL_OK) {
        claes_sealing_free(*sealing);
        *sealing = NULL;
    }
    return status;
}
