#include "test/support/support.h"

#include <inttypes.h>
#include <openssl/err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Thread_local char note[1024];

void test_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    fflush(stdout);
    fprintf(stderr, "%s:%d: FAILED: ", file, line);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\n");
    if (note[0] != '\0')
        fprintf(stderr, "while testing: %s\n", note);
    ERR_print_errors_fp(stderr);
    _exit(1);
}

void test_skip(const char *format, ...)
{
    va_list arguments;
    printf("SKIPPED: ");
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    fflush(stdout);
    _exit(77);
}

void test_check_equal(const char *file, int line, const char *what, int64_t got, int64_t want)
{
    if (got != want)
        test_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, got, want);
}

void test_check_bytes(const char *file, int line, const char *what, const void *got,
                      const void *want, size_t bytes)
{
    const uint8_t *left = got;
    const uint8_t *right = want;
    if (bytes == 0 || memcmp(left, right, bytes) == 0)
        return;

    size_t first = 0;
    size_t last = bytes - 1;
    while (left[first] == right[first])
        first++;
    while (left[last] == right[last])
        last--;
    test_fail(file, line, "%s differs from byte %zu (0x%02x, not 0x%02x) to byte %zu of %zu", what,
              first, left[first], right[first], last, bytes);
}

bool test_take_reason(int reason)
{
    bool found = false;
    for (unsigned long error = ERR_get_error(); error != 0; error = ERR_get_error())
        found = found || ERR_GET_REASON(error) == reason;
    return found;
}

uint8_t *test_alloc(size_t bytes)
{
    uint8_t *memory = malloc(bytes == 0 ? 1 : bytes);
    CHECK(memory != NULL);
    return memory;
}
