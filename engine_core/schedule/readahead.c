#include "engine_core/schedule/readahead.h"

#include "engine_core/base/util.h"
#include "engine_core/device/flights.h"
#include "engine_core/modes/counter.h"
#include "engine_core/process/gate.h"

#include <openssl/crypto.h>
#include <string.h>

/* One window is read while the other is made. They start small, as the stream may end soon, and
 * stop growing while they still fit the CPU's cache. */
enum { WINDOWS = 2 };
#define FIRST_WINDOW (64 * CLAES_KIB)
#define LARGEST_WINDOW CLAES_MIB
#define RESERVE_BYTES (8 * CLAES_KIB)

struct window {
    struct claes_request request; /* No bytes once the counter's low half is used up. */
    struct claes_flight flight;   /* With the whole of it. */
};

struct claes_readahead {
    struct claes_generation *generation;
    struct claes_request next; /* The window to order next. */
    bool exhausted;
    struct window windows[WINDOWS];
    size_t count, head;
    uint8_t *reserve; /* NULL until it is first needed. */
};

/* `low` is where the stream stands, which may be past what was ordered. */
static void order(struct claes_readahead *ahead, struct window *window, uint64_t low)
{
    struct claes_request *next = &ahead->next;
    size_t block = next->algorithm->block_bytes;
    window->request.bytes = 0;
    if (ahead->exhausted)
        return;
    if (next->counter.low < low)
        next->counter.low = low;

    size_t bytes = block * (size_t)claes_blocks_before_carry(next->counter, next->bytes / block);
    window->request = *next;
    window->request.bytes = bytes;
    window->flight.piece = claes_piece_of(&window->request, 0, bytes);
    claes_flight_start_staged(&window->flight);

    next->counter.low += bytes / block;
    ahead->exhausted = next->counter.low == 0;
    next->bytes =
        claes_min(2 * next->bytes, claes_min(LARGEST_WINDOW, ahead->generation->slots.capacity));
}

enum claes_status claes_readahead_start(struct claes_lease *lease,
                                        const struct claes_request *request,
                                        struct claes_readahead **ahead, struct claes_error *err)
{
    struct claes_slots *slots = &lease->generation->slots;
    struct claes_readahead made = {.generation = lease->generation, .next = *request};
    made.next.in = made.next.out = NULL;
    made.next.bytes = claes_min(FIRST_WINDOW, slots->capacity);

    while (made.count < WINDOWS && claes_flight_take(&made.windows[made.count].flight, lease,
                                                     CLAES_SLOT_READAHEAD, CLAES_SLOT_STAGING, err))
        made.count++;
    enum claes_status status = err->status;
    if (status == CLAES_E_SHORTAGE && made.count > 0)
        status = CLAES_OK;
    *ahead = status == CLAES_OK && made.count > 0 ? OPENSSL_memdup(&made, sizeof made) : NULL;

    for (size_t i = 0; i < made.count; i++) {
        if (*ahead != NULL)
            order(*ahead, &(*ahead)->windows[i], request->counter.low);
        else
            claes_flight_give(&made.windows[i].flight);
    }
    claes_generation_release(made.generation);
    return status;
}

static enum claes_status serve(struct claes_readahead *ahead, const struct claes_request *request,
                               bool wait, size_t *served, struct claes_error *err)
{
    size_t block = request->algorithm->block_bytes;
    while (*served < request->bytes && claes_generation_sound(ahead->generation)) {
        struct window *window = &ahead->windows[ahead->head];
        uint64_t low = request->counter.low + *served / block;
        uint64_t used = low - window->request.counter.low;
        if (window->request.bytes == 0)
            break;
        if (window->flight.progress != CLAES_DONE) {
            enum claes_progress progress =
                (wait ? claes_flight_wait : claes_flight_poll)(&window->flight);
            if (progress == CLAES_BUSY)
                break;
            if (progress != CLAES_DONE) {
                *err = window->flight.error;
                return err->status;
            }
        } else if (used < window->request.bytes / block) {
            size_t offset = (size_t)used * block;
            size_t bytes = claes_min(request->bytes - *served, window->request.bytes - offset);
            claes_xor(request->out + *served, request->in + *served,
                      window->flight.slot->staging + offset, bytes, false);
            *served += bytes;
        } else {
            order(ahead, window, low);
            ahead->head = (ahead->head + 1) % ahead->count;
        }
    }
    return CLAES_OK;
}

enum claes_status claes_readahead_serve(struct claes_readahead *ahead,
                                        const struct claes_request *request, bool wait,
                                        size_t *served, struct claes_error *err)
{
    *served = 0;
    if (!claes_generation_acquire(ahead->generation))
        return CLAES_OK;
    enum claes_status status = serve(ahead, request, wait, served, err);
    claes_generation_release(ahead->generation);
    return status;
}

size_t claes_readahead_reserve(struct claes_readahead *ahead, uint64_t low, const uint8_t **reserve)
{
    const struct window *window = &ahead->windows[ahead->head];
    size_t block = ahead->next.algorithm->block_bytes;
    uint64_t used = low - window->request.counter.low;
    if (window->flight.progress != CLAES_DONE || used >= window->request.bytes / block)
        return 0;
    if (ahead->reserve == NULL)
        ahead->reserve = OPENSSL_malloc(RESERVE_BYTES);
    if (ahead->reserve == NULL || !claes_generation_acquire(ahead->generation))
        return 0;

    size_t bytes = 0;
    if (claes_generation_sound(ahead->generation)) {
        size_t offset = (size_t)used * block;
        bytes = claes_min(RESERVE_BYTES, window->request.bytes - offset);
        memcpy(ahead->reserve, window->flight.slot->staging + offset, bytes);
    }
    claes_generation_release(ahead->generation);
    *reserve = ahead->reserve;
    return bytes;
}

void claes_readahead_stop(struct claes_readahead *ahead)
{
    if (ahead == NULL)
        return;
    /* A forked child leaves the slots alone: they are its parent's. */
    if (!claes_gate_inherited() && claes_generation_acquire(ahead->generation)) {
        for (size_t i = 0; i < ahead->count; i++) {
            (void)claes_flight_wait(&ahead->windows[i].flight);
            claes_flight_give(&ahead->windows[i].flight);
        }
        claes_generation_release(ahead->generation);
    }
    OPENSSL_clear_free(ahead->reserve, RESERVE_BYTES);
    OPENSSL_clear_free(ahead, sizeof *ahead);
}
