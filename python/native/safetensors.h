/* Scans the JSON header of a safetensors file in constant memory. A general parser would first
 * build an object for every value, which in 100 MB can take gigabytes. */
#ifndef CLAES_PYTHON_SAFETENSORS_H
#define CLAES_PYTHON_SAFETENSORS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CLAES_MOST_DIMENSIONS = 64, CLAES_WORD_ROOM = 16 };

enum claes_scan_result {
    CLAES_SCAN_TENSOR,
    CLAES_SCAN_END,
    CLAES_SCAN_BAD_JSON,
    CLAES_SCAN_BAD_METADATA,
    /* These are about the tensor that `name_start` gives. */
    CLAES_SCAN_NO_DESCRIPTION,
    CLAES_SCAN_REPEATED_FIELD,
    CLAES_SCAN_BAD_DTYPE,
    CLAES_SCAN_BAD_SHAPE,
    CLAES_SCAN_BAD_OFFSETS,
};

/* All zeros before the first call. */
struct claes_scan {
    size_t position;
    bool has_metadata;
    size_t name_start, name_end; /* In the text: a JSON string, with its quotes. */
    char dtype[CLAES_WORD_ROOM];
    size_t dimensions;
    uint64_t shape[CLAES_MOST_DIMENSIONS], offsets[2];
};

/* `text[bytes]` must be a NUL. It is for the caller to check that the text is UTF-8. */
#pragma GCC visibility push(default)

/* Moves on to the next tensor. */
enum claes_scan_result claes_scan_next(struct claes_scan *scan, const char *text, size_t bytes);

/* Moves on to the end, or to the first fault. */
enum claes_scan_result claes_scan_all(struct claes_scan *scan, const char *text, size_t bytes);

#pragma GCC visibility pop

#endif
