/* What a run leaves on the stack: the bytes there that differ between two keys. */
#include "test/host/host_test.h"

#include <string.h>

enum { DEPTH = 16384 };
enum { ENCRYPT, DECRYPT, ENCRYPT_UNCACHED, DECRYPT_UNCACHED, CTR, HASH, FORMS };

/* In place, an uncached run prefetches and does not stream. The counters put a lap's end in a
 * group's last vector, between two groups, and elsewhere. */
static const struct variant {
    size_t key_bytes;
    uint64_t counter;
    bool in_place, secret_counter;
} variants[] = {{16, 2, false, false}, {32, 1, true, false}, {24, 0, false, false},
                {16, 77, true, false}, {32, 2, false, true}, {24, 2, true, true}};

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
                                          const struct variant *variant, size_t bytes)
{
    static _Alignas(64) uint8_t in[MAX_BYTES], apart[MAX_BYTES];
    uint8_t *out = variant->in_place ? in : apart;
    static struct claes_gcm_state state;
    volatile uint8_t gap[256] = {0}; /* Keeps the routine's frame below take_stack's own words. */
    state = (struct claes_gcm_state){.counter = {1, variant->counter}};
    if (form == CTR)
        routine->run[CLAES_OP_CTR](&key, in, out, bytes / 16, state.counter);
    else if (form == HASH)
        routine->gcm->hash(&hash_key, state.hash, in, bytes);
    else
        (form <= DECRYPT ? routine->gcm->run : routine->gcm->run_uncached)[form % 2](
            &key, &hash_key, &state, in, out, bytes);
    (void)gap[0];
}

static void check_variant(const struct subject *subject, const struct variant *variant)
{
    static uint8_t left[2][DEPTH];
    for (size_t form = 0; form < FORMS; form++) {
        for (size_t bytes = 1; bytes <= MAX_BYTES; bytes += 7 + bytes / 8) {
            for (size_t i = 0; i < 3; i++) { /* The first may have to bind symbols. */
                uint8_t raw[32];
                fill_random(raw, sizeof raw);
                subject->routine->expand(&key, raw, variant->key_bytes, false);
                subject->routine->gcm->expand(&hash_key, &key);
                hash_key.in_counter = variant->secret_counter;
                take_stack(left[i % 2]);
                run(subject->routine, form, variant, bytes);
                take_stack(left[i % 2]);
            }
            size_t differences = 0;
            for (size_t at = 0; at < DEPTH; at++)
                differences += left[0][at] != left[1][at];
            /* The loops' own variables differ too. */
            require(differences < 12,
                    "form %zu, variant %td leaves %zu bytes of secrets after %zu bytes", form,
                    variant - variants, differences, bytes);
        }
    }
}

void test_stack(const struct subject *subject)
{
    for (size_t i = 0; i < sizeof variants / sizeof variants[0]; i++)
        check_variant(subject, &variants[i]);
}
