#include "engine_core/device/flights.h"

#include <string.h>

bool claes_flight_take(struct claes_flight *flight, struct claes_lease *lease,
                       enum claes_slot_use use, unsigned parts, struct claes_error *err)
{
    *flight = (struct claes_flight){.generation = lease->generation, .progress = CLAES_DONE};
    if (!lease->used_slots) /* Lanes that share a lease find it set. */
        lease->used_slots = true;
    err->status =
        claes_slots_take(&lease->generation->slots, lease, use, parts, &flight->slot, err);
    if (err->status != CLAES_OK)
        claes_generation_report(lease->generation, err);
    return flight->slot != NULL;
}

void claes_flight_give(struct claes_flight *flight)
{
    claes_slots_give(&flight->generation->slots, flight->slot);
    explicit_bzero(&flight->piece, sizeof flight->piece);
}

static void launch(struct claes_flight *flight, struct claes_transfer transfer)
{
    transfer.piece = &flight->piece;
    transfer.bytes = flight->piece.bytes;
    transfer.sums = flight->slot->sums;
    flight->progress = CLAES_BUSY;
    flight->has_kernel = true;
    claes_queue_start(flight->slot->queue, &transfer);
}

void claes_flight_start(struct claes_flight *flight, struct claes_transfer transfer)
{
    flight->output = transfer.upload != NULL ? transfer.download : NULL;
    if (flight->output != NULL)
        claes_edges_expect(&flight->edges, &flight->piece);
    launch(flight, transfer);
}

void claes_flight_start_staged(struct claes_flight *flight)
{
    uint8_t *staging = flight->slot->staging;
    struct claes_piece staged = flight->piece;
    if (staged.request->mode->keystream_only)
        staged.in = NULL;
    flight->output = staging;
    claes_edges_expect(&flight->edges, &staged);
    claes_slot_soil(flight->slot, staged.bytes);
    if (staged.in != NULL)
        claes_copy(staging, staged.in, staged.bytes, false);
    launch(flight, (struct claes_transfer){.upload = staged.in != NULL ? staging : NULL,
                                           .download = staging});
    explicit_bzero(&staged, sizeof staged);
}

void claes_flight_start_copies(struct claes_flight *flight, struct claes_copies copies)
{
    flight->progress = CLAES_BUSY;
    flight->has_kernel = false;
    claes_queue_start_scatter(flight->slot->queue, copies);
}

bool claes_flight_vouch(struct claes_flight *flight, bool right, const char *what)
{
    if (right)
        return true;
    flight->progress = CLAES_FAILED;
    flight->error.status = claes_fail(&flight->error, CLAES_E_DEVICE, "%s returned a wrong %s",
                                      claes_cl_info(flight->generation->context)->name, what);
    claes_generation_report(flight->generation, &flight->error);
    return false;
}

enum claes_progress claes_flight_poll(struct claes_flight *flight)
{
    struct claes_slot *slot = flight->slot;
    if (flight->progress != CLAES_BUSY ||
        (flight->progress = claes_queue_poll(slot->queue, &flight->error)) == CLAES_BUSY)
        return flight->progress;
    if (flight->progress != CLAES_DONE)
        claes_generation_report(flight->generation, &flight->error);
    else if (flight->has_kernel &&
             claes_flight_vouch(flight, claes_queue_join(slot->queue, &flight->piece), "hash") &&
             flight->output != NULL)
        claes_flight_vouch(
            flight, claes_edges_match(&flight->edges, &flight->piece, flight->output), "batch");
    if (flight->progress != CLAES_DONE && slot->sums != NULL)
        explicit_bzero(slot->sums, CLAES_ALL_SUMS_BYTES);
    explicit_bzero(&flight->edges, sizeof flight->edges);
    return flight->progress;
}

enum claes_progress claes_flight_wait(struct claes_flight *flight)
{
    for (double began = claes_now(); claes_flight_poll(flight) == CLAES_BUSY;)
        claes_queue_pause(flight->slot->queue, began);
    return flight->progress;
}

/* Of those in hand, or NULL. */
static struct claes_flight *oldest_of(struct claes_lane *lane)
{
    struct claes_flight *oldest = NULL;
    for (size_t i = 0; i < lane->flight_count; i++) {
        struct claes_flight *flight = &lane->flights[i];
        if (flight->in_hand && (oldest == NULL || flight->ticket < oldest->ticket))
            oldest = flight;
    }
    return oldest;
}

/* Lands the flight if it has ended, and starts it if it is idle. False if nothing has moved. */
static bool tend(struct claes_lane *lane, struct claes_flight *flight, uint64_t *tickets)
{
    bool landing = flight->in_hand;
    if (landing) {
        if (claes_flight_poll(flight) == CLAES_BUSY ||
            (lane->in_order && flight != oldest_of(lane)))
            return false;
        lane->land(lane, flight);
    }
    bool started = flight->progress == CLAES_BUSY || lane->start(lane, flight);
    flight->in_hand = flight->progress == CLAES_BUSY;
    flight->ticket = ++*tickets;
    return landing || started;
}

void claes_lane_run(struct claes_lane *lane)
{
    uint64_t tickets = 0;
    /* Slots are taken one by one, so that the first piece is on its way at once. */
    while (lane->flight_count < lane->most_flights && lane->wants_slot(lane)) {
        struct claes_flight *flight = &lane->flights[lane->flight_count];
        bool needed = lane->needs_one && lane->flight_count == 0;
        if (!claes_flight_take(flight, lane->lease, needed ? CLAES_SLOT_NEEDED : CLAES_SLOT_WANTED,
                               lane->parts, &lane->refusal))
            break;
        lane->flight_count++;
        (void)tend(lane, flight, &tickets);
    }

    for (double moved_at = claes_now();;) {
        bool moved = false;
        for (size_t i = 0; i < lane->flight_count; i++)
            moved |= tend(lane, &lane->flights[i], &tickets);
        const struct claes_flight *oldest = oldest_of(lane);
        if (!moved && oldest == NULL)
            break;
        if (moved || (lane->meanwhile != NULL && lane->meanwhile(lane)))
            moved_at = claes_now();
        else
            claes_queue_pause(oldest->slot->queue, lane->may_sleep ? 0 : moved_at);
    }
    for (size_t i = 0; i < lane->flight_count; i++)
        claes_flight_give(&lane->flights[i]);
}
