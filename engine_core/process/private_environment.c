#include "engine_core/process/private_environment.h"

#include "engine_core/process/environment_copy.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Newest first. None is freed, as a driver may keep what getenv gave it. */
static struct variable {
    struct variable *older;
    char entry[];
} * _Atomic newest;

/* False where the drivers have neither set nor unset it. */
static bool find(const char *name, char **value)
{
    size_t length = strlen(name);
    for (struct variable *variable = newest; variable != NULL; variable = variable->older) {
        char *entry = variable->entry;
        if (strcspn(entry, "=") == length && strncmp(entry, name, length) == 0) {
            *value = entry[length] == '=' ? entry + length + 1 : NULL;
            return true;
        }
    }
    return false;
}

static int set(const char *name, const char *value)
{
    char *entry;
    if (asprintf(&entry, "%s=%s", name, value) < 0)
        return -1;
    int result = claes_private_putenv(entry);
    free(entry);
    return result;
}

char *claes_private_getenv(const char *name)
{
    char *value;
    if (find(name, &value))
        return value;
    /* Khronos's loader cuts up a list where it lies, and children would inherit the first item. */
    value = claes_getenv(name);
    if (value != NULL && strchr(value, ':') != NULL && set(name, value) == 0)
        (void)find(name, &value);
    return value;
}

int claes_private_putenv(const char *entry)
{
    size_t bytes = strlen(entry) + 1;
    struct variable *variable = malloc(sizeof *variable + bytes);
    if (variable == NULL)
        return -1;
    memcpy(variable->entry, entry, bytes);
    variable->older = newest;
    while (!atomic_compare_exchange_weak(&newest, &variable->older, variable))
        continue;
    return 0;
}

int claes_private_setenv(const char *name, const char *value, int overwrite)
{
    return overwrite || claes_private_getenv(name) == NULL ? set(name, value) : 0;
}
