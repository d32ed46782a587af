#include "engine_core/process/environment_copy.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A mapping of its own, which a forked child finds empty, and no core dump gets. */
struct claes_environment {
    size_t bytes;
    char entries[]; /* Each with its NUL, and then an empty one. */
};

static _Thread_local const struct claes_environment *in_use;

/* Each value that has been given out, once. */
static struct value {
    struct value *older;
    char text[];
} * _Atomic newest;

struct claes_environment *claes_environment_copy(void)
{
    size_t room = 1, used = 0;
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++)
        room += strlen(*entry) + 1;
    size_t bytes = sizeof(struct claes_environment) + room;
    struct claes_environment *copy =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return NULL;
    (void)madvise(copy, bytes, MADV_WIPEONFORK);
    (void)madvise(copy, bytes, MADV_DONTDUMP);
    copy->bytes = bytes;
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        size_t size = strlen(*entry) + 1;
        if (size > 1 && size < room - used) {
            memcpy(copy->entries + used, *entry, size);
            used += size;
        }
    }
    return copy;
}

void claes_environment_free(struct claes_environment *copy)
{
    if (copy == NULL)
        return;
    size_t bytes = copy->bytes;
    explicit_bzero(copy, bytes);
    munmap(copy, bytes);
}

void claes_environment_use(const struct claes_environment *copy)
{
    in_use = copy;
}

static char *keep(const char *text)
{
    for (struct value *value = newest; value != NULL; value = value->older) {
        if (strcmp(value->text, text) == 0)
            return value->text;
    }
    size_t bytes = strlen(text) + 1;
    struct value *value = malloc(sizeof *value + bytes);
    if (value == NULL)
        return NULL;
    memcpy(value->text, text, bytes);
    value->older = newest;
    while (!atomic_compare_exchange_weak(&newest, &value->older, value))
        continue;
    return value->text;
}

char *claes_getenv(const char *name)
{
    size_t length = strlen(name);
    if (in_use == NULL || in_use->bytes == 0)
        return getenv(name);
    for (const char *entry = in_use->entries; *entry != '\0'; entry += strlen(entry) + 1) {
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return keep(entry + length + 1);
    }
    return NULL;
}
