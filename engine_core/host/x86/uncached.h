/* How the loops treat data that is too large for the caches. */
#ifndef CLAES_HOST_X86_UNCACHED_H
#define CLAES_HOST_X86_UNCACHED_H

#include "engine_core/host/routines.h"

#include <immintrin.h>

enum { LINE = 64, PREFETCH_DISTANCE = 8192 };

static inline size_t bytes_to_line(const uint8_t *address)
{
    return (size_t)(0 - (uintptr_t)address) % LINE;
}

/* A streaming store saves reading the line that it overwrites. In place, that line has been read
 * anyway. */
static inline bool worth_streaming(const uint8_t *out, const uint8_t *in)
{
    return out != in;
}

/* Asks for the `bytes` that the loop will reach a page from now, as the hardware's own prefetcher
 * stops at each page's end. `left` bytes remain from `position` on. */
SPECIALIZED void prefetch_ahead(const uint8_t *position, size_t bytes, size_t left)
{
    if (left < PREFETCH_DISTANCE + bytes)
        return;
    UNROLLED
    for (size_t offset = 0; offset < bytes; offset += LINE)
        _mm_prefetch((const char *)position + PREFETCH_DISTANCE + offset, _MM_HINT_T1);
}

#endif
