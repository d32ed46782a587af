#include "seal/folder/manifest.h"

#include "engine_core/series.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "claes-folder";
enum { MAGIC_BYTES = sizeof magic - 1, VERSION = 1 };
enum { ALL_FLAGS = CLAES_ENTRY_FOLDER | CLAES_ENTRY_EXECUTABLE | CLAES_ENTRY_PRIVATE };
#define MOST_TEXT (UINT64_C(1) << 52)

static bool is_folder(const struct claes_entry *entry)
{
    return (entry->flags & CLAES_ENTRY_FOLDER) != 0;
}

static void free_name(char *name)
{
    OPENSSL_clear_free(name, strlen(name));
}

void claes_manifest_clear(struct claes_manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++)
        free_name(manifest->entries[i].name);
    OPENSSL_free(manifest->entries);
    explicit_bzero(manifest, sizeof *manifest);
}

static const char *fault_of_name(const char *name, size_t bytes)
{
    if (bytes > CLAES_LONGEST_NAME)
        return "has over 4,095 bytes";
    if (memchr(name, '\0', bytes) != NULL)
        return "holds a NUL";
    for (size_t at = 0, length; at <= bytes; at += length + 1) {
        const char *slash = memchr(name + at, '/', bytes - at);
        length = slash != NULL ? (size_t)(slash - name) - at : bytes - at;
        if (length <= 2 && memcmp(name + at, "..", length) == 0)
            return "is not relative, or has a part that is empty, . or ..";
        if (length > NAME_MAX)
            return "has a part of over 255 bytes";
    }
    return NULL;
}

/* The entry's name has `bytes`, and need not end there. */
static enum claes_seal_status add(struct claes_manifest *manifest, struct claes_entry entry,
                                  size_t bytes, struct claes_seal_error *error)
{
    const char *fault = fault_of_name(entry.name, bytes);
    if (fault != NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the name '%.*s' %s",
                            bytes < 300 ? (int)bytes : 300, entry.name, fault);
    if ((entry.flags & ~(unsigned)ALL_FLAGS) != 0)
        return claes_refuse(error, CLAES_SEAL_INVALID, "an entry has unknown flags");
    if (manifest->count == CLAES_MOST_ENTRIES)
        return claes_refuse(error, CLAES_SEAL_LIMIT,
                            "a sealed folder holds at most %d files and folders",
                            CLAES_MOST_ENTRIES);
    if (manifest->count == manifest->room) {
        size_t room = 2 * manifest->room + 16;
        struct claes_entry *entries = OPENSSL_realloc(manifest->entries, room * sizeof *entries);
        if (entries == NULL)
            return claes_cannot(error, "list", "the files", ENOMEM);
        manifest->entries = entries;
        manifest->room = room;
    }
    if ((entry.name = OPENSSL_strndup(entry.name, bytes)) == NULL)
        return claes_cannot(error, "list", "the files", ENOMEM);
    manifest->entries[manifest->count++] = entry;
    return CLAES_SEAL_OK;
}

enum claes_seal_status claes_manifest_add(struct claes_manifest *manifest, struct claes_entry entry,
                                          struct claes_seal_error *error)
{
    return add(manifest, entry, strlen(entry.name), error);
}

static int compare(const void *one, const void *other)
{
    return strcmp(((const struct claes_entry *)one)->name,
                  ((const struct claes_entry *)other)->name);
}

static const struct claes_entry *find(const struct claes_entry entries[], size_t count,
                                      const char *name)
{
    return count == 0 ? NULL
                      : bsearch(&(struct claes_entry){.name = (char *)name}, entries, count,
                                sizeof *entries, compare);
}

const struct claes_entry *claes_manifest_find(const struct claes_manifest *manifest,
                                              const char *name)
{
    return find(manifest->entries, manifest->count, name);
}

/* False for a name at the top. */
static bool parent_of(const char *name, char parent[CLAES_LONGEST_NAME + 1])
{
    const char *slash = strrchr(name, '/');
    if (slash != NULL)
        *(char *)mempcpy(parent, name, (size_t)(slash - name)) = '\0';
    return slash != NULL;
}

/* A folder may be named again. */
static enum claes_seal_status sort(struct claes_manifest *manifest, struct claes_seal_error *error)
{
    struct claes_entry *entries = manifest->entries;
    enum claes_seal_status status = CLAES_SEAL_OK;
    size_t kept = 0;
    if (manifest->count > 1)
        qsort(entries, manifest->count, sizeof *entries, compare);
    for (size_t i = 0; i < manifest->count; i++) {
        if (kept == 0 || compare(&entries[kept - 1], &entries[i]) != 0) {
            entries[kept++] = entries[i];
            continue;
        }
        if (!is_folder(&entries[kept - 1]) || !is_folder(&entries[i]))
            status = claes_refuse(error, CLAES_SEAL_INVALID, "the name '%.300s' is used twice",
                                  entries[i].name);
        entries[kept - 1].flags |= entries[i].flags;
        free_name(entries[i].name);
    }
    manifest->count = kept;
    return status;
}

enum claes_seal_status claes_manifest_settle(struct claes_manifest *manifest,
                                             struct claes_seal_error *error)
{
    char parent[CLAES_LONGEST_NAME + 1];
    enum claes_seal_status status = sort(manifest, error);
    size_t sorted = manifest->count;
    for (size_t i = 0; i < sorted && status == CLAES_SEAL_OK; i++) {
        /* A folder's contents lie side by side, so only the first of them needs to look. */
        const char *name = manifest->entries[i].name,
                   *before = i > 0 ? manifest->entries[i - 1].name : "";
        for (const char *slash = name;
             status == CLAES_SEAL_OK && (slash = strchr(slash + 1, '/')) != NULL;) {
            size_t length = (size_t)(slash - name);
            if (strncmp(name, before, length + 1) == 0)
                continue;
            *(char *)mempcpy(parent, name, length) = '\0';
            const struct claes_entry *found = find(manifest->entries, sorted, parent);
            if (found == NULL || !is_folder(found))
                status = add(manifest, (struct claes_entry){parent, .flags = CLAES_ENTRY_FOLDER},
                             length, error);
        }
    }
    return status == CLAES_SEAL_OK && manifest->count > sorted ? sort(manifest, error) : status;
}

static uint8_t *put(uint8_t *at, uint64_t number, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        at[i] = (uint8_t)(number >> 8 * (bytes - 1 - i));
    return at + bytes;
}

enum claes_seal_status claes_manifest_encode(const struct claes_manifest *manifest, uint8_t **text,
                                             size_t *bytes, struct claes_seal_error *error)
{
    uint64_t size = MAGIC_BYTES + 2 + manifest->key_bytes + 8 + 4;
    for (size_t i = 0; i < manifest->count; i++)
        size += 3 + strlen(manifest->entries[i].name) + (is_folder(&manifest->entries[i]) ? 0 : 24);
    *text = NULL;
    *bytes = 0;
    if (size > CLAES_LONGEST_MANIFEST)
        return claes_refuse(error, CLAES_SEAL_LIMIT, "the files' names would take over 1 GiB");
    if ((*text = OPENSSL_malloc((size_t)size)) == NULL)
        return claes_cannot(error, "make", "the manifest", ENOMEM);
    *bytes = (size_t)size;
    uint8_t *at = put(put(mempcpy(*text, magic, MAGIC_BYTES), VERSION, 1), manifest->key_bytes, 1);
    at = put(put(mempcpy(at, manifest->key, manifest->key_bytes), manifest->id, 8), manifest->count,
             4);
    for (size_t i = 0; i < manifest->count; i++) {
        const struct claes_entry *entry = &manifest->entries[i];
        size_t length = strlen(entry->name);
        at = mempcpy(put(put(at, entry->flags, 1), length, 2), entry->name, length);
        if (!is_folder(entry))
            at = put(put(put(at, entry->bytes, 8), entry->part_bytes, 8), entry->id, 8);
    }
    return CLAES_SEAL_OK;
}

struct cursor {
    const uint8_t *at;
    size_t left;
    bool overrun;
};

static const uint8_t *take(struct cursor *cursor, size_t bytes)
{
    const uint8_t *start = cursor->at;
    cursor->overrun |= bytes > cursor->left;
    if (cursor->overrun)
        return NULL;
    cursor->at += bytes;
    cursor->left -= bytes;
    return start;
}

static uint64_t take_number(struct cursor *cursor, size_t bytes)
{
    const uint8_t *digits = take(cursor, bytes);
    uint64_t number = 0;
    for (size_t i = 0; digits != NULL && i < bytes; i++)
        number = number << 8 | digits[i];
    return number;
}

static enum claes_seal_status refuse_manifest(const char *why, struct claes_seal_error *error)
{
    return claes_refuse(error, CLAES_SEAL_DAMAGED, "the manifest is not valid: %s", why);
}

static enum claes_seal_status parse_entry(struct claes_manifest *manifest, struct cursor *cursor,
                                          struct claes_seal_error *error)
{
    struct claes_entry entry = {.flags = (unsigned)take_number(cursor, 1)};
    size_t length = (size_t)take_number(cursor, 2);
    entry.name = (char *)take(cursor, length);
    if (!is_folder(&entry)) {
        entry.bytes = take_number(cursor, 8);
        entry.part_bytes = take_number(cursor, 8);
        entry.id = take_number(cursor, 8);
    }
    if (entry.name == NULL || cursor->overrun)
        return refuse_manifest("it ends too soon", error);
    if (!is_folder(&entry) && (entry.bytes >= MOST_TEXT || entry.part_bytes > MOST_TEXT ||
                               entry.part_bytes == 0 || entry.part_bytes % CLAES_CHUNK_BYTES != 0 ||
                               entry.bytes > CLAES_MOST_PARTS * entry.part_bytes))
        return refuse_manifest("a file's size does not fit its parts", error);
    struct claes_seal_error why;
    enum claes_seal_status status = add(manifest, entry, length, &why);
    if (status != CLAES_SEAL_OK)
        return status == CLAES_SEAL_SYSTEM ? claes_cannot(error, "list", "the files", ENOMEM)
                                           : refuse_manifest(why.text, error);

    char name[CLAES_LONGEST_NAME + 1];
    const struct claes_entry *added = &manifest->entries[manifest->count - 1], *parent = NULL;
    if (manifest->count > 1 && compare(added - 1, added) >= 0)
        return refuse_manifest("its names are repeated or out of order", error);
    if (parent_of(added->name, name) &&
        ((parent = claes_manifest_find(manifest, name)) == NULL || !is_folder(parent)))
        return refuse_manifest("a name lies in no folder", error);
    return CLAES_SEAL_OK;
}

enum claes_seal_status claes_manifest_parse(struct claes_manifest *manifest, const uint8_t *text,
                                            size_t bytes, struct claes_seal_error *error)
{
    struct cursor cursor = {.at = text, .left = bytes};
    const uint8_t *start = take(&cursor, MAGIC_BYTES);
    if (start == NULL || memcmp(start, magic, MAGIC_BYTES) != 0)
        return refuse_manifest("it is some other sealed file", error);
    if (take_number(&cursor, 1) != VERSION)
        return refuse_manifest("it needs a later claes", error);
    manifest->key_bytes = (size_t)take_number(&cursor, 1);
    const uint8_t *key = take(&cursor, manifest->key_bytes);
    if (key == NULL || (manifest->key_bytes != 16 && manifest->key_bytes != 32))
        return refuse_manifest("it has no data key", error);
    memcpy(manifest->key, key, manifest->key_bytes);
    manifest->id = take_number(&cursor, 8);
    enum claes_seal_status status = CLAES_SEAL_OK;
    for (uint64_t count = take_number(&cursor, 4); count > 0 && status == CLAES_SEAL_OK; count--)
        status = parse_entry(manifest, &cursor, error);
    return status == CLAES_SEAL_OK && (cursor.overrun || cursor.left != 0)
               ? refuse_manifest("its length does not fit its entries", error)
               : status;
}

size_t claes_part_count(const struct claes_entry *entry)
{
    return entry->bytes == 0 ? !is_folder(entry)
                             : (size_t)((entry->bytes - 1) / entry->part_bytes + 1);
}

uint64_t claes_part_size(const struct claes_entry *entry, size_t part)
{
    uint64_t left = entry->bytes - part * entry->part_bytes;
    return left < entry->part_bytes ? left : entry->part_bytes;
}

struct claes_part_name claes_part_name(uint64_t sealing_id, uint64_t file_id, size_t part)
{
    struct claes_part_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 "%02x", sealing_id, file_id,
             (uint8_t)part);
    return name;
}

bool claes_is_part_name(const char *name, uint64_t *sealing_id)
{
    enum { LENGTH = sizeof(struct claes_part_name) - 1 };
    char digits[17] = "";
    if (strspn(name, "0123456789abcdef") != LENGTH || name[LENGTH] != '\0')
        return false;
    *sealing_id = strtoull(memcpy(digits, name, 16), NULL, 16);
    return true;
}

struct claes_secret claes_part_secret(const struct claes_manifest *manifest,
                                      const struct claes_part_name *name)
{
    return (struct claes_secret){.key = manifest->key,
                                 .key_bytes = manifest->key_bytes,
                                 .context = name->text,
                                 .context_bytes = sizeof name->text - 1};
}
