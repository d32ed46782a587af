/* XOR and copy at the includer's width; see vector.h. */
#include "engine_core/host/x86/uncached.h"
#include "engine_core/host/x86/vector.h"

#include <string.h>

/* One cache line's worth of in ^ pad, or of `in` alone when not `padded`. */
SPECIALIZED void move_line(uint8_t *out, const uint8_t *in, const uint8_t *pad, bool padded,
                           bool streaming)
{
    UNROLLED
    for (size_t offset = 0; offset < LINE; offset += sizeof(vector)) {
        vector text = load(in + offset);
        if (padded)
            text ^= load(pad + offset);
        store(out + offset, text, streaming);
    }
}

static void xor_cached(uint8_t *out, const uint8_t *in, const uint8_t *pad, size_t bytes)
{
    size_t done = 0;
    for (; bytes - done >= LINE; done += LINE)
        move_line(out + done, in + done, pad + done, true, false);
    if (done < bytes)
        claes_xor_portable(out + done, in + done, pad + done, bytes - done);
}

/* Moves the whole lines from `done` on, where `out` is aligned, and returns where they end. */
SPECIALIZED size_t move_lines(uint8_t *out, const uint8_t *in, const uint8_t *pad, size_t done,
                              size_t bytes, bool padded, bool streaming)
{
    for (; bytes - done >= LINE; done += LINE) {
        prefetch_ahead(in + done, LINE, bytes - done);
        if (padded)
            prefetch_ahead(pad + done, LINE, bytes - done);
        move_line(out + done, in + done, pad + done, padded, streaming);
    }
    if (streaming)
        _mm_sfence();
    return done;
}

static void xor_uncached(uint8_t *out, const uint8_t *in, const uint8_t *pad, size_t bytes)
{
    size_t done = bytes_to_line(out);
    claes_xor_portable(out, in, pad, done);
    if (worth_streaming(out, in))
        done = move_lines(out, in, pad, done, bytes, true, true);
    else
        done = move_lines(out, in, pad, done, bytes, true, false);
    claes_xor_portable(out + done, in + done, pad + done, bytes - done);
}

static void copy_uncached(uint8_t *out, const uint8_t *in, size_t bytes)
{
    size_t done = bytes_to_line(out);
    memcpy(out, in, done);
    done = move_lines(out, in, in, done, bytes, false, true);
    memcpy(out + done, in + done, bytes - done);
}
