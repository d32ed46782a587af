/* An open sealed folder, and its files as open sealed files. */
#ifndef CLAES_FOLDER_READING_H
#define CLAES_FOLDER_READING_H

#include "seal/folder/manifest.h"

#include <sys/stat.h>

/* Where a folder's manifest and parts are. */
struct claes_shelf {
    int fd; /* Or -1, for the store. */
    struct claes_folder_store store;
};

struct claes_folder {
    struct claes_sealer *sealer;
    struct claes_shelf shelf;
    int manifest_fd; /* Or -1. */
    char *path;      /* Absolute, or NULL. */
    struct claes_manifest manifest;
};

#endif
