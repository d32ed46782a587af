/* Many files into a folder's writer, with their parts sealed side by side. */
#ifndef CLAES_FOLDER_FEED_H
#define CLAES_FOLDER_FEED_H

#include "seal/folder/manifest.h"
#include "seal/sealing.h"

struct claes_feed {
    const struct claes_manifest *files; /* Only their names, flags and sizes count. */
    /* Seals `range` of entry `index`, and finishes. The supply lacks only `read` and `object`. */
    enum claes_seal_status (*seal)(void *object, size_t index, struct claes_seal_range range,
                                   struct claes_sealing *sealing, struct claes_supply supply,
                                   struct claes_seal_error *error);
    void *object;
    const struct claes_folder_progress *progress;
};

CLAES_CHECKED enum claes_seal_status claes_folder_feed(struct claes_folder_writer *writer,
                                                       struct claes_feed feed,
                                                       struct claes_seal_error *error);

#endif
