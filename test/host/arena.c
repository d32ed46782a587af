/* Guarded memory for the calls under test. */
#include "test/host/host_test.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    AREA = 65536, /* A whole number of pages of any usual size, and the guards' size too. */
    MARGIN = 640, /* How far around a range stray writes are looked for. */
    FILLER = 0xa5
};

enum { INPUT_AREA, OUTPUT_AREA, COPY_AREA, AREAS };

const struct placement usual_placements[] = {
    {APART, 0, 0},      {APART, 5, 16},     {APART, 16, 48},    {APART, 0, 3},
    {APART_LATE, 0, 0}, {APART_LATE, 0, 9}, {TOGETHER, 0, 0},   {TOGETHER, 32, 32},
    {TOGETHER, 7, 7},   {TOGETHER, 1, 0},   {TOGETHER, 32, 16}, {TOGETHER, 77, 2},
};
const size_t usual_placement_count = sizeof usual_placements / sizeof usual_placements[0];

void require(bool ok, const char *format, ...)
{
    if (ok)
        return;
    va_list arguments;
    va_start(arguments, format);
    fputs("FAILED: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(1);
}

void fill_random(uint8_t *bytes, size_t count)
{
    static uint64_t state = 197;
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        bytes[i] = (uint8_t)(state >> 56);
    }
}

/* Between trials, the input and output areas hold nothing but FILLER. */
static uint8_t *area(size_t index)
{
    static uint8_t *areas[AREAS];
    if (areas[index] == NULL) {
        uint8_t *mapping = mmap(NULL, 3 * AREA, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(mapping != MAP_FAILED, "mmap");
        require(mprotect(mapping + AREA, AREA, PROT_READ | PROT_WRITE) == 0, "mprotect");
        areas[index] = memset(mapping + AREA, FILLER, AREA);
    }
    return areas[index];
}

const uint8_t *guarded_copy(const uint8_t *source, size_t bytes)
{
    return memcpy(area(COPY_AREA) + AREA - bytes, source, bytes);
}

/* The input, as it was before the call. */
static uint8_t before[MAX_BYTES];

static size_t start_of(struct placement placement, size_t offset, size_t bytes)
{
    return placement.kind == APART_LATE ? AREA - offset - bytes : offset;
}

static uint8_t *output_area(struct placement placement)
{
    return area(placement.kind == TOGETHER ? INPUT_AREA : OUTPUT_AREA);
}

struct trial begin_trial(struct placement placement, const uint8_t *input, size_t bytes)
{
    size_t in_start = start_of(placement, placement.in_offset, bytes);
    size_t out_start = start_of(placement, placement.out_offset, bytes);
    memcpy(before, input, bytes);
    memcpy(area(INPUT_AREA) + in_start, input, bytes);
    return (struct trial){placement, bytes, area(INPUT_AREA) + in_start,
                          output_area(placement) + out_start};
}

/* Erases a range, and tells whether its surroundings were untouched. */
static bool erase(uint8_t *memory, size_t start, size_t end)
{
    memset(memory + start, FILLER, end - start);
    size_t low = start < MARGIN ? 0 : start - MARGIN;
    size_t high = end + MARGIN > AREA ? AREA : end + MARGIN;
    return memory[low] == FILLER && memcmp(memory + low, memory + low + 1, high - low - 1) == 0;
}

void end_trial(const struct trial *trial, const uint8_t *expected, const char *what)
{
    struct placement placement = trial->placement;
    size_t bytes = trial->bytes;
    size_t in_start = start_of(placement, placement.in_offset, bytes);
    size_t out_start = start_of(placement, placement.out_offset, bytes);
    size_t overwritten = 0;
    if (placement.kind == TOGETHER && out_start + bytes > in_start)
        overwritten = out_start + bytes - in_start;

    const char *fault = NULL;
    if (memcmp(trial->out, expected, bytes) != 0)
        fault = "wrong output";
    else if (memcmp(trial->in + overwritten, before + overwritten, bytes - overwritten) != 0)
        fault = "input changed";
    memset(trial->out, FILLER, bytes);
    if (!erase(area(INPUT_AREA), in_start, in_start + bytes) ||
        !erase(output_area(placement), out_start, out_start + bytes))
        fault = "stray write";
    require(fault == NULL, "%s: %s with %zu bytes, placement kind %d, in at %zu, out at %zu", what,
            fault, bytes, (int)placement.kind, placement.in_offset, placement.out_offset);
}
