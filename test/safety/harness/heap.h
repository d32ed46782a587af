/* Follows the allocations that claes makes through OPENSSL_malloc and its kin. */
#ifndef CLAES_TEST_HEAP_H
#define CLAES_TEST_HEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void heap_viewer(const uint8_t *bytes, size_t size);

struct heap_hooks {
    bool (*refuses)(void); /* Asked before each allocation. */
    heap_viewer *freed;    /* Shown each allocation as it is freed. */
};

/* Must come before any use of OpenSSL. Either hook may be NULL, and runs on any thread. */
void heap_follow(struct heap_hooks wanted);

/* The size of all that claes has allocated and not freed. */
size_t heap_bytes(void);

/* Shows each of those allocations. */
void heap_inspect(heap_viewer *viewer);

#endif
