/* What becomes of the pages behind claes.h memory. */
#include "provider/claes.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A whole number of pages, whatever their size. */
#define SPAN (64 * KIB)

static uint8_t *allocate(const struct test_claes *claes, size_t bytes)
{
    uint8_t *memory = claes_alloc(claes->provider, bytes);
    CHECK(memory != NULL);
    return memory;
}

static uint8_t *next_span(uint8_t *address)
{
    return address + (0 - (uintptr_t)address) % SPAN;
}

static void expect_held_pages(int held, uint8_t value)
{
    static uint8_t got[SPAN];
    static uint8_t want[SPAN];

    read_held_pages(held, got, SPAN);
    memset(want, value, SPAN);
    CHECK_BYTES(got, want, SPAN);
}

static void untouched_pages_stay_so(void)
{
    struct test_claes claes = test_load("route = host");
    uint8_t *memory = allocate(&claes, 512 * MIB);
    uint64_t before = peak_resident_bytes();

    claes_free(memory);
    CHECK(peak_resident_bytes() < before + 128 * MIB);
    test_unload(&claes);
}

static void touched_pages_are_wiped(void)
{
    static const size_t offsets[] = {0, 16 * MIB - SPAN, 16 * MIB + SPAN, 41 * MIB,
                                     64 * MIB - 2 * SPAN};
    struct test_claes claes = test_load("route = host");
    uint8_t *memory = allocate(&claes, 64 * MIB);
    int held[COUNT(offsets)];

    for (size_t i = 0; i < COUNT(offsets); i++)
        held[i] = hold_pages(memset(next_span(memory + offsets[i]), 0x5c, SPAN), SPAN);
    claes_free(memory);
    for (size_t i = 0; i < COUNT(offsets); i++)
        expect_held_pages(held[i], 0);
    test_unload(&claes);
}

static bool is_mapped(uint8_t *address)
{
    uint8_t *page = address - (uintptr_t)address % (uintptr_t)sysconf(_SC_PAGESIZE);
    return msync(page, 1, MS_ASYNC) == 0 || errno != ENOMEM;
}

static void many_blocks_in_any_order(void)
{
    static uint8_t *blocks[40000];
    struct test_claes claes = test_load("route = host");
    struct test_random random = {9};

    /* Each block holds its own address. */
    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = allocate(&claes, sizeof(uintptr_t));
        memcpy(blocks[i], &blocks[i], sizeof(uintptr_t));
    }
    for (size_t left = COUNT(blocks); left > 0; left--) {
        size_t i = test_random_below(&random, left);
        CHECK_BYTES(blocks[i], &blocks[i], sizeof(uintptr_t));
        claes_free(blocks[i]);
        CHECK(!is_mapped(blocks[i]));
        blocks[i] = blocks[left - 1];
    }
    test_unload(&claes);
}

/* What claes allocates to keep track of blocks gets a page each, so that a fault shows each look.
 */
enum { RECORDS = 2048 };
static uint8_t *records;
static size_t page_bytes, records_made;
static bool making_records;
static volatile sig_atomic_t records_seen;

static bool is_record(const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)records < RECORDS * page_bytes;
}

static void *allocate_record(size_t bytes, const char *file, int line)
{
    (void)file, (void)line;
    if (!making_records)
        return malloc(bytes);
    CHECK(bytes <= page_bytes && records_made < RECORDS);
    return records + records_made++ * page_bytes;
}

static void free_record(void *memory, const char *file, int line)
{
    (void)file, (void)line;
    if (!is_record(memory))
        free(memory);
}

static void count_look(int number, siginfo_t *fault, void *context)
{
    (void)number, (void)context;
    uint8_t *page = (uint8_t *)fault->si_addr - (uintptr_t)fault->si_addr % page_bytes;
    if (!is_record(page) || mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        abort();
    records_seen++;
}

static void freeing_looks_at_few_blocks(void)
{
    static uint8_t *blocks[RECORDS / 2];
    struct test_random random = {10};

    page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    records = mmap(NULL, RECORDS * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                   -1, 0);
    CHECK(records != MAP_FAILED && CRYPTO_set_mem_functions(allocate_record, NULL, free_record));
    struct test_claes claes = test_load("route = host");
    claes_free(allocate(&claes, 1));
    making_records = true;
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = allocate(&claes, 1);
    making_records = false;

    struct sigaction action = {.sa_sigaction = count_look, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
    for (size_t left = COUNT(blocks); left > 0; left--) {
        size_t i = test_random_below(&random, left);
        records_seen = 0;
        CHECK(mprotect(records, RECORDS * page_bytes, PROT_NONE) == 0);
        claes_free(blocks[i]);
        CHECK(records_seen > 0 && records_seen <= 64);
        blocks[i] = blocks[left - 1];
    }
    test_unload(&claes);
}

/* A hung download may yet write to the pages that were pinned, so the host must redo its chunk in
 * others. The one chunk here covers the held pages, which must keep what they had. */
static void hung_download_loses_its_pages(void)
{
    forgive_leaks();
    layer_reuse_context();
    warm_up_driver();
    struct test_claes claes = load_on_device("device_timeout = 1\nthreads = 1\nchunk_size = 64K");
    struct test_stream stream = open_stream(&claes, "AES-128-ECB");
    uint8_t *in = allocate(&claes, SPAN);
    uint8_t *memory = allocate(&claes, 2 * SPAN);
    uint8_t *out = next_span(memory);

    test_stream_update(&stream, in, out, SPAN);
    CHECK(layer_is_pinned(out));
    int held = hold_pages(memset(out, 0x5c, SPAN), SPAN);
    uint64_t downloads = layer_calls(LAYER_READ);
    arm_hang((struct layer_fault){LAYER_STALL, LAYER_READ, 1});
    test_stream_update(&stream, in, out, SPAN);
    CHECK_EQUAL(layer_calls(LAYER_READ) - downloads, 1);
    CHECK_EQUAL(test_counters(&claes).device_errors, 1);
    expect_held_pages(held, 0x5c);

    end_hang();
    test_stream_close(&stream);
    claes_free(in);
    claes_free(memory);
    test_unload(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"untouched-pages-stay-so", untouched_pages_stay_so},
        {"touched-pages-are-wiped", touched_pages_are_wiped},
        {"many-blocks-in-any-order", many_blocks_in_any_order},
        {"freeing-looks-at-few-blocks", freeing_looks_at_few_blocks},
        {"hung-download-loses-its-pages", hung_download_loses_its_pages},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
