#include "engine_core/base/span.h"

uint64_t claes_spans_seek(struct claes_spans *spans, uint64_t offset)
{
    while (spans->first < spans->end && claes_span_end(spans->first) <= offset)
        spans->first++;
    if (spans->first == spans->end)
        return UINT64_MAX;
    const struct claes_span *span = spans->first;
    if (offset <= span->offset)
        return span->offset;
    uint64_t column = span->rows > 1 ? (offset - span->offset) % span->stride : 0;
    return column < span->bytes ? offset : offset + (span->stride - column);
}

bool claes_cutter_next(struct claes_cutter *cutter, struct claes_span *part)
{
    uint64_t at = claes_spans_seek(&cutter->spans, cutter->at);
    if (at >= cutter->end)
        return false;
    const struct claes_span *span = cutter->spans.first;
    uint64_t row = span->rows > 1 ? (at - span->offset) / span->stride : 0;
    uint64_t column = at - span->offset - row * span->stride, room = cutter->end - at;
    *part = (struct claes_span){.offset = at - cutter->begin,
                                .bytes = span->bytes - column < room ? span->bytes - column : room,
                                .buffer = span->buffer,
                                .place = span->place + row * span->bytes + column,
                                .rows = 1,
                                .stride = span->stride};
    if (part->bytes == span->bytes && span->rows > 1) {
        uint64_t fitting = (room - span->bytes) / span->stride + 1;
        part->rows = fitting < span->rows - row ? fitting : span->rows - row;
    }
    cutter->at = cutter->begin + claes_span_end(part);
    return true;
}
