/* A lane's pane of the window. It has a seat for each of several batches, so that the client's
 * copies come in bursts: each burst costs the GPU a switch between the two contexts. A failure of
 * the client's ends the series. */
#ifndef CLAES_PANE_H
#define CLAES_PANE_H

#include "engine_core/series/batches.h"

struct claes_pane {
    struct claes_batches *batches;
    unsigned number;
    bool dirty;
    size_t seat_bytes, seat_count;
    struct claes_seat {
        enum { CLAES_SEAT_FREE, CLAES_SEAT_TAKEN, CLAES_SEAT_FULL, CLAES_SEAT_LEAVING } state;
        struct claes_cutter text;
    } seats[CLAES_PANE_BATCHES];
};

/* Waits for a pane. False if the series stops, or another of its lanes sets `needless` and then
 * gives a pane back. A batch has up to `chunks`. */
CLAES_CHECKED bool claes_pane_take(struct claes_pane *pane, struct claes_batches *batches,
                                   size_t chunks, const atomic_bool *needless);

/* Starts to empty the pane. */
void claes_pane_drain(struct claes_pane *pane);

/* Wipes a pane that is drained. Every flight must have ended or hung. */
void claes_pane_give(struct claes_pane *pane);

/* For unsealing. The first finds a seat for the batch, and gives its place in the window. The
 * second says that the device is done with it, and whether the text there is authentic. */
size_t claes_pane_seat(struct claes_pane *pane, const struct claes_batch *batch);
void claes_pane_arrive(struct claes_pane *pane, size_t place, bool authentic);

/* For sealing: fills the pane with the text of claims in a row, and gives its place. */
size_t claes_pane_fill(struct claes_pane *pane, const struct claes_claim claims[], size_t count);

#endif
