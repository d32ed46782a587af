/* The parser refuses with a reason, or gives entries that stay in their target, and that encode to
 * the same bytes. */
#include "seal/folder/manifest.h"
#include "test/fuzz/fuzz.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* Each step leads one level down, into a folder that an earlier entry has made. */
static void check_name(const struct claes_manifest *manifest, size_t index)
{
    char name[4096];
    size_t length = strlen(manifest->entries[index].name);
    require(length < sizeof name);
    memcpy(name, manifest->entries[index].name, length + 1);
    for (char *step = name, *slash;; step = slash + 1) {
        if ((slash = strchr(step, '/')) != NULL)
            *slash = '\0';
        require(*step != '\0' && strcmp(step, ".") != 0 && strcmp(step, "..") != 0 &&
                strlen(step) <= 255);
        size_t found = 0;
        for (size_t i = 0; i < index; i++) {
            if (strcmp(manifest->entries[i].name, name) == 0)
                found += (manifest->entries[i].flags & CLAES_ENTRY_FOLDER) != 0 ? 1 : 2;
        }
        require(found == (slash != NULL));
        if (slash == NULL)
            return;
        *slash = '/';
    }
}

static void check_parts(const struct claes_entry *entry)
{
    uint64_t bytes = 0;
    require(claes_part_count(entry) <= CLAES_MOST_PARTS);
    for (size_t part = 0; part < claes_part_count(entry); part++)
        bytes += claes_part_size(entry, part);
    require(bytes == entry->bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct claes_manifest manifest = {.count = 0};
    struct claes_seal_error error;
    if (claes_manifest_parse(&manifest, data, bytes, &error) == CLAES_SEAL_OK) {
        for (size_t i = 0; i < manifest.count; i++) {
            check_name(&manifest, i);
            check_parts(&manifest.entries[i]);
            require(claes_manifest_find(&manifest, manifest.entries[i].name) ==
                    &manifest.entries[i]);
        }
        uint8_t *text = NULL;
        size_t length = 0;
        require(claes_manifest_settle(&manifest, &error) == CLAES_SEAL_OK &&
                claes_manifest_encode(&manifest, &text, &length, &error) == CLAES_SEAL_OK);
        require(length == bytes && memcmp(text, data, bytes) == 0);
        OPENSSL_free(text);
    } else {
        require(error.status == CLAES_SEAL_DAMAGED && error.text[0] != '\0');
    }
    claes_manifest_clear(&manifest);
    return 0;
}
