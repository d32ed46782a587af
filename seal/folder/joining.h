/* Several processes that write one folder, on a file system that they share. The Python package's
 * native code uses this. The notes that pass between them hold the data key, so they must be sealed
 * for the way. Each is for OPENSSL_clear_free. */
#ifndef CLAES_FOLDER_JOINING_H
#define CLAES_FOLDER_JOINING_H

#include "engine_core/base/status.h"
#include "seal/folder.h"

/* For the writer that will commit: a note with which others can join it. */
CLAES_CHECKED enum claes_seal_status claes_folder_invite(struct claes_folder_writer *writer,
                                                         uint8_t **note, size_t *bytes,
                                                         struct claes_seal_error *error);

/* Opens a writer that adds files to the other's folder, and does not commit. */
CLAES_CHECKED enum claes_seal_status
claes_folder_join(struct claes_sealer *sealer, const char *path, const uint8_t *note, size_t bytes,
                  struct claes_folder_writer **writer, struct claes_seal_error *error);

/* Ends such a writer: its parts are put on the disk, and the note lists its files. */
CLAES_CHECKED enum claes_seal_status claes_folder_report(struct claes_folder_writer *writer,
                                                         uint8_t **note, size_t *bytes,
                                                         struct claes_seal_error *error);

/* For the writer that will commit: takes the files of a report. */
CLAES_CHECKED enum claes_seal_status claes_folder_merge(struct claes_folder_writer *writer,
                                                        const uint8_t *note, size_t bytes,
                                                        struct claes_seal_error *error);

#endif
