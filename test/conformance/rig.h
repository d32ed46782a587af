/* A rig is claes loaded in one of the arrangements that the same tests have to pass in. */
#ifndef CLAES_TEST_RIG_H
#define CLAES_TEST_RIG_H

#include "test/support/support.h"

enum worker {
    WORKER_HOST,   /* The device does nothing. */
    WORKER_DEVICE, /* The device does every update of at least the threshold. */
    WORKER_ANY
};

struct arrangement {
    const char *name;
    const char *settings;
    enum worker worker;
    size_t threshold; /* What the settings imply, so that tests can aim at the edges. */
    size_t batch;
    const char *cpu_flags[4]; /* As /proc/cpuinfo names what the host routine needs. */
};

enum memory { MEMORY_ORDINARY, MEMORY_CLAES, MEMORY_KINDS };

struct rig {
    const struct arrangement *arrangement;
    struct test_claes claes;
    /* Page-aligned buffers of `capacity` bytes. They last as long as the rig, as claes pins its
     * memory only after the first large update on it. */
    uint8_t *in[MEMORY_KINDS];
    uint8_t *out[MEMORY_KINDS];
    size_t capacity;
};

/* Opens the arrangement that the command line names, or skips the test where the machine lacks it.
 * The buffers hold `chunks` chunks and a page more. */
struct rig rig_open(int argc, char **argv, size_t chunks);

/* Checks by the counters that the right worker did the work, without a device error. */
void rig_close(struct rig *rig);

/* Checks that, since `before`, one freed context gave `bytes` to the worker that the arrangement
 * demands, in one update. */
void rig_check_counted(const struct rig *rig, struct test_counters before, const uint8_t *out,
                       size_t bytes);

/* The most that a device leaves to the host because of where an output lies: in the rig's claes.h
 * memory, the blocks that touch its partial pages, and the page in which a carry of the counter
 * may divide the update. */
size_t rig_ragged_bytes(const struct rig *rig, const uint8_t *out, size_t bytes);

/* The path of the file `name`, from anywhere under the folder CLAES_TEST_VECTORS, or NULL. Skips
 * the test where that variable is not set. Release with free(). */
char *find_vectors(const char *name);

/* Returns how many bytes the hexadecimal `text` held. */
size_t from_hex(uint8_t *out, size_t capacity, const char *text);

/* Sets the low `bits` of a 16-byte counter so that they wrap after `blocks` blocks. */
void counter_before_carry(uint8_t iv[16], unsigned bits, uint64_t blocks);

#endif
