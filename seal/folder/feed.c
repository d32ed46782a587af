#include "seal/folder/feed.h"

#include "seal/folder/crew.h"
#include "seal/folder/writer.h"

#include <errno.h>
#include <openssl/crypto.h>

struct feeding {
    struct claes_folder_writer *writer;
    struct claes_feed feed;
    struct fed {
        struct claes_folder_file file;
        size_t first_task;
    } * files;
};

static enum claes_seal_status seal_part(void *object, size_t task,
                                        const struct claes_seal_progress *progress,
                                        struct claes_seal_error *error)
{
    const struct feeding *feeding = object;
    size_t index = 0;
    for (size_t after = feeding->feed.files->count; after - index > 1;) {
        size_t middle = index + (after - index) / 2;
        *(feeding->files[middle].first_task <= task ? &index : &after) = middle;
    }
    const struct fed *fed = &feeding->files[index];
    size_t part = task - fed->first_task;
    struct claes_entry entry = {.bytes = feeding->feed.files->entries[index].bytes,
                                .part_bytes = fed->file.part_bytes};
    struct claes_sealing *sealing;
    enum claes_seal_status status =
        claes_folder_start_part(feeding->writer, &fed->file, part, &sealing, error);
    if (status == CLAES_SEAL_OK)
        status = feeding->feed.seal(
            feeding->feed.object, index,
            (struct claes_seal_range){part * entry.part_bytes, claes_part_size(&entry, part)},
            sealing, (struct claes_supply){.progress = progress, .most_threads = 1}, error);
    claes_sealing_free(sealing);
    return status;
}

enum claes_seal_status claes_folder_feed(struct claes_folder_writer *writer, struct claes_feed feed,
                                         struct claes_seal_error *error)
{
    struct feeding feeding = {writer, feed,
                              OPENSSL_zalloc((feed.files->count + 1) * sizeof *feeding.files)};
    struct claes_work work = {seal_part, &feeding, .progress = feed.progress};
    if (feeding.files == NULL)
        return claes_cannot(error, "list", "the files", ENOMEM);
    enum claes_seal_status status = CLAES_SEAL_OK;
    for (size_t i = 0; i < feed.files->count && status == CLAES_SEAL_OK; i++) {
        const struct claes_entry *entry = &feed.files->entries[i];
        struct claes_folder_file *file =
            (entry->flags & CLAES_ENTRY_FOLDER) != 0 ? NULL : &feeding.files[i].file;
        if (file != NULL)
            status = claes_folder_new_file(writer, entry->bytes, file, error);
        if (status == CLAES_SEAL_OK)
            status = claes_folder_name(writer, entry->name, entry->flags, file, error);
        feeding.files[i].first_task = work.tasks;
        work.tasks += feeding.files[i].file.parts;
        work.bytes += entry->bytes;
    }
    if (status == CLAES_SEAL_OK)
        status = claes_crew_run(writer->sealer, work, error);
    OPENSSL_free(feeding.files);
    return status;
}
