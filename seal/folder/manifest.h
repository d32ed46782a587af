/* A sealed folder's manifest, in memory and as the bytes that are sealed. */
#ifndef CLAES_FOLDER_MANIFEST_H
#define CLAES_FOLDER_MANIFEST_H

#include "seal/error.h"
#include "seal/folder.h"

#define CLAES_MANIFEST_NAME "manifest"

enum {
    CLAES_MOST_ENTRIES = 1 << 24,
    CLAES_LONGEST_MANIFEST = 1 << 30,
    CLAES_LONGEST_NAME = 4095,
    CLAES_MOST_PARTS = 64,
};

struct claes_entry {
    char *name; /* The entry's own. */
    unsigned flags;
    uint64_t bytes, part_bytes, id; /* Of a file. */
};

/* Zeroed, it is empty. */
struct claes_manifest {
    uint8_t key[32];
    size_t key_bytes;
    uint64_t id; /* New for each sealing. */
    struct claes_entry *entries;
    size_t count, room;
};

/* Wipes it too. */
void claes_manifest_clear(struct claes_manifest *manifest);

/* Copies the entry and its name, if that is allowed. */
CLAES_CHECKED enum claes_seal_status claes_manifest_add(struct claes_manifest *manifest,
                                                        struct claes_entry entry,
                                                        struct claes_seal_error *error);

/* Puts the entries in order, with the folders above them. It refuses a name that is used twice. */
CLAES_CHECKED enum claes_seal_status claes_manifest_settle(struct claes_manifest *manifest,
                                                           struct claes_seal_error *error);

/* These two are for a manifest that is settled or parsed. `*text` is for OPENSSL_clear_free. */
const struct claes_entry *claes_manifest_find(const struct claes_manifest *manifest,
                                              const char *name);
CLAES_CHECKED enum claes_seal_status claes_manifest_encode(const struct claes_manifest *manifest,
                                                           uint8_t **text, size_t *bytes,
                                                           struct claes_seal_error *error);

/* Into an empty manifest, which is to be cleared after a failure too. */
CLAES_CHECKED enum claes_seal_status claes_manifest_parse(struct claes_manifest *manifest,
                                                          const uint8_t *text, size_t bytes,
                                                          struct claes_seal_error *error);

size_t claes_part_count(const struct claes_entry *entry);
uint64_t claes_part_size(const struct claes_entry *entry, size_t part);

struct claes_part_name {
    char text[35];
};

struct claes_part_name claes_part_name(uint64_t sealing_id, uint64_t file_id, size_t part);

/* Whether `name` is a part's, and of which sealing. */
bool claes_is_part_name(const char *name, uint64_t *sealing_id);

/* Its context is the name, which must outlive it. */
struct claes_secret claes_part_secret(const struct claes_manifest *manifest,
                                      const struct claes_part_name *name);

#endif
