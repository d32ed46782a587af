/* SplitMix64. */
#include "test/support/support.h"

#include <string.h>

uint64_t test_random_next(struct test_random *random)
{
    uint64_t value = random->state += 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

size_t test_random_below(struct test_random *random, size_t bound)
{
    return (size_t)(test_random_next(random) % bound);
}

void test_random_fill(struct test_random *random, void *out, size_t bytes)
{
    uint8_t *next = out;
    uint64_t word;
    for (; bytes >= sizeof word; bytes -= sizeof word, next += sizeof word) {
        word = test_random_next(random);
        memcpy(next, &word, sizeof word);
    }
    word = test_random_next(random);
    memcpy(next, &word, bytes);
}
