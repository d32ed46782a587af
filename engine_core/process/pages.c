#include "engine_core/process/pages.h"

#include "engine_core/base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Linux's MADV_ values, PAGEMAP_SCAN and PROCMAP_QUERY, which older headers lack. */
enum { POPULATE_WRITE = 23, COLLAPSE = 25, GUARD_INSTALL = 102 };

struct scan {
    uint64_t size, flags, start, end, walk_end, runs, most_runs, most_pages;
    uint64_t inverted, all_of, any_of, returned;
};
struct scanned_run {
    uint64_t start, end, categories;
};
enum { IS_FILE = 1 << 2, IS_PRESENT = 1 << 3, IS_ZERO = 1 << 5, IS_HUGE = 1 << 6 };
#define SCAN _IOWR('f', 16, struct scan)

struct query {
    uint64_t size, flags, address, start, rest[9];
};
enum { COVERING_OR_NEXT = 0x10, FILE_BACKED = 0x20 };
#define QUERY _IOWR('f', 17, struct query)

enum { MOST_RUNS = 16 };

static _Atomic uint64_t excused, own_collapses;
static atomic_uint excusing, collapsing;

static void *pointer(uintptr_t address)
{
    return (void *)address; // NOLINT(*-int-to-ptr)
}

static int advise(struct claes_pages pages, int advice)
{
    return madvise(pointer(pages.begin), claes_pages_bytes(pages), advice);
}

static uint64_t faults_of(int whom)
{
    struct rusage usage;
    return getrusage(whom, &usage) == 0 ? (uint64_t)usage.ru_minflt + (uint64_t)usage.ru_majflt
                                        : CLAES_UNCOUNTED;
}

uint64_t claes_faults(void)
{
    uint64_t left_out = excused;
    uint64_t all = faults_of(RUSAGE_SELF);
    return all == CLAES_UNCOUNTED || excusing > 0 || excused != left_out ? CLAES_UNCOUNTED
                                                                         : all - left_out;
}

uint64_t claes_excuse_begin(void)
{
    excusing++;
    return faults_of(RUSAGE_THREAD);
}

void claes_excuse_end(uint64_t begun)
{
    excused += faults_of(RUSAGE_THREAD) - begun;
    excusing--;
}

static uint64_t all_collapses(void)
{
    static const char name[] = "thp_collapse_alloc ";
    uint64_t count = CLAES_UNCOUNTED;
    FILE *counts = fopen("/proc/vmstat", "re");
    if (counts == NULL)
        return count;
    for (char line[128]; count == CLAES_UNCOUNTED && fgets(line, sizeof line, counts) != NULL;) {
        if (strncmp(line, name, sizeof name - 1) == 0)
            count = strtoull(line + sizeof name - 1, NULL, 10);
    }
    fclose(counts);
    return count;
}

uint64_t claes_collapses(void)
{
    uint64_t left_out = own_collapses;
    uint64_t all = all_collapses();
    return all == CLAES_UNCOUNTED || collapsing > 0 || own_collapses != left_out ? CLAES_UNCOUNTED
                                                                                 : all - left_out;
}

bool claes_has_guard_regions(void)
{
    return advise((struct claes_pages){0, 0}, GUARD_INSTALL) == 0 || errno != EINVAL;
}

bool claes_pages_resident(struct claes_pages pages)
{
    size_t page = claes_page_bytes();
    unsigned char resident[4096];
    unsigned char all = 1;
    for (uintptr_t at = pages.begin; at < pages.end && all != 0;) {
        size_t count = claes_min((pages.end - at) / page, sizeof resident);
        if (mincore(pointer(at), count * page, resident) != 0)
            return false;
        for (size_t i = 0; i < count; i++)
            all &= resident[i];
        at += count * page;
    }
    return all != 0;
}

/* The program may close any descriptor, so none is kept. */
static int ask(const char *path, unsigned long request, void *argument)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -1;
    int answer = ioctl(file, request, argument);
    close(file);
    return answer;
}

bool claes_pages_have_file(struct claes_pages pages)
{
    struct query query = {
        .size = sizeof query, .flags = COVERING_OR_NEXT | FILE_BACKED, .address = pages.begin};
    return ask("/proc/self/maps", QUERY, &query) == 0 && query.start < pages.end;
}

/* Gives the number of the first runs of private huge pages, or -1. */
static int scan_for_huge(struct claes_pages pages, struct scanned_run runs[MOST_RUNS])
{
    struct scan scan = {.size = sizeof scan,
                        .start = pages.begin,
                        .end = pages.end,
                        .runs = (uintptr_t)runs,
                        .most_runs = MOST_RUNS,
                        .inverted = IS_FILE | IS_ZERO,
                        .all_of = IS_FILE | IS_ZERO | IS_PRESENT | IS_HUGE,
                        .returned = IS_HUGE};
    return ask("/proc/self/pagemap", SCAN, &scan);
}

bool claes_pages_find_huge(struct claes_pages pages, struct claes_pages *run)
{
    struct scanned_run runs[MOST_RUNS] = {0};
    int count = scan_for_huge(pages, runs);
    *run = (struct claes_pages){0, 0};
    for (int i = 0; i < count; i++) {
        if (runs[i].end - runs[i].start > claes_pages_bytes(*run))
            *run = (struct claes_pages){(uintptr_t)runs[i].start, (uintptr_t)runs[i].end};
    }
    return count >= 0;
}

/* What one page of page-table entries maps. */
size_t claes_huge_page_bytes(void)
{
    return claes_page_bytes() / sizeof(uint64_t) * claes_page_bytes();
}

static uint64_t count_huge(struct claes_pages pages)
{
    struct scanned_run runs[MOST_RUNS] = {0};
    uint64_t bytes = 0;
    for (int count = MOST_RUNS; count == MOST_RUNS && pages.begin < pages.end;
         pages.begin = (uintptr_t)runs[MOST_RUNS - 1].end) {
        if ((count = scan_for_huge(pages, runs)) < 0)
            return CLAES_UNCOUNTED;
        for (int i = 0; i < count; i++)
            bytes += runs[i].end - runs[i].start;
    }
    return bytes / claes_huge_page_bytes();
}

/* Only the huge pages that have appeared here are left out of the system's count, so a collapse
 * elsewhere shows even if it comes meanwhile. */
static void collapse(struct claes_pages pages)
{
    collapsing++;
    uint64_t all = all_collapses();
    uint64_t before = count_huge(pages);
    /* A page that is briefly busy gives EAGAIN. */
    if (advise(pages, COLLAPSE) != 0 && errno == EAGAIN)
        (void)advise(pages, COLLAPSE);
    uint64_t after = count_huge(pages);
    if (after != CLAES_UNCOUNTED && after > before && all_collapses() - all >= after - before)
        own_collapses += after - before;
    collapsing--;
}

void claes_pages_make_huge(struct claes_pages pages)
{
    uintptr_t mask = claes_huge_page_bytes() - 1;
    struct claes_pages inner = {(pages.begin + mask) & ~mask, pages.end & ~mask};
    /* Under a userfaultfd, the kernel joins only pages that all exist. */
    if (inner.begin < inner.end && advise(inner, POPULATE_WRITE) == 0)
        collapse(inner);
}

void claes_pages_allow_huge(struct claes_pages pages, bool allow)
{
    (void)advise(pages, allow ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

/* Only /proc/self/smaps shows the flag, at the price of a walk through all pages. But the kernel
 * refuses to collapse a barred mapping, and has nothing to do for a huge page in any other. */
bool claes_pages_barred(struct claes_pages run)
{
    size_t huge = claes_huge_page_bytes();
    for (uintptr_t at = run.begin / huge * huge; at < run.end; at += huge) {
        if (madvise(pointer(at), huge, COLLAPSE) == 0 || errno != EINVAL)
            return false;
    }
    return true;
}
