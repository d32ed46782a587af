/* What Python needs of sealed folders beyond seal/folder.h. */
#ifndef CLAES_PYTHON_FOLDER_H
#define CLAES_PYTHON_FOLDER_H

#include "python/native/interrupt.h"
#include "seal/folder.h"

struct claes_folder_watch {
    struct claes_interrupt *interrupt;
    uint64_t total;
};

/* The input in which a part lies, from `start` on. */
struct claes_part_window {
    struct claes_seal_input input;
    uint64_t start;
};

/* Bytes of seal/folder/joining.h, which may hold the data key. */
struct claes_note {
    uint8_t *data;
    size_t bytes;
};

#pragma GCC visibility push(default)

/* A part's `read` function. Its object is a pointer to a window, which may be changed meanwhile. */
int claes_part_read(void *object, uint64_t offset, const struct iovec *parts, size_t count);

/* As claes_folder_add_tree, with the progress told to `watch`. */
enum claes_seal_status claes_watched_add_tree(struct claes_folder_writer *writer, const char *path,
                                              struct claes_folder_watch *watch,
                                              struct claes_seal_error *error);

/* The functions of joining.h, which libclaes does not export. */
enum claes_seal_status claes_note_invite(struct claes_folder_writer *writer,
                                         struct claes_note *note, struct claes_seal_error *error);
enum claes_seal_status claes_note_join(struct claes_sealer *sealer, const char *path,
                                       const struct claes_note *note,
                                       struct claes_folder_writer **writer,
                                       struct claes_seal_error *error);
enum claes_seal_status claes_note_report(struct claes_folder_writer *writer,
                                         struct claes_note *note, struct claes_seal_error *error);
enum claes_seal_status claes_note_merge(struct claes_folder_writer *writer,
                                        const struct claes_note *note,
                                        struct claes_seal_error *error);

/* Wipes and frees one that claes_note_invite or claes_note_report has filled, or a zeroed one. */
void claes_note_free(struct claes_note *note);

#pragma GCC visibility pop

#endif
