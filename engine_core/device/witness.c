#include "engine_core/device/witness.h"

#include "engine_core/base/util.h"

/* A pin is made again once it has lasted this many times as long as it took to make: where it is of
 * no use otherwise, and where only its ends are in doubt. That bounds the cost of stray faults. */
enum { AGE_TO_REPLACE = 10, AGE_TO_MEND = 100 };

static const struct claes_pages none;

static bool unchanged(uint64_t then, uint64_t now)
{
    return now == then && now != CLAES_UNCOUNTED;
}

static bool kernel_shows_huge_pages(struct claes_pages pages)
{
    struct claes_pages first = {pages.begin, pages.begin + claes_page_bytes()};
    return claes_pages_find_huge(first, &first);
}

void claes_witness_begin(struct claes_witness *witness, struct claes_pages pages, bool watched)
{
    *witness = (struct claes_witness){.pinned = pages,
                                      .watched = watched,
                                      .needed = !watched || claes_has_guard_regions(),
                                      .faults = claes_faults()};
    if (witness->needed && kernel_shows_huge_pages(pages)) {
        uint64_t excuse = claes_excuse_begin();
        if (!watched)
            claes_pages_allow_huge(pages, true);
        claes_pages_make_huge(pages);
        if (!watched)
            claes_pages_allow_huge(pages, false);
        claes_excuse_end(excuse);
    }
    witness->collapses = witness->needed && watched ? claes_collapses() : CLAES_UNCOUNTED;
    witness->began_at = claes_now();
}

void claes_witness_end(struct claes_witness *witness)
{
    witness->seconds = claes_now() - witness->began_at;
    if (witness->needed)
        (void)claes_pages_find_huge(witness->pinned, &witness->huge);
}

/* Whether no huge page can have been made there since. */
static bool none_made(const struct claes_witness *witness, struct claes_pages huge)
{
    return witness->watched ? unchanged(witness->collapses, claes_collapses())
                            : claes_pages_barred(huge);
}

static struct claes_pages sound_part(const struct claes_witness *witness, struct claes_pages pages)
{
    struct claes_pages huge = {pages.begin > witness->huge.begin ? pages.begin
                                                                 : witness->huge.begin,
                               pages.end < witness->huge.end ? pages.end : witness->huge.end};
    struct claes_pages found;
    if (huge.begin >= huge.end || !claes_pages_find_huge(huge, &found))
        huge = (struct claes_pages){pages.end, pages.end};
    else if (!claes_pages_contain(found, huge))
        return none;

    /* mincore() takes a file's cached page for the mapping's. The count comes last, as a thread
     * that reads the input may fill a page meanwhile. */
    if (claes_pages_resident((struct claes_pages){pages.begin, huge.begin}) &&
        claes_pages_resident((struct claes_pages){huge.end, pages.end}) &&
        (witness->watched || !claes_pages_have_file(pages))) {
        uint64_t faults = claes_faults();
        if (unchanged(witness->faults, faults) ||
            (claes_pages_contain(witness->last, pages) && unchanged(witness->last_faults, faults)))
            return pages;
    }
    return claes_pages_bytes(huge) > claes_pages_bytes(pages) / 2 && none_made(witness, huge)
               ? huge
               : none;
}

struct claes_verdict claes_witness_ask(const struct claes_witness *witness,
                                       struct claes_pages pages, bool forced)
{
    struct claes_verdict verdict = {.sound = witness->needed ? sound_part(witness, pages) : pages};
    double age = claes_now() - witness->began_at;
    bool on_an_end = claes_pages_bytes(pages) < claes_pages_bytes(witness->huge) / 2 &&
                     !claes_pages_contain(witness->huge, pages);
    if (claes_pages_bytes(verdict.sound) == 0 && (forced || !on_an_end))
        verdict.pin_again = forced || age > AGE_TO_REPLACE * witness->seconds;
    else if (!claes_pages_contain(verdict.sound, pages))
        verdict.pin_again =
            age > AGE_TO_MEND * witness->seconds && unchanged(witness->last_faults, claes_faults());
    return verdict;
}

void claes_witness_renew(struct claes_witness *witness, struct claes_pages sound)
{
    if (!witness->needed || claes_pages_bytes(sound) == 0)
        return;
    witness->last = sound;
    witness->last_faults = claes_faults();
    if (claes_pages_contain(sound, witness->pinned))
        witness->faults = witness->last_faults;
}
