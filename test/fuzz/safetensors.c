/* The scanner stays within the text, and what it says of a tensor is what the text says. */
#include "python/native/safetensors.h"
#include "test/fuzz/fuzz.h"
#include "test/support/support.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check_name(const struct claes_scan *scan, const char *text, size_t from, size_t bytes)
{
    CHECK(from < scan->name_start && scan->name_start + 2 <= scan->name_end);
    CHECK(scan->name_end < scan->position && scan->position <= bytes);
    CHECK(text[scan->name_start] == '"' && text[scan->name_end - 1] == '"');
}

/* JSON has one way to write a count, so a count that has overflowed is not in the text. */
static void check_counts(const uint64_t counts[], size_t count, const char *text, size_t bytes)
{
    const char *at = text;
    for (size_t i = 0; i < count; i++) {
        char digits[24];
        size_t length = (size_t)snprintf(digits, sizeof digits, "%" PRIu64, counts[i]);
        at = memmem(at, bytes - (size_t)(at - text), digits, length);
        CHECK(at != NULL);
        at += length;
    }
}

static void check_description(const struct claes_scan *scan, const char *text, size_t bytes)
{
    CHECK(text[bytes - 1] == '}' && memchr(scan->dtype, '\0', sizeof scan->dtype) != NULL);
    CHECK(scan->dimensions <= CLAES_MOST_DIMENSIONS);
    check_counts(scan->shape, scan->dimensions, text, bytes);
    check_counts(scan->offsets, 2, text, bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = memcpy(test_alloc(bytes + 1), data, bytes);
    struct claes_scan scan = {0};
    enum claes_scan_result result = CLAES_SCAN_TENSOR;

    text[bytes] = '\0';
    while (result == CLAES_SCAN_TENSOR) {
        size_t from = scan.position;
        result = claes_scan_next(&scan, text, bytes);
        if (result == CLAES_SCAN_TENSOR || result >= CLAES_SCAN_NO_DESCRIPTION)
            check_name(&scan, text, from, bytes);
        if (result == CLAES_SCAN_TENSOR)
            check_description(&scan, text + scan.name_end, scan.position - scan.name_end);
    }
    CHECK_EQUAL(claes_scan_all(&(struct claes_scan){0}, text, bytes), result);
    if (result == CLAES_SCAN_END) {
        CHECK_EQUAL(strlen(text), bytes);
        *strrchr(text, '}') = ' ';
        CHECK(claes_scan_all(&(struct claes_scan){0}, text, bytes) != CLAES_SCAN_END);
    }
    free(text);
    return 0;
}
