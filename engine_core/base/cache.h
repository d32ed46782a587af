/* Files in cache_dir. Each is found by the digest of all that its content depends on, and is
 * trusted only if it is whole, unaltered and private to this user. Nothing here is an error: what
 * cannot be read is made again, and what cannot be written is made again next time. */
#ifndef CLAES_CACHE_H
#define CLAES_CACHE_H

#include <stddef.h>
#include <stdint.h>

struct claes_cache_entry {
    const char *folder; /* Empty for no cache. */
    const char *kind;   /* The file's extension. */
    uint8_t key[32];
    unsigned lifetime; /* Seconds after which a file is stale, or 0 for never. */
};

/* `facts` ends with NULL. */
struct claes_cache_entry claes_cache_entry(const char *folder, const char *kind,
                                           const char *const facts[]);

/* The content, for OPENSSL_free, or NULL. */
void *claes_cache_read(const struct claes_cache_entry *entry, size_t *bytes);

void claes_cache_write(const struct claes_cache_entry *entry, const void *content, size_t bytes);

#endif
