#include "engine_core/base/util.h"

#include <locale.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool claes_begins_with(const char *text, const char *prefix)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* A static object in glibc. */
    bool same = strncasecmp_l(text, prefix, strlen(prefix), plain) == 0;
    freelocale(plain);
    return same;
}

bool claes_same_word(const char *text, const char *word)
{
    return strlen(text) == strlen(word) && claes_begins_with(text, word);
}

size_t claes_page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

void claes_drop_pages(void *start, size_t bytes)
{
    /* Linux 5.18's MADV_DONTNEED_LOCKED, which older C libraries do not name. */
    enum { DONTNEED_LOCKED = 24 };
    if (madvise(start, bytes, MADV_DONTNEED) != 0)
        (void)madvise(start, bytes, DONTNEED_LOCKED);
}

void claes_fill(uint8_t *data, size_t bytes, uint64_t seed)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = (seed + at + 1) * UINT64_C(0x9e3779b97f4a7c15);
        word ^= word >> 29;
        if (bytes - at >= sizeof word)
            memcpy(data + at, &word, sizeof word);
        else
            memcpy(data + at, &word, bytes - at);
    }
}
