/* Small helpers for sizes, words, files and pages. */
#ifndef CLAES_UTIL_H
#define CLAES_UTIL_H

#include "engine_core/base/clock.h"
#include "engine_core/base/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define CLAES_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t claes_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* `most` wins where the bounds cross. */
static inline size_t claes_clamp(size_t value, size_t least, size_t most)
{
    return claes_min(value < least ? least : value, most);
}

static inline bool claes_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* These ignore letter case, whatever the locale: in Turkish, "DEVICE" does not fold to "device". */
bool claes_begins_with(const char *text, const char *prefix);
bool claes_same_word(const char *text, const char *word);

size_t claes_page_bytes(void);

/* Gives up whole private pages, also where the program has locked them, as by mlockall(). */
void claes_drop_pages(void *start, size_t bytes);

/* Bytes for measurements, with no pattern that a table or a cache could gain from. A range is
 * continued by adding its length, a multiple of 8, to `seed`. */
void claes_fill(uint8_t *data, size_t bytes, uint64_t seed);

#endif
