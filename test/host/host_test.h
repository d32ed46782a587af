/* What the parts of the host routines' test share. */
#ifndef CLAES_TEST_HOST_H
#define CLAES_TEST_HOST_H

#include "engine_core/host/host.h"

/* Unless `ok`, prints the message and exits with status 1. */
__attribute__((format(printf, 2, 3))) void require(bool ok, const char *format, ...);

/* The next bytes of one seeded sequence. */
void fill_random(uint8_t *bytes, size_t count);

/* Returns how many bytes `hex` held. */
size_t from_hex(uint8_t *bytes, const char *hex);

enum { MAX_BYTES = 20480 }; /* The longest run: several times the distance of any prefetch. */

/* Where a call's input and output lie, in memory that has an unreadable page on either side. */
struct placement {
    enum {
        APART,      /* Each `*_offset` bytes after its guard page. */
        APART_LATE, /* Each ending `*_offset` bytes before its guard page. */
        TOGETHER    /* In one area, each `*_offset` bytes after the guard page. */
    } kind;
    size_t in_offset;
    size_t out_offset;
};

/* A call that is being tested. */
struct trial {
    struct placement placement;
    size_t bytes;
    const uint8_t *in;
    uint8_t *out;
};

/* Placements that cover the guard pages, the alignments that the routines tell apart, work in
 * place, and output a little below the input. */
extern const struct placement usual_placements[];
extern const size_t usual_placement_count;

/* Lays out `bytes` of `input`, among other bytes that must stay as they are. */
struct trial begin_trial(struct placement placement, const uint8_t *input, size_t bytes);

/* Requires that the output is `expected`, and that nothing around it or the input has changed. */
void end_trial(const struct trial *trial, const uint8_t *expected, const char *what);

/* A copy of `bytes` bytes that ends at a guard page. It lasts until the next call. */
const uint8_t *guarded_copy(const uint8_t *source, size_t bytes);

/* A routine under test, with the facts of its algorithm. */
struct subject {
    const struct claes_routine *routine;
    const struct claes_routine *reference;
    size_t block_bytes;
    size_t shortest_key; /* Keys grow by 8 bytes from here, up to 32. */
};

void test_answers(const struct subject *subject);
void test_sweeps(const struct subject *subject);
void test_gcm(const struct subject *subject);
void test_stack(const struct subject *subject);
void test_xts(const struct subject *subject);
void test_xor_and_copy(void);

#endif
