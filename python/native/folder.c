#include "python/native/folder.h"

#include "seal/folder/joining.h"

#include <openssl/crypto.h>

int claes_part_read(void *object, uint64_t offset, const struct iovec *parts, size_t count)
{
    const struct claes_part_window *window = *(const struct claes_part_window *_Atomic *)object;
    return window->input.read(window->input.object, window->start + offset, parts, count);
}

// NOLINTNEXTLINE(bugprone-easily-swappable-parameters): claes_folder_progress has them so.
static bool tell(void *object, uint64_t done, uint64_t total)
{
    struct claes_folder_watch *watch = object;
    watch->total = total;
    return claes_interrupt_poll(watch->interrupt, done);
}

enum claes_seal_status claes_watched_add_tree(struct claes_folder_writer *writer, const char *path,
                                              struct claes_folder_watch *watch,
                                              struct claes_seal_error *error)
{
    return claes_folder_add_tree(writer, path, &(struct claes_folder_progress){tell, watch}, error);
}

enum claes_seal_status claes_note_invite(struct claes_folder_writer *writer,
                                         struct claes_note *note, struct claes_seal_error *error)
{
    return claes_folder_invite(writer, &note->data, &note->bytes, error);
}

enum claes_seal_status claes_note_join(struct claes_sealer *sealer, const char *path,
                                       const struct claes_note *note,
                                       struct claes_folder_writer **writer,
                                       struct claes_seal_error *error)
{
    return claes_folder_join(sealer, path, note->data, note->bytes, writer, error);
}

enum claes_seal_status claes_note_report(struct claes_folder_writer *writer,
                                         struct claes_note *note, struct claes_seal_error *error)
{
    return claes_folder_report(writer, &note->data, &note->bytes, error);
}

enum claes_seal_status claes_note_merge(struct claes_folder_writer *writer,
                                        const struct claes_note *note,
                                        struct claes_seal_error *error)
{
    return claes_folder_merge(writer, note->data, note->bytes, error);
}

void claes_note_free(struct claes_note *note)
{
    OPENSSL_clear_free(note->data, note->bytes);
}
