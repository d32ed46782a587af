/* Replaces the pages of a pinned input or output between two updates, in every way.
 *
 *     pins_replace [REPLACEMENTS [SEED]]
 *
 * The new pages hold what the old ones did, and one byte of the input changes. So a stale pin
 * spoils one block, which no check of a sample is likely to see. */
#include "test/pins/rig.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A buffer, with room to begin anywhere in a page. */
#define SPAN (BYTES + 64 * KIB)

static pthread_t other_thread;
static atomic_bool other_done;
static pid_t child;
static int child_waits[2];

static uint8_t *mapped(void)
{
    return map_random(SPAN);
}

static void unmap(uint8_t *base)
{
    CHECK(munmap(base, SPAN) == 0);
}

static uint8_t *map_again(uint8_t *base)
{
    return map_if_free(base, SPAN) != NULL ? base : mapped();
}

static uint8_t *allocated(void)
{
    return test_alloc(SPAN);
}

static void release(uint8_t *base)
{
    free(base);
}

static uint8_t *from_break(void)
{
    uint8_t *base = sbrk(SPAN);
    CHECK((intptr_t)base != -1);
    return base;
}

/* The C library may have moved the break since. */
static void to_break(uint8_t *base)
{
    if (sbrk(0) == base + SPAN)
        CHECK(brk(base) == 0);
}

/* Each of these replaces at least the page at `at`, and gives the buffer's new address. */

static uint8_t *by_munmap(uint8_t *base, size_t at)
{
    (void)at;
    unmap(base);
    return map_again(base);
}

static uint8_t *page_of(uint8_t *address)
{
    return address - (uintptr_t)address % PAGE;
}

static uint8_t *by_mmap(uint8_t *base, size_t at)
{
    map_over(page_of(base + at), PAGE);
    return base;
}

static uint8_t *by_dontneed(uint8_t *base, size_t at)
{
    CHECK(madvise(page_of(base + at), PAGE, MADV_DONTNEED) == 0);
    return base;
}

static uint8_t *by_lazy_free(uint8_t *base, size_t at)
{
    CHECK(madvise(page_of(base + at), PAGE, MADV_FREE) == 0);
    (void)madvise(page_of(base + at), PAGE, MADV_PAGEOUT);
    return base;
}

static void move(uint8_t *from, uint8_t *to, int flags)
{
    CHECK(mremap(from, SPAN, SPAN, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to);
}

static uint8_t *by_moving_away(uint8_t *base, size_t at)
{
    uint8_t *elsewhere = mapped();
    (void)at;
    move(base, elsewhere, 0);
    base = map_again(base);
    unmap(elsewhere);
    return base;
}

/* The only way that raises nothing but the event for a move. */
static uint8_t *by_moving_pages(uint8_t *base, size_t at)
{
    uint8_t *elsewhere = mapped();
    (void)at;
    move(base, elsewhere, MREMAP_DONTUNMAP);
    unmap(elsewhere);
    return base;
}

static uint8_t *by_moving_onto(uint8_t *base, size_t at)
{
    (void)at;
    move(mapped(), base, 0);
    return base;
}

static uint8_t *by_free(uint8_t *base, size_t at)
{
    (void)at;
    free(base);
    malloc_trim(0);
    return allocated();
}

static uint8_t *by_realloc(uint8_t *base, size_t at)
{
    uint8_t *shrunk = realloc(base, at / 2);
    CHECK(shrunk != NULL);
    malloc_trim(0);
    uint8_t *grown = realloc(shrunk, SPAN);
    CHECK(grown != NULL);
    return grown;
}

static uint8_t *by_brk(uint8_t *base, size_t at)
{
    (void)at;
    to_break(base);
    return from_break();
}

/* While the child lives, a write would copy the page if it were not pinned. */
static uint8_t *by_fork(uint8_t *base, size_t at)
{
    CHECK(pipe(child_waits) == 0);
    child = fork_child();
    if (child == 0) {
        close(child_waits[1]);
        _exit((int)read(child_waits[0], &at, 1));
    }
    return base;
}

static void end_child(void)
{
    close(child_waits[0]);
    close(child_waits[1]);
    expect_success(child);
}

static void *unmap_and_tell(void *base)
{
    unmap(base);
    other_done = true;
    return NULL;
}

/* Takes the address as soon as it is free, while the other thread may still be in munmap(). */
static uint8_t *by_other_thread(uint8_t *base, size_t at)
{
    (void)at;
    other_done = false;
    CHECK(pthread_create(&other_thread, NULL, unmap_and_tell, base) == 0);
    while (!other_done) {
        if (map_if_free(base, SPAN) != NULL)
            return base;
    }
    return map_again(base);
}

static void join_other_thread(void)
{
    CHECK(pthread_join(other_thread, NULL) == 0);
}

static const struct way {
    const char *name;
    uint8_t *(*get)(void);
    void (*put)(uint8_t *base);
    uint8_t *(*replace)(uint8_t *base, size_t at);
    void (*after_update)(void);
    unsigned share; /* Of a hundred replacements. */
    bool upsets_sanitizers;
} ways[] = {
    {"munmap", mapped, unmap, by_munmap, NULL, 10, false},
    {"mmap over one page", mapped, unmap, by_mmap, NULL, 10, false},
    {"MADV_DONTNEED", mapped, unmap, by_dontneed, NULL, 10, false},
    {"MADV_FREE", mapped, unmap, by_lazy_free, NULL, 8, false},
    {"mremap away", mapped, unmap, by_moving_away, NULL, 6, false},
    {"mremap of the pages alone", mapped, unmap, by_moving_pages, NULL, 6, false},
    {"mremap onto it", mapped, unmap, by_moving_onto, NULL, 6, false},
    {"free", allocated, release, by_free, NULL, 8, true},
    {"realloc", allocated, release, by_realloc, NULL, 8, true},
    {"brk", from_break, to_break, by_brk, NULL, 8, true},
    {"fork", mapped, unmap, by_fork, end_child, 2, false},
    {"munmap in another thread", mapped, unmap, by_other_thread, join_other_thread, 18, true},
};

static struct test_random random_numbers;
static unsigned long replacements, wrong_results;

static bool update_is_direct(struct rig *rig)
{
    struct outcome outcome = rig_try(rig);
    wrong_results += !outcome.right;
    return outcome.direct_bytes > 0;
}

static void expect_no_device_error(const struct rig *rig)
{
    if (test_counters(&rig->claes).device_errors > 0)
        FAIL("a device error after %lu replacements, %lu wrong results", replacements,
             wrong_results);
}

/* Only a buffer that is pinned, and comes back at its address, counts. */
static void replace_often(struct rig rig, const struct way *way, bool output, unsigned long count)
{
    static uint8_t contents[BYTES];
    uint8_t **replaced = output ? &rig.out : &rig.in;
    size_t skew = test_random_below(&random_numbers, PAGE);
    uint8_t *base = way->get();
    uint8_t *other = mapped();

    *(output ? &rig.in : &rig.out) = other + test_random_below(&random_numbers, PAGE);
    *replaced = base + skew;
    test_random_fill(&random_numbers, rig.in, BYTES);
    for (double start = seconds_now(); count > 0; check_patience(start)) {
        expect_no_device_error(&rig);
        if (!update_is_direct(&rig))
            continue;
        size_t at = PAGE + 32 + test_random_below(&random_numbers, BYTES - 2 * PAGE - 64);
        uintptr_t before = (uintptr_t)base;
        memcpy(contents, *replaced, BYTES);
        base = way->replace(base, skew + at);
        *replaced = memcpy(base + skew, contents, BYTES);
        rig.in[at] ^= (uint8_t)(1 + test_random_below(&random_numbers, 255));
        (void)update_is_direct(&rig);
        if (way->after_update != NULL)
            way->after_update();
        if ((uintptr_t)base == before) {
            replacements++;
            count--;
            start = seconds_now();
        }
    }
    expect_no_device_error(&rig);
    way->put(base);
    unmap(other);
}

int main(int argc, char **argv)
{
    unsigned long wanted = argc > 1 ? strtoul(argv[1], NULL, 10) : 40;
    random_numbers.state = argc > 2 ? strtoull(argv[2], NULL, 10) : 11;
    if (wanted == 0 || argc > 3)
        FAIL("usage: pins_replace [REPLACEMENTS [SEED]]");
    setvbuf(stdout, NULL, _IOLBF, 0);
    prepare_for_pins();

    struct rig rig = rig_open("AES-128-CTR", "");
    struct test_stream streams[] = {rig.stream, open_stream(&rig.claes, "AES-256-ECB")};
    for (const struct way *way = ways; way < ways + COUNT(ways); way++) {
        if (CLAES_SANITIZED && way->upsets_sanitizers) {
            printf("SKIP: %s, as the sanitizers manage that memory\n", way->name);
            continue;
        }
        unsigned long wrong_before = wrong_results;
        unsigned long each = (wanted * way->share + 399) / 400;
        double start = seconds_now();
        for (size_t i = 0; i < 4; i++) {
            rig.stream = streams[i / 2];
            test_note("%s, %s of %s", way->name, i % 2 ? "output" : "input",
                      rig.stream.keying.cipher->name);
            replace_often(rig, way, i % 2, each);
        }
        printf("%s: %lu replacements, %lu wrong results (%.1f s)\n", way->name, 4 * each,
               wrong_results - wrong_before, seconds_now() - start);
    }
    printf("in all: %lu replacements, %lu wrong results, %llu direct bytes\n", replacements,
           wrong_results, (unsigned long long)test_counters(&rig.claes).direct_bytes);
    if (strcmp(test_device(), "gpu") != 0)
        expect_layer();
    test_stream_close(&streams[0]);
    rig_close(&rig);
    return wrong_results > 0;
}
