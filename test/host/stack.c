/* What a run leaves on the stack: the bytes there that differ between two keys. */
#include "test/host/host_test.h"

#include <string.h>

enum { DEPTH = 16384 };
enum { ENCRYPT, DECRYPT, ENCRYPT_UNCACHED, DECRYPT_UNCACHED, CTR, HASH, FORMS };

static struct claes_key key;
static struct claes_hash_key hash_key;

/* Copies what earlier calls have left below the caller's frame, and erases it. */
static __attribute__((noinline)) void take_stack(uint8_t *copy)
{
    uint8_t below[DEPTH];
    __asm__ volatile("" : "=m"(below));
    memcpy(copy, below, DEPTH);
    explicit_bzero(below, DEPTH);
}

static __attribute__((noinline)) void run(const struct claes_routine *routine, size_t form,
                                          size_t bytes)
{
    static uint8_t in[MAX_BYTES], out[MAX_BYTES];
    static struct claes_gcm_state state;
    volatile uint8_t gap[256] = {0}; /* Keeps the routine's frame below take_stack's own words. */
    state = (struct claes_gcm_state){.counter = {1, 2}};
    if (form == CTR)
        routine->run[CLAES_OP_CTR](&key, in, out, bytes / 16, state.counter);
    else if (form == HASH)
        routine->gcm->hash(&hash_key, state.hash, in, bytes);
    else
        (form <= DECRYPT ? routine->gcm->run : routine->gcm->run_uncached)[form % 2](
            &key, &hash_key, &state, in, out, bytes);
    (void)gap[0];
}

void test_stack(const struct subject *subject)
{
    static uint8_t left[2][DEPTH];
    for (size_t form = 0; form < FORMS; form++) {
        for (size_t bytes = 1; bytes <= MAX_BYTES; bytes += 7 + bytes / 8) {
            for (size_t i = 0; i < 3; i++) { /* The first may have to bind symbols. */
                uint8_t raw[16];
                fill_random(raw, sizeof raw);
                subject->routine->expand(&key, raw, sizeof raw, false);
                subject->routine->gcm->expand(&hash_key, &key);
                take_stack(left[i % 2]);
                run(subject->routine, form, bytes);
                take_stack(left[i % 2]);
            }
            size_t differences = 0;
            for (size_t at = 0; at < DEPTH; at++)
                differences += left[0][at] != left[1][at];
            /* The loops' own variables differ too. */
            require(differences < 48, "form %zu leaves %zu bytes of secrets after %zu bytes", form,
                    differences, bytes);
        }
    }
}
