#include "test/safety/harness/heap.h"

#include "test/support/support.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct block {
    uint8_t *bytes;
    size_t size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block blocks[4096];
static size_t block_count;
static struct heap_hooks hooks;

/* The path may be relative, as under ccache. OpenSSL has no folder of either name. */
static bool is_claes(const char *file)
{
    return file != NULL &&
           (strstr(file, "/engine_core/") != NULL || strstr(file, "/provider/") != NULL);
}

static void *allocate(size_t size, const char *file, int line)
{
    (void)line;
    if (!is_claes(file))
        return malloc(size);
    if (hooks.refuses != NULL && hooks.refuses())
        return NULL;

    /* Filled, so that a viewer sees nothing that an earlier owner left. */
    uint8_t *bytes = memset(test_alloc(size), 0xbe, size);
    pthread_mutex_lock(&lock);
    CHECK(block_count < COUNT(blocks));
    blocks[block_count++] = (struct block){bytes, size};
    pthread_mutex_unlock(&lock);
    return bytes;
}

/* Gives a block of no bytes for memory that is not claes's. */
static struct block find(const void *bytes, bool remove)
{
    struct block found = {0};
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < block_count && found.bytes == NULL; i++) {
        if (blocks[i].bytes != bytes)
            continue;
        found = blocks[i];
        if (remove)
            blocks[i] = blocks[--block_count];
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static void release(void *bytes, const char *file, int line)
{
    (void)file, (void)line;
    struct block block = find(bytes, true);
    if (block.bytes != NULL && hooks.freed != NULL)
        hooks.freed(block.bytes, block.size);
    free(bytes);
}

static void *resize(void *bytes, size_t size, const char *file, int line)
{
    if (!is_claes(file))
        return realloc(bytes, size);

    struct block old = find(bytes, false);
    void *moved = allocate(size, file, line);
    if (moved != NULL && old.bytes != NULL) {
        memcpy(moved, old.bytes, old.size < size ? old.size : size);
        release(bytes, file, line);
    }
    return moved;
}

void heap_follow(struct heap_hooks wanted)
{
    hooks = wanted;
    CHECK(CRYPTO_set_mem_functions(allocate, resize, release));
}

size_t heap_bytes(void)
{
    size_t sum = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < block_count; i++)
        sum += blocks[i].size;
    pthread_mutex_unlock(&lock);
    return sum;
}

void heap_inspect(heap_viewer *viewer)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < block_count; i++)
        viewer(blocks[i].bytes, blocks[i].size);
    pthread_mutex_unlock(&lock);
}
