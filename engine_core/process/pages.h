/* What the kernel will tell an unprivileged process about its pages. */
#ifndef CLAES_PAGES_H
#define CLAES_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whole pages. */
struct claes_pages {
    uintptr_t begin, end;
};

static inline size_t claes_pages_bytes(struct claes_pages pages)
{
    return pages.end - pages.begin;
}

static inline bool claes_pages_contain(struct claes_pages outer, struct claes_pages inner)
{
    return outer.begin <= inner.begin && inner.end <= outer.end;
}

size_t claes_huge_page_bytes(void);

/* For a count that cannot be had. */
#define CLAES_UNCOUNTED UINT64_MAX

/* The page faults of all the process's threads, but for those that are excused. */
uint64_t claes_faults(void);

/* Excuses the calling thread's faults between the two calls. Meanwhile faults are uncounted. */
uint64_t claes_excuse_begin(void);
void claes_excuse_end(uint64_t begun);

/* How often small pages have been joined into a huge one, on the whole system, other than by
 * claes_pages_make_huge in this process. */
uint64_t claes_collapses(void);

/* Whether the kernel has MADV_GUARD_INSTALL, which drops pages with no userfaultfd event. */
bool claes_has_guard_regions(void);

bool claes_pages_resident(struct claes_pages pages);

/* Whether a file or shared memory is mapped there. Always false before Linux 6.11. */
bool claes_pages_have_file(struct claes_pages pages);

/* The longest run in `pages` that lies in private huge pages. False if the kernel will not say. */
bool claes_pages_find_huge(struct claes_pages pages, struct claes_pages *run);

/* Moves the contents into huge pages, as far as the system has them and the mapping allows. No pin
 * may lie there. */
void claes_pages_make_huge(struct claes_pages pages);

/* Lets a mapping of claes's own get new huge pages, or bars that. Those that it has stay. */
void claes_pages_allow_huge(struct claes_pages pages, bool allow);

/* For a run of huge pages: whether each lies in a mapping that is barred from new ones. */
bool claes_pages_barred(struct claes_pages run);

#endif
