/* A file is the SHA-256 of the entry's key and the content, followed by the content. */

/* The one-call SHA256() fetches through EVP, which a provider cannot count on. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "engine_core/base/cache.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { LARGEST_FILE = 64 << 20 };

struct claes_cache_entry claes_cache_entry(const char *folder, const char *kind,
                                           const char *const facts[])
{
    struct claes_cache_entry entry = {.folder = folder, .kind = kind};
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, CLAES_VERSION, sizeof CLAES_VERSION);
    for (; *facts != NULL; facts++)
        SHA256_Update(&hash, *facts, strlen(*facts) + 1);
    SHA256_Final(entry.key, &hash);
    return entry;
}

static void checksum(const struct claes_cache_entry *entry, const void *content, size_t bytes,
                     uint8_t sum[SHA256_DIGEST_LENGTH])
{
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, entry->key, sizeof entry->key);
    SHA256_Update(&hash, content, bytes);
    SHA256_Final(sum, &hash);
}

static bool path_of(const struct claes_cache_entry *entry, const char *suffix, char path[PATH_MAX])
{
    char name[33];
    return entry->folder[0] != '\0' &&
           OPENSSL_buf2hexstr_ex(name, sizeof name, NULL, entry->key, 16, '\0') &&
           snprintf(path, PATH_MAX, "%s/%s.%s%s", entry->folder, name, entry->kind, suffix) <
               PATH_MAX;
}

static void *read_checked(const struct claes_cache_entry *entry, int file, size_t *bytes)
{
    struct stat info;
    if (fstat(file, &info) != 0 || !S_ISREG(info.st_mode) || info.st_uid != geteuid() ||
        (info.st_mode & (S_IRWXG | S_IRWXO)) != 0 || info.st_size <= SHA256_DIGEST_LENGTH ||
        info.st_size > LARGEST_FILE ||
        (entry->lifetime != 0 && time(NULL) - info.st_mtime > (time_t)entry->lifetime))
        return NULL;

    *bytes = (size_t)info.st_size - SHA256_DIGEST_LENGTH;
    void *content = OPENSSL_malloc(*bytes);
    uint8_t stored[SHA256_DIGEST_LENGTH];
    struct iovec parts[] = {{stored, sizeof stored}, {content, *bytes}};
    if (content != NULL && readv(file, parts, 2) == info.st_size) {
        uint8_t sum[SHA256_DIGEST_LENGTH];
        checksum(entry, content, *bytes, sum);
        if (memcmp(sum, stored, sizeof sum) == 0)
            return content;
    }
    OPENSSL_free(content);
    return NULL;
}

void *claes_cache_read(const struct claes_cache_entry *entry, size_t *bytes)
{
    char path[PATH_MAX];
    if (!path_of(entry, "", path))
        return NULL;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (file < 0)
        return NULL;
    void *content = read_checked(entry, file, bytes);
    close(file);
    return content;
}

static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

void claes_cache_write(const struct claes_cache_entry *entry, const void *content, size_t bytes)
{
    char path[PATH_MAX];
    char draft[PATH_MAX];
    if (!path_of(entry, "", path) || !path_of(entry, ".XXXXXX", draft))
        return;
    make_parents(path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return;

    uint8_t sum[SHA256_DIGEST_LENGTH];
    checksum(entry, content, bytes, sum);
    bool whole = write(file, sum, sizeof sum) == (ssize_t)sizeof sum &&
                 write(file, content, bytes) == (ssize_t)bytes;
    if (close(file) != 0 || !whole || rename(draft, path) != 0)
        unlink(draft);
}
