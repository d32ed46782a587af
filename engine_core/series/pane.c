#include "engine_core/series/pane.h"

#include "engine_core/base/util.h"

#include <limits.h>

enum { CHUNK = CLAES_CHUNK_BYTES };
enum { ALL_PANES = (1U << CLAES_PANES) - 1 };

_Static_assert(CLAES_PANE_BYTES / CLAES_LARGEST_BATCH_BYTES >= 3,
               "a lane has a seat for each of its two flights, and one more");

static size_t start_of(const struct claes_pane *pane)
{
    return (size_t)pane->number * CLAES_PANE_BYTES;
}

static void check(const struct claes_pane *pane, int error)
{
    bool sealing = pane->batches->series->to != NULL;
    if (error != 0)
        claes_batches_fault(pane->batches, 0,
                            sealing ? CLAES_SERIES_UNREAD : CLAES_SERIES_UNWRITTEN, error);
}

static void start_copies(const struct claes_pane *pane, struct claes_cutter text, size_t place)
{
    const struct claes_copier *copier = &pane->batches->series->device->copier;
    for (struct claes_span part;
         pane->batches->stop_at == UINT64_MAX && claes_cutter_next(&text, &part);) {
        part.offset += place;
        check(pane, copier->copy(copier->object, pane->number, &part));
    }
}

static void await_copies(struct claes_pane *pane, bool wipe)
{
    const struct claes_copier *copier = &pane->batches->series->device->copier;
    check(pane, copier->await(copier->object, pane->number, wipe));
    for (size_t i = 0; i < pane->seat_count; i++) {
        if (pane->seats[i].state == CLAES_SEAT_LEAVING)
            pane->seats[i].state = CLAES_SEAT_FREE;
    }
}

void claes_pane_drain(struct claes_pane *pane)
{
    for (size_t i = 0; i < pane->seat_count; i++) {
        if (pane->seats[i].state == CLAES_SEAT_FULL) {
            start_copies(pane, pane->seats[i].text, start_of(pane) + i * pane->seat_bytes);
            pane->seats[i].state = CLAES_SEAT_LEAVING;
        }
    }
}

bool claes_pane_take(struct claes_pane *pane, struct claes_batches *batches, size_t chunks,
                     const atomic_bool *needless)
{
    atomic_uint *taken = &batches->series->device->window->taken;
    *pane = (struct claes_pane){
        .batches = batches,
        .seat_bytes = chunks * CHUNK,
        .seat_count = claes_min(CLAES_PANE_BYTES / CHUNK / chunks, CLAES_PANE_BATCHES)};
    for (unsigned seen = *taken; !*needless && batches->stop_at == UINT64_MAX;) {
        if (seen != ALL_PANES) {
            pane->number = (unsigned)__builtin_ctz(~seen);
            if (atomic_compare_exchange_weak(taken, &seen, seen | 1U << pane->number))
                return true;
            continue;
        }
        claes_sleep_on(taken, seen, CLAES_PULSE_SECONDS);
        claes_batches_beat(batches);
        seen = *taken;
    }
    return false;
}

void claes_pane_give(struct claes_pane *pane)
{
    atomic_uint *taken = &pane->batches->series->device->window->taken;
    if (pane->dirty)
        await_copies(pane, true);
    atomic_fetch_and(taken, ~(1U << pane->number));
    claes_wake(taken, INT_MAX); /* Some may have no more need of one. */
}

static size_t free_seat(const struct claes_pane *pane)
{
    size_t i = 0;
    while (i < pane->seat_count && pane->seats[i].state != CLAES_SEAT_FREE)
        i++;
    return i;
}

size_t claes_pane_seat(struct claes_pane *pane, const struct claes_batch *batch)
{
    size_t i = free_seat(pane);
    for (; i == pane->seat_count; i = free_seat(pane)) {
        await_copies(pane, false);
        if (free_seat(pane) == pane->seat_count)
            claes_pane_drain(pane);
    }
    pane->dirty = true;
    pane->seats[i] = (struct claes_seat){
        CLAES_SEAT_TAKEN,
        claes_cutter_of(batch->claim.spans, batch->claim.first * CHUNK, batch->bytes)};
    return start_of(pane) + i * pane->seat_bytes;
}

/* One seat is left over, for the batch that comes while the others are leaving. */
void claes_pane_arrive(struct claes_pane *pane, size_t place, bool authentic)
{
    size_t full = 0;
    pane->seats[(place - start_of(pane)) / pane->seat_bytes].state =
        authentic ? CLAES_SEAT_FULL : CLAES_SEAT_FREE;
    for (size_t i = 0; i < pane->seat_count; i++)
        full += pane->seats[i].state == CLAES_SEAT_FULL;
    if (full == pane->seat_count - 1)
        claes_pane_drain(pane);
}

size_t claes_pane_fill(struct claes_pane *pane, const struct claes_claim claims[], size_t count)
{
    uint64_t chunks = claims[count - 1].first + claims[count - 1].count - claims->first;
    pane->dirty = true;
    start_copies(pane, claes_cutter_of(claims->spans, claims->first * CHUNK, chunks * CHUNK),
                 start_of(pane));
    await_copies(pane, false);
    return start_of(pane);
}
