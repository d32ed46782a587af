/* An open sealed folder, and its files as open sealed files. */
#ifndef CLAES_FOLDER_READING_H
#define CLAES_FOLDER_READING_H

#include "seal/folder/manifest.h"

#include <sys/stat.h>

/* Where a folder's manifest and parts are. */
struct claes_shelf {
    int fd;                          /* Or -1. */
    struct claes_folder_store store; /* Or zeroed. */
};

struct claes_folder {
    struct claes_sealer *sealer;
    struct claes_shelf shelf;
    int manifest_fd; /* Or -1. */
    char *path;      /* Absolute, or NULL. */
    struct claes_manifest manifest;
};

/* As claes_folder_open_file. `unnamed` may be NULL, or gives for each part a descriptor to read it
 * from, or -1 if it is on the shelf. Nothing that is given need outlive the call, but a store. */
CLAES_CHECKED enum claes_seal_status claes_folder_open_entry(const struct claes_folder *folder,
                                                             const struct claes_entry *entry,
                                                             const int *unnamed,
                                                             struct claes_sealed **file,
                                                             struct claes_seal_error *error);

#endif
