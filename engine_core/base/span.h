/* Which text a client wants or has, and where in its buffers that lies. */
#ifndef CLAES_SPAN_H
#define CLAES_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `rows` ranges of the text, of `bytes` each and `stride` apart, which lie side by side from
 * `place` in one of several buffers. Neither count is 0. With one row the stride is not used, and
 * otherwise it is more than `bytes`. */
struct claes_span {
    uint64_t offset, bytes;
    size_t buffer;
    uint64_t place;
    uint64_t rows, stride;
};

/* In the order of the text. Each begins where the one before ends, or later. */
struct claes_spans {
    const struct claes_span *first, *end;
};

static inline uint64_t claes_span_end(const struct claes_span *span)
{
    return span->offset + (span->rows - 1) * span->stride + span->bytes;
}

/* The first byte from `offset` on that the spans hold, or UINT64_MAX. It drops the spans that end
 * before that. */
uint64_t claes_spans_seek(struct claes_spans *spans, uint64_t offset);

/* Cuts what spans have of one range of the text into parts. */
struct claes_cutter {
    struct claes_spans spans;
    uint64_t begin, at, end;
};

static inline struct claes_cutter claes_cutter_of(struct claes_spans spans, uint64_t offset,
                                                  uint64_t bytes)
{
    return (struct claes_cutter){spans, .begin = offset, .at = offset, .end = offset + bytes};
}

/* A part is whole rows of a span, or some of one row. Its offset counts from the range's start.
 * False once none is left. */
bool claes_cutter_next(struct claes_cutter *cutter, struct claes_span *part);

#endif
