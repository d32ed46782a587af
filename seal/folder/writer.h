/* A sealed folder that is being written. */
#ifndef CLAES_FOLDER_WRITER_H
#define CLAES_FOLDER_WRITER_H

#include "seal/folder/reading.h"
#include "seal/folder/staging.h"
#include "seal/sealing.h"

/* Up to this many parts wait for the commit with no name, so that a kill leaves nothing. */
enum { CLAES_MOST_UNNAMED = 200 };

struct claes_folder_writer {
    struct claes_sealer *sealer;
    struct claes_sealing *manifest_sealing; /* NULL for one that has joined another. */
    int old_manifest;                       /* The one that is to be replaced, or -1. */
    bool replaces_entries;
    const struct claes_manifest *kept; /* If set, the commit writes this, and leaves the parts. */

    pthread_mutex_t lock; /* For the rest. */
    bool ended;
    struct claes_staging staging;
    struct claes_manifest manifest; /* Until the end, a file's `id` there is its number. */
    uint64_t first_id;
    struct claes_new_file {
        uint64_t bytes, part_bytes;
        uint64_t started, finished; /* A bit for each part. */
        bool named, dropped;
    } * files;
    size_t file_count, file_room;
    struct claes_unnamed_part {
        int fd;
        struct claes_part_name name;
    } unnamed[CLAES_MOST_UNNAMED];
    size_t unnamed_count, most_unnamed; /* A fifth of the descriptors at most. */
    struct claes_manifest others;       /* What writers that have joined it have reported. */
};

/* As claes_folder_writer_open. The target may also be the folder `known`, which may be NULL. With
 * `keeps_parts` it must be, and the commit only puts its manifest under the secret. */
CLAES_CHECKED enum claes_seal_status
claes_folder_writer_new(struct claes_sealer *sealer, const struct claes_secret *secret,
                        const char *path, const struct claes_folder *known, bool keeps_parts,
                        struct claes_folder_writer **writer, struct claes_seal_error *error);

/* One with no target yet, or NULL. */
struct claes_folder_writer *claes_folder_writer_blank(struct claes_sealer *sealer);

/* Under the lock: gives a part its name in the staging folder. */
CLAES_CHECKED enum claes_seal_status claes_folder_link_part(struct claes_folder_writer *writer,
                                                            const struct claes_unnamed_part *part,
                                                            struct claes_seal_error *error);

#endif
