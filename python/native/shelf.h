/* The blocks of a source that are fetched or coming, which libclaes's threads read without the GIL.
 * No function here needs the GIL, so its holder may call them. In a forked child they do nothing.
 */
#ifndef CLAES_PYTHON_SHELF_H
#define CLAES_PYTHON_SHELF_H

#include "python/native/request.h"

#include <stdbool.h>

struct claes_shelf;

/* The caller sets `start` and `end`, and zeroes the rest. */
struct claes_block {
    uint64_t start, end;
    const uint8_t *data;
    struct claes_block *next;
    unsigned readers;
    bool touched;
};

/* Gives the request the next bytes that one block has, after a short wait if need be. Returns false
 * if Python must serve it. That includes each block's first request, which moves the read-ahead. */
bool claes_shelf_give(struct claes_shelf *shelf, struct claes_input_request *request);

#pragma GCC visibility push(default)

struct claes_shelf *claes_shelf_new(void);
void claes_shelf_free(struct claes_shelf *shelf);

void claes_shelf_add(struct claes_shelf *shelf, struct claes_block *block);
void claes_shelf_fill(struct claes_shelf *shelf, struct claes_block *block, const uint8_t *data);

/* Waits for the block's readers. It need not be on the shelf. */
void claes_shelf_remove(struct claes_shelf *shelf, struct claes_block *block);

#pragma GCC visibility pop

#endif
