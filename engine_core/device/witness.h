/* Evidence that a range still has the pages that were pinned, where no event would say otherwise.
 * Either of two kinds will do:
 *
 *   - Every page is there, and the process has taken no page fault: a new page needs one.
 *   - The pages were huge and still are. Pages that replace them are small: a guard region leaves
 *     a table of small entries behind, and claes's own mappings are barred from new huge pages.
 *
 * The second holds whatever else the program does, and whoever fills the pages. */
#ifndef CLAES_WITNESS_H
#define CLAES_WITNESS_H

#include "engine_core/process/pages.h"

struct claes_witness {
    struct claes_pages pinned, huge;
    /* Under a userfaultfd, only a guard region is left to fear. Otherwise the mapping is claes's.
     */
    bool watched;
    bool needed;
    uint64_t faults;         /* When all of `pinned` was last known to be sound. */
    struct claes_pages last; /* Of the last update, and the same for those. */
    uint64_t last_faults;
    uint64_t collapses;
    double began_at, seconds; /* Of pinning. */
};

/* Around the making of a pin. The first may move the contents to other pages. */
void claes_witness_begin(struct claes_witness *witness, struct claes_pages pages, bool watched);
void claes_witness_end(struct claes_witness *witness);

struct claes_verdict {
    struct claes_pages sound; /* All of the update's pages, most of them, or none. */
    bool pin_again;           /* The rest is worth that now. */
};

/* For an update on `pages`, which are pinned. `forced` is for one that would have to be staged. */
struct claes_verdict claes_witness_ask(const struct claes_witness *witness,
                                       struct claes_pages pages, bool forced);

/* At the end of an update whose `sound` pages were vouched for, or pinned, during it. No program
 * may replace a buffer during an update on it, so the faults since then were on other pages. */
void claes_witness_renew(struct claes_witness *witness, struct claes_pages sound);

#endif
