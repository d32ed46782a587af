/* What the tests of kept pins share. */
#ifndef CLAES_TEST_PINS_RIG_H
#define CLAES_TEST_PINS_RIG_H

#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <unistd.h>

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

/* The smallest update whose buffers are pinned. */
#define BYTES (256 * KIB)

/* Skips where no pin can be kept. Unless the device is a GPU, whose own pins go stale, it has the
 * layer model them. Once in a process, before claes is loaded. */
void prepare_for_pins(void);

/* Updates that all begin with one key and IV, so that a stale page gives nearly the right bytes. */
struct rig {
    struct test_claes claes;
    struct test_stream stream;
    uint8_t *in, *out;
    size_t bytes;
};

/* With `route = device`, `pin = always`, one thread and small chunks, unless `settings` override
 * them. The buffers are new mappings of BYTES, and the input is random. */
struct rig rig_open(const char *cipher, const char *settings);

/* Unloads claes. The buffers stay. */
void rig_close(struct rig *rig);

/* The same instance and stream on new buffers. */
struct rig rig_beside(const struct rig *rig);

struct outcome {
    bool right;
    uint64_t direct_bytes;
};

struct outcome rig_try(struct rig *rig);

/* An update that must be right. Gives the bytes that the device reached by DMA. */
uint64_t rig_update(struct rig *rig);

/* Updates until both buffers are pinned. Gives the last update's direct bytes. */
uint64_t rig_pin(struct rig *rig);

/* However often the buffers come back, the device does the work and they are not pinned. */
void expect_staging(struct rig *rig);

/* Registers a range with a new userfaultfd, and gives that; or -1 if another one has the range. */
int watch_as_program(const uint8_t *start, size_t bytes);

/* Claes's userfaultfd, or -1. */
int watch_descriptor(void);

/* Private anonymous memory with random contents. */
uint8_t *map_random(size_t bytes);

/* Makes huge pages of a range. False if the system gives none. */
bool collapse(uint8_t *start, size_t bytes);

/* New pages at `address`, where something is mapped. */
void map_over(uint8_t *address, size_t bytes);

/* New pages at `address`, or NULL if something is mapped there. */
uint8_t *map_if_free(uint8_t *address, size_t bytes);

#endif
