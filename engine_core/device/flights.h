/* The one way in which work passes through slots. A flight is a slot with the piece that it has in
 * hand: it is taken, started, polled, checked, and its failure reported to the generation. A lane
 * keeps several flights going. Their generation must stay acquired meanwhile. */
#ifndef CLAES_FLIGHTS_H
#define CLAES_FLIGHTS_H

#include "engine_core/device/device.h"
#include "engine_core/device/lease.h"

struct claes_flight {
    struct claes_generation *generation;
    struct claes_slot *slot;
    struct claes_piece piece; /* Set by the owner, before a start. */
    enum claes_progress progress;
    struct claes_error error; /* With CLAES_FAILED and CLAES_HUNG. */

    /* The rest belongs to flights.c. */
    const uint8_t *output; /* Where `edges` must be found, or NULL. */
    struct claes_edges edges;
    bool has_kernel, in_hand;
    uint64_t ticket;
};

/* False where no slot is to be had. `err` is then CLAES_OK, or a failure or shortage that has been
 * reported. */
CLAES_CHECKED bool claes_flight_take(struct claes_flight *flight, struct claes_lease *lease,
                                     enum claes_slot_use use, unsigned parts,
                                     struct claes_error *err);

/* For a flight that is not busy. It is wiped. */
void claes_flight_give(struct claes_flight *flight);

/* Starts the piece. The transfer says only where it comes from and goes to. Output that is made
 * from an upload and downloaded is checked at its edges. */
void claes_flight_start(struct claes_flight *flight, struct claes_transfer transfer);

/* The same by way of the staging memory, where the output, or the keystream alone, will be. */
void claes_flight_start_staged(struct claes_flight *flight);

/* Starts copying the last piece's output, on the device. */
void claes_flight_start_copies(struct claes_flight *flight, struct claes_copies copies);

/* A piece that is done has passed the checks, and has its result. */
enum claes_progress claes_flight_poll(struct claes_flight *flight);
enum claes_progress claes_flight_wait(struct claes_flight *flight);

/* For a further check of the owner's: unless `right`, the flight has failed, by a wrong `what`. */
bool claes_flight_vouch(struct claes_flight *flight, bool right, const char *what);

enum { CLAES_MOST_FLIGHTS = 6 };

struct claes_lane {
    void *owner;
    struct claes_lease *lease;
    unsigned parts;
    size_t most_flights;
    bool needs_one; /* It waits its turn for a first slot. */
    bool in_order;  /* Flights land in the order of their starts. */
    bool may_sleep; /* It does not spin while it waits. The steps may change this. */

    bool (*wants_slot)(struct claes_lane *lane);
    /* For an idle flight. False if there was nothing to do, with or without it. */
    bool (*start)(struct claes_lane *lane, struct claes_flight *flight);
    /* For one that has ended, well or not. It may start it again. */
    void (*land)(struct claes_lane *lane, struct claes_flight *flight);
    /* Optional: does a little other work, while all flights are busy. False if there is none. */
    bool (*meanwhile)(struct claes_lane *lane);

    struct claes_flight flights[CLAES_MOST_FLIGHTS];
    size_t flight_count;
    struct claes_error refusal; /* Why it got no further slot, or CLAES_OK. */
};

/* Returns once no flight is in hand and none starts. */
void claes_lane_run(struct claes_lane *lane);

#endif
