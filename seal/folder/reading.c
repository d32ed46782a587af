#include "seal/folder/reading.h"

#include "engine_core/base/cancel.h"
#include "seal/open_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns 0 or an errno value. */
static int fetch(const struct claes_shelf *shelf, const char *name, struct claes_reader *reader)
{
    if (shelf->store.open != NULL) {
        struct claes_seal_input input;
        int failure = shelf->store.open(shelf->store.object, name, &input);
        if (failure == 0)
            *reader = claes_reader_of_input(&input);
        return failure;
    }
    /* A FIFO under that name must not hold it up. */
    int cancel_state = claes_cancel_hold();
    int fd = openat(shelf->fd, name, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    int failure = fd < 0 ? errno : claes_reader_of_fd(reader, fd, false);
    if (failure == 0 && !S_ISREG(reader->descriptor.type))
        failure = ESPIPE;
    if (failure != 0 && fd >= 0)
        close(fd);
    claes_cancel_resume(cancel_state);
    return failure;
}

static void close_fd(int fd)
{
    int cancel_state = claes_cancel_hold();
    if (fd >= 0)
        close(fd);
    claes_cancel_resume(cancel_state);
}

static void put_back(const struct claes_shelf *shelf, const struct claes_reader *reader)
{
    if (shelf->store.open != NULL)
        shelf->store.close(shelf->store.object, &reader->input);
    else
        close_fd(reader->descriptor.fd);
}

static enum claes_seal_status read_manifest(struct claes_folder *folder,
                                            const struct claes_secret *secret,
                                            struct claes_reader reader,
                                            struct claes_seal_error *error)
{
    struct claes_sealed *file = NULL;
    enum claes_seal_status status =
        claes_sealed_open_reader(folder->sealer, secret, reader, &file, error);
    size_t bytes = 0;
    uint8_t *text = NULL;
    if (status == CLAES_SEAL_OK && claes_sealed_size(file) > CLAES_LONGEST_MANIFEST)
        status = claes_refuse(error, CLAES_SEAL_LIMIT, "it has over 1 GiB");
    if (status == CLAES_SEAL_OK &&
        (text = OPENSSL_malloc((bytes = (size_t)claes_sealed_size(file)) + 1)) == NULL)
        status = claes_cannot(error, "read", "it", ENOMEM);
    if (status == CLAES_SEAL_OK)
        status = claes_sealed_read(file, (struct claes_seal_range){0, bytes}, text, error);
    if (status == CLAES_SEAL_OK)
        status = claes_manifest_parse(&folder->manifest, text, bytes, error);
    else if (status != CLAES_SEAL_INVALID)
        claes_blame(error, CLAES_MANIFEST_NAME);
    OPENSSL_clear_free(text, bytes);
    claes_sealed_close(file);
    return status;
}

/* Takes the shelf and the path over. */
static enum claes_seal_status
open_shelf(struct claes_sealer *sealer, const struct claes_secret *secret, struct claes_shelf shelf,
           char *path, struct claes_folder **folder, struct claes_seal_error *error)
{
    struct claes_folder *made = OPENSSL_malloc(sizeof *made);
    if (made == NULL) {
        close_fd(shelf.fd);
        free(path);
        return claes_cannot(error, "open", "the folder", ENOMEM);
    }
    *made = (struct claes_folder){sealer, shelf, .manifest_fd = -1, .path = path};
    struct claes_reader reader;
    enum claes_seal_status status;
    int failure = fetch(&shelf, CLAES_MANIFEST_NAME, &reader);
    if (failure == ENOENT) {
        status = claes_refuse(error, CLAES_SEAL_WRONG_KEY,
                              "the folder is not sealed, or its manifest is missing");
    } else if (failure != 0) {
        status = claes_cannot(error, "read", "the manifest", failure);
    } else {
        status = read_manifest(made, secret, reader, error);
        made->manifest_fd = reader.descriptor.fd;
        if (shelf.fd < 0)
            put_back(&shelf, &reader);
    }
    if (status == CLAES_SEAL_OK)
        *folder = made;
    else
        claes_folder_close(made);
    return status;
}

enum claes_seal_status claes_folder_open(struct claes_sealer *sealer,
                                         const struct claes_secret *secret, const char *path,
                                         struct claes_folder **folder,
                                         struct claes_seal_error *error)
{
    *folder = NULL;
    int cancel_state = claes_cancel_hold();
    char *absolute = realpath(path, NULL);
    int fd = absolute != NULL ? open(absolute, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1,
        failure = errno;
    claes_cancel_resume(cancel_state);
    if (fd >= 0)
        return open_shelf(sealer, secret, (struct claes_shelf){.fd = fd}, absolute, folder, error);
    free(absolute);
    return claes_cannot(error, "open", "the folder", failure);
}

enum claes_seal_status claes_folder_open_store(struct claes_sealer *sealer,
                                               const struct claes_secret *secret,
                                               const struct claes_folder_store *store,
                                               struct claes_folder **folder,
                                               struct claes_seal_error *error)
{
    *folder = NULL;
    if (store == NULL || store->open == NULL || store->close == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the store lacks a function");
    return open_shelf(sealer, secret, (struct claes_shelf){-1, *store}, NULL, folder, error);
}

void claes_folder_close(struct claes_folder *folder)
{
    if (folder == NULL)
        return;
    close_fd(folder->shelf.fd);
    close_fd(folder->manifest_fd);
    free(folder->path);
    claes_manifest_clear(&folder->manifest);
    OPENSSL_free(folder);
}

size_t claes_folder_count(const struct claes_folder *folder)
{
    return folder->manifest.count;
}

struct claes_folder_entry claes_folder_entry(const struct claes_folder *folder, size_t index)
{
    if (index >= folder->manifest.count)
        return (struct claes_folder_entry){.name = NULL};
    const struct claes_entry *entry = &folder->manifest.entries[index];
    return (struct claes_folder_entry){entry->name, entry->flags, entry->bytes};
}

/* It holds its parts' keys, but no named part open: a model may have hundreds of files open. */
struct parted {
    struct claes_sealed sealed; /* First, as its functions get that. */
    struct claes_shelf shelf;
    struct claes_entry entry;
    uint64_t sealing_id;
    size_t count;
    int unnamed[CLAES_MOST_PARTS]; /* Or -1. */
    struct claes_chunk_key keys[];
};

static struct claes_part_name name_of(const struct parted *file, size_t part)
{
    return claes_part_name(file->sealing_id, file->entry.id, part);
}

static enum claes_seal_status blame_part(const struct parted *file, size_t part,
                                         enum claes_seal_status status,
                                         struct claes_seal_error *error)
{
    claes_blame(error, "%.250s, in the part %s", file->entry.name, name_of(file, part).text);
    return status;
}

static enum claes_seal_status fetch_part(const struct parted *file, size_t part,
                                         struct claes_reader *reader,
                                         struct claes_seal_error *error)
{
    int failure = file->unnamed[part] >= 0
                      ? fetch(&file->shelf, claes_descriptor_path(file->unnamed[part]).text, reader)
                      : fetch(&file->shelf, name_of(file, part).text, reader);
    if (failure == 0)
        return CLAES_SEAL_OK;
    return blame_part(file, part,
                      failure == ENOENT
                          ? claes_refuse(error, CLAES_SEAL_DAMAGED, "the part is missing")
                          : claes_cannot(error, "read", "the part", failure),
                      error);
}

static enum claes_seal_status open_part(struct parted *file, size_t part,
                                        const struct claes_manifest *manifest,
                                        struct claes_seal_error *error)
{
    struct claes_part_name name = name_of(file, part);
    struct claes_secret secret = claes_part_secret(manifest, &name);
    struct claes_file opened = {.sealer = file->sealed.sealer};
    enum claes_seal_status status = fetch_part(file, part, &opened.reader, error);
    if (status != CLAES_SEAL_OK)
        return status;
    uint64_t found = opened.reader.bytes,
             due = claes_size_when_sealed(&secret, claes_part_size(&file->entry, part));
    if (found != due)
        status = claes_refuse_at(
            error, found < due ? CLAES_SEAL_CUT : CLAES_SEAL_DAMAGED, found < due ? found : due,
            "the part is cut, extended or another's: it has %" PRIu64 " bytes, not %" PRIu64, found,
            due);
    else if ((status = claes_file_open(&opened, &secret, error)) == CLAES_SEAL_WRONG_KEY)
        status = claes_refuse(error, CLAES_SEAL_DAMAGED,
                              "the part is another's or an older one, or its header is damaged");
    else if (status == CLAES_SEAL_OK)
        status = claes_file_check_end(&opened, error);
    file->keys[part] = opened.key;
    put_back(&file->shelf, &opened.reader);
    claes_file_clear(&opened);
    return status == CLAES_SEAL_OK ? status : blame_part(file, part, status, error);
}

/* The parts that one series reads, as one source. */
struct joined {
    uint64_t part_bytes; /* Of its sealed chunks, but for the empty last one. */
    bool fetched[CLAES_MOST_PARTS];
    struct claes_reader readers[CLAES_MOST_PARTS];
};

static int read_joined(void *object, uint64_t offset, struct iovec *parts, size_t count,
                       size_t *got)
{
    struct joined *joined = object;
    struct claes_source source = claes_reader_source(&joined->readers[offset / joined->part_bytes]);
    return source.read(source.object, offset % joined->part_bytes, parts, count, got);
}

static enum claes_seal_status run_parted(struct claes_sealed *sealed, struct claes_sealer *sealer,
                                         struct claes_series *series, struct claes_writer *writer,
                                         struct claes_seal_error *error)
{
    enum { HEADER_BYTES = CLAES_SALT_BYTES + CLAES_COMMITMENT_BYTES };
    const struct parted *file = (struct parted *)sealed;
    uint64_t part_bytes = file->entry.part_bytes, bytes = file->entry.bytes;
    struct joined joined = {.part_bytes =
                                part_bytes / CLAES_CHUNK_BYTES * CLAES_SEALED_CHUNK_BYTES};
    struct claes_spans spans = series->spans;
    bool on_disk = false;
    enum claes_seal_status status = CLAES_SEAL_OK;
    for (size_t part = 0; part < file->count && status == CLAES_SEAL_OK; part++) {
        if (claes_spans_seek(&spans, part * part_bytes) / part_bytes != part)
            continue;
        status = fetch_part(file, part, &joined.readers[part], error);
        joined.fetched[part] = status == CLAES_SEAL_OK;
        joined.readers[part].start = HEADER_BYTES;
        on_disk |= joined.readers[part].on_disk;
    }
    series->from = file->keys;
    series->part_chunks = part_bytes / CLAES_CHUNK_BYTES;
    series->source = (struct claes_source){
        read_joined, &joined, bytes + (bytes / CLAES_CHUNK_BYTES + 1) * CLAES_TAG_BYTES, on_disk};
    if (status == CLAES_SEAL_OK &&
        (status = claes_chunks_run(sealer, series, HEADER_BYTES, writer, error)) != CLAES_SEAL_OK &&
        series->fault != CLAES_SERIES_SOUND && series->fault != CLAES_SERIES_UNWRITTEN &&
        series->fault != CLAES_SERIES_CANCELLED)
        status = blame_part(file, (size_t)(series->bad_chunk / series->part_chunks), status, error);
    for (size_t part = 0; part < file->count; part++) {
        if (joined.fetched[part])
            put_back(&file->shelf, &joined.readers[part]);
    }
    return status;
}

static void free_parted(struct claes_sealed *sealed)
{
    struct parted *file = (struct parted *)sealed;
    close_fd(file->shelf.fd);
    for (size_t part = 0; part < file->count; part++)
        close_fd(file->unnamed[part]);
    OPENSSL_free(file->entry.name);
    OPENSSL_clear_free(file, sizeof *file + file->count * sizeof *file->keys);
}

/* Leaves -1 as it is. */
static bool make_own(int *fd)
{
    return *fd < 0 || (*fd = fcntl(*fd, F_DUPFD_CLOEXEC, 0)) >= 0;
}

enum claes_seal_status claes_folder_open_entry(const struct claes_folder *folder,
                                               const struct claes_entry *entry, const int *unnamed,
                                               struct claes_sealed **file,
                                               struct claes_seal_error *error)
{
    const char *name = entry->name;
    size_t count = claes_part_count(entry);
    struct parted *made = OPENSSL_zalloc(sizeof *made + count * sizeof *made->keys);
    if (made == NULL)
        return claes_cannot(error, "open", name, ENOMEM);
    *made = (struct parted){{folder->sealer, entry->bytes, run_parted, free_parted},
                            folder->shelf,
                            *entry,
                            folder->manifest.id,
                            .count = count};
    enum claes_seal_status status = CLAES_SEAL_OK;
    if (!make_own(&made->shelf.fd))
        status = claes_cannot(error, "open", name, errno);
    for (size_t part = 0; part < count; part++) {
        made->unnamed[part] = unnamed != NULL ? unnamed[part] : -1;
        if (!make_own(&made->unnamed[part]))
            status = claes_cannot(error, "open", name, errno);
    }
    if ((made->entry.name = OPENSSL_strdup(name)) == NULL)
        status = claes_cannot(error, "open", name, ENOMEM);
    for (size_t part = 0; part < count && status == CLAES_SEAL_OK; part++)
        status = open_part(made, part, &folder->manifest, error);
    if (status == CLAES_SEAL_OK)
        *file = &made->sealed;
    else
        free_parted(&made->sealed);
    return status;
}

enum claes_seal_status claes_folder_open_file(struct claes_folder *folder, const char *name,
                                              struct claes_sealed **file,
                                              struct claes_seal_error *error)
{
    const struct claes_entry *entry = claes_manifest_find(&folder->manifest, name);
    *file = NULL;
    if (entry == NULL || (entry->flags & CLAES_ENTRY_FOLDER) != 0)
        return claes_cannot(error, "open", name, entry == NULL ? ENOENT : EISDIR);
    return claes_folder_open_entry(folder, entry, NULL, file, error);
}
